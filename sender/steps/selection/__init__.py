"""Steps that keep some of a cache's rows."""
