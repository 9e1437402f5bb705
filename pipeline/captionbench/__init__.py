"""Compare image encoders and caption decoders on cached features."""

__version__ = "0.1.0"
