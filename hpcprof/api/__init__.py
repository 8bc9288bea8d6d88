"""The Python interface, exported from the top-level package."""
