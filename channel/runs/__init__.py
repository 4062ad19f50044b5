"""Conducting a run and recording it."""
