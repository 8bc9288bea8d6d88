#!/bin/bash
# True cause: the Fortran solver was built without its OpenMP flag, so its directives are only comments.
#SBATCH --cpus-per-task=2 -t 3
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}
./darcy
