#!/bin/bash
# Healthy: make keeps both CPUs busy with many short single-threaded commands that start quickly.
#SBATCH -c 2 -t 3
make -B -s -j "$SLURM_CPUS_PER_TASK" -f poses.mk
