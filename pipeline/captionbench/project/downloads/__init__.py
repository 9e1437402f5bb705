"""Fetching the public data sets."""
