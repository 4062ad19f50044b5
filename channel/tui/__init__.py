"""What a run looks like in the terminal."""
