"""A second phase of training, which rewards sampled captions with CIDEr-D."""
