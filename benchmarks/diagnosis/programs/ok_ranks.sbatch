#!/bin/bash
# Healthy: two equal MPI ranks, each bound to a core of its own, with a reduction after each step.
#SBATCH -n 2 -t 3
export OMPI_MCA_btl=self,vader
srun --mpi=pmix --cpu-bind=cores ./quadrature
