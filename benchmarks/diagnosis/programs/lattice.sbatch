#!/bin/bash
# True cause: the program is linked to a serial MPI library that ignores Slurm's PMI, so both tasks are rank 0 of 1 and do all the work.
#SBATCH -n 2 -t 3
export OMPI_MCA_btl=self,vader
srun --mpi=pmix ./ising
