#!/bin/bash
# True cause: two tasks are requested, but the script starts one plain R process and never calls srun.
#SBATCH --ntasks=2 -t 3
Rscript runoff.R 10
