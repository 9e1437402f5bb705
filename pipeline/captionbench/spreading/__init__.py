"""Do a grid's heavy stages on many workers, ahead of DVC."""
