"""Kills and a full disk under load. Run `python -m benchmarks.faults --help`."""
