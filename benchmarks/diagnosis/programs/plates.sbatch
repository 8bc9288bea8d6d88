#!/bin/bash
# True cause: a new JVM starts and compiles the source file again for each tiny input.
#SBATCH -c 2 -t 3
SECONDS=0
while ((SECONDS < 9)); do
    seq 4 | parallel --will-cite -j "$SLURM_CPUS_PER_TASK" java WellMean.java {} >> means.txt
done
