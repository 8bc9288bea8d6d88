#!/bin/bash
# True cause: 96 OpenMP threads, a number copied from another machine, meet at a barrier every few microseconds of work on 2 CPUs.
#SBATCH -c 2 -t 3
export OMP_NUM_THREADS=96
./membrane
