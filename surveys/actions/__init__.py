"""Every change to links and answers."""
