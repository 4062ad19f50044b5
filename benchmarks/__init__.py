"""Timed comparisons, each run as `python -m benchmarks.NAME`. See docs/figures.md."""
