"""From a folder to one table of images, captions and splits."""
