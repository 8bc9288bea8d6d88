#!/bin/bash
# True cause: the Java launcher waits for sort without reading its output, so sort blocks on a full pipe for ever.
#SBATCH -c 2 -t 3
java Launcher
