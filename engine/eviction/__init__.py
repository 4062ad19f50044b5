"""Reading a text block by block, in a cache that may not grow."""
