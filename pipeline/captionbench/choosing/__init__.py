"""Which models are worth training. It only proposes ordinary steps."""
