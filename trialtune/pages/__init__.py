"""The pages. Each module has its own URL patterns, and calls actions to write."""
