#!/bin/bash
# True cause: rank 1 owns nearly all the wet cells, and rank 0 spins in the halo exchange.
#SBATCH -n 2 -t 3
export OMPI_MCA_btl=self,vader
srun --mpi=pmix ./tides
