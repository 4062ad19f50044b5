"""Turning a cache into bytes and back."""
