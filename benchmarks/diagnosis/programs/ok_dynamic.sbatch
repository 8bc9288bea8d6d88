#!/bin/bash
# Healthy: a triangular OpenMP loop with a dynamic schedule; the threads are bound and may spin, but hardly ever wait.
#SBATCH -c 2 -t 3
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK OMP_WAIT_POLICY=active OMP_PROC_BIND=spread OMP_PLACES=threads
./debye
