"""Times every feature on a small simulated installation, and on one of ten times its size."""
