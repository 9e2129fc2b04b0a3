class RefusedError(Exception):
    """An action changed nothing. The message tells the user why, and is safe to show."""
