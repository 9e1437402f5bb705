"""Using a trained model on new photos."""
