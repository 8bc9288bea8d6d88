#!/bin/bash
# Healthy: a short set-up in R, then two forked workers with equal shares, while the parent waits.
#SBATCH -c 2 -t 3
Rscript bootstrap.R
