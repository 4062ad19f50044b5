"""Steps that code a cache for the wire."""
