"""Prompts, and work on text that needs no cache."""
