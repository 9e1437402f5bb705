"""Train the encoder too, on the photos themselves, as Gu et al. do (section 3.6.2)."""
