"""Running a model, and the mathematics of its cache."""
