#!/bin/bash
# Healthy: six independent Java threads share two CPUs at no measurable cost, and their garbage is cheap.
#SBATCH -c 2 -t 3
java -Xmx256m Epidemic
