"""Many jobs at once: Slurm's accounting and run folders, ranked by what they wasted."""
