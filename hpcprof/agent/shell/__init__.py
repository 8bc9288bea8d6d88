"""Tells which line of a shell script started each process, by reading alone."""
