"""Fetches Java and the spaCy model into the virtual environment. `bootstrap.py` runs it."""
