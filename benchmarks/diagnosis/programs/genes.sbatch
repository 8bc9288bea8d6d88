#!/bin/bash
# True cause: the R script starts a new cluster of R workers, which load their packages again, for every gene.
#SBATCH -c 2 -t 3
Rscript permute.R
