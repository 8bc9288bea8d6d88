#!/bin/bash
# True cause: a taskset left over from a benchmark confines both xargs workers to one CPU.
#SBATCH -c 2 -t 3
first=$(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
seq 4 | taskset -c "$first" xargs -P "$SLURM_CPUS_PER_TASK" -I{} perl dock.pl {} 2.5
