"""Train a decoder on cached features."""
