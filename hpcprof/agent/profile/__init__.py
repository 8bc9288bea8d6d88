"""The agent's side of line profiling: samples the job's Pythons, and folds in what probes send."""
