"""Steps that work on text."""
