"""Scores the first warning on jobs whose true cause is known."""
