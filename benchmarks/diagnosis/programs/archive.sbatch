#!/bin/bash
# True cause: single-threaded bzip2 is the slow stage of the pipeline, and the stages before it wait.
#SBATCH -c 2 -t 3
SECONDS=0
while ((SECONDS < 9)); do
    cat reads.txt reads.txt | grep -v NNNN | cut -c 1-96 | bzip2 -9 > trimmed.bz2
done
