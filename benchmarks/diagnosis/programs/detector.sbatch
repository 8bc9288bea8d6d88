#!/bin/bash
# True cause: both threads hold the histogram's mutex while they simulate, so only one runs at a time.
#SBATCH -c 2 -t 3
./showers "$SLURM_CPUS_PER_TASK"
