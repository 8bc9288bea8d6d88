#!/bin/bash
# True cause: without --exact each background step takes both CPUs, so the steps run one after another.
#SBATCH --ntasks=2 --mem-per-cpu=200M -t 3
srun --ntasks=1 perl dock.pl 1 5 > pose1.txt &
srun --ntasks=1 perl dock.pl 2 5 > pose2.txt &
wait
