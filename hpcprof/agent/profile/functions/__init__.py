"""Merges what a function profiler finds in a node's processes into a few files."""
