"""Captions and their references in, the papers' metrics out."""
