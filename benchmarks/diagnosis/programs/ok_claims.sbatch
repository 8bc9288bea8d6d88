#!/bin/bash
# Healthy: two identical commands, which never look at their rank, claim different items under a brief file lock.
#SBATCH -n 2 -t 3
echo 0 > next.txt
srun perl claim.pl
