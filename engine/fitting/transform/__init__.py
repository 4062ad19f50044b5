"""Fitting the transform codec to a model."""
