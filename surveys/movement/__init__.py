"""The movement task: recordings, the repeat finder and task scores."""
