"""Prospective validation sessions: predictions frozen first, then tested in the clinic."""
