"""The default method: a prior that expects a peak. docs/methods/peak.md describes it."""
