"""Many jobs at once: Slurm's accounting and run folders in one table."""
