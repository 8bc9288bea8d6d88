"""Writes the run folder that a job of a known shape would leave, at any size.

A shape says what each thread does (job.py, acts.py). The scheduler works out when (scheduler.py),
and the files in recorders/ write down what the agent would have seen of that. Nothing here knows
how a record is diagnosed. `python -m tests.simulator --help` writes one shape into a folder.
"""
