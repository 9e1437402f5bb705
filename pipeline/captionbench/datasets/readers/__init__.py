"""One module a format. Each turns a file into `entries.CaptionFile`, and opens no image."""
