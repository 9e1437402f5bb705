"""Keep finished work by key, take in what a project already has, and free what is unused."""
