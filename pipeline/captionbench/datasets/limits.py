"""Sizes far above real use, past which an input is refused. docs/data.md lists them."""

ANNOTATION_BYTES = 1_000_000_000  # Karpathy's file for all of COCO has 144 MB
CAPTION_CHARACTERS = 10_000
CAPTION_WORDS = 1000
COLUMNS = 1000
IMAGE_BYTES = 1_500_000_000  # of all bands, once decoded
IMAGE_PIXELS = 175_000_000
KEPT_PIXELS = 25_000_000  # A larger image is reduced before anything else is done with it.
JSON_DEPTH = 100
LABEL_CHARACTERS = 200
LABEL_COLUMNS = 24  # that are read unasked, to slice by
