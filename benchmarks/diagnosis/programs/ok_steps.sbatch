#!/bin/bash
# Healthy: four background steps share two CPUs; two wait their turn, but no CPU is idle meanwhile.
#SBATCH --ntasks=2 --mem-per-cpu=200M -t 3
for area in 5.0 5.02 5.04 5.06; do
    srun --ntasks=1 --cpus-per-task=1 --exact Rscript runoff.R "$area" &
done
wait
