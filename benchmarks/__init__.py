"""Measurements of quality and speed. Run each from the root: python -m benchmarks.NAME."""
