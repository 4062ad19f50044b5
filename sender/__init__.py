"""The process that holds the source."""
