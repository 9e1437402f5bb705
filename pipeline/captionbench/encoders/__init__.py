"""From a name to a frozen network with its own preprocessing."""
