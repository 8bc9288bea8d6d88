"""Readers that turn a run folder's files into the frozen Run model."""
