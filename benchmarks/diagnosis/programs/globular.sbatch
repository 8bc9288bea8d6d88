#!/bin/bash
# True cause: particles are split by position, so one thread gets the dense core and the other idles.
#SBATCH -c 2 -t 3
./forces
