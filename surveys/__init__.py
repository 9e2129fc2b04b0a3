"""What participants used, and what they said of it."""
