"""Shrinking a cache by what a repeat of its text draws on: KVzip and Attention Matching."""
