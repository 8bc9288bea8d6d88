#!/bin/bash
# True cause: task 2 of the array has a basin eight times as large as the others, and sets the finishing time.
#SBATCH -c 1 --array=1-6 -t 3
area=$(awk -v row="$SLURM_ARRAY_TASK_ID" 'NR == row { print $2 }' areas.txt)
Rscript runoff.R "$area"
