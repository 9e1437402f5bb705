"""Decoders: one file each, behind the interface in `contract`."""
