"""Any job by its id: its record where it has one, and otherwise what Slurm's accounting says."""
