"""The agent's side of line profiling: starts the probes and folds in what they send."""
