"""Spreading a run's documents over Ray actors, into one run folder."""
