"""Baselines that the other methods are judged against."""
