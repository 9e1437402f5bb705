"""Ready-made experiments: read one, run it, and table it."""
