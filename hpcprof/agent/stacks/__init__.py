"""Reads the stacks of a running CPython from another process, without stopping it."""
