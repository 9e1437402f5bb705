"""Several trained models that write one caption together."""
