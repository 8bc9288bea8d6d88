"""Renderers, one a format. They format numbers and compute none."""
