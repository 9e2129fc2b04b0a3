"""Every change to programs, limits and configurations."""
