"""A user's project: laying it out, checking it, cleaning it, its studies and downloads."""
