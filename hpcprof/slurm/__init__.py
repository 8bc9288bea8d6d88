"""Job specs, #SBATCH lines, script rendering and Slurm's commands."""
