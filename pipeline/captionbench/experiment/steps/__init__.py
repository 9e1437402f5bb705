"""The kinds of step, one a file. `base.py` says what each has."""
