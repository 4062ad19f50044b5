"""Turning one model's cache into another's."""
