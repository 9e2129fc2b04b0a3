"""Every change to plans and sessions."""
