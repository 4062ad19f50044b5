"""The agents' processes, and the metered relay between them."""
