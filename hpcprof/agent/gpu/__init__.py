"""The use and memory of a job's GPUs."""
