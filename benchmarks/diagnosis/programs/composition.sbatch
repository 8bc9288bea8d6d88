#!/bin/bash
# True cause: both counters read their input with one system call for each byte, so the time goes to the kernel.
#SBATCH -c 2 -t 3
./basecount reads.txt A &
./basecount reads.txt G &
wait
