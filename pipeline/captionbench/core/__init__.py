"""What every other part uses: errors, files, hardware, settings and registries."""
