"""Steps that make one model's cache into another's."""
