#!/bin/bash
# True cause: the second OpenMP thread spins (active waiting) through the serial chemistry between tiny parallel loops.
#SBATCH -c 2 -t 3
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_WAIT_POLICY=active
./kinetics
