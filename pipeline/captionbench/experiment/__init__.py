"""The experiment: settings, the plan of steps, their keys, and the store of finished work."""
