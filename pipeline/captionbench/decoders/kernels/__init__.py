"""Matrix products that are tuned for a decoder's small steps."""
