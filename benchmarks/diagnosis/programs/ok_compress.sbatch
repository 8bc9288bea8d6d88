#!/bin/bash
# Healthy: the stages before xz wait on full pipes, but threaded xz keeps both CPUs busy.
#SBATCH -c 2 -t 3
stream() { SECONDS=0; while ((SECONDS < 9)); do head -c 1000000 reads.txt; done; }
stream | tr T U | xz -4 -T "$SLURM_CPUS_PER_TASK" --block-size=512KiB > rna.xz
