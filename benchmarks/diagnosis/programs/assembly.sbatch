#!/bin/bash
# True cause: the heap limit is barely above the live data, so the JVM spends most of its time collecting garbage.
#SBATCH -c 2 --mem=1G -t 3
java -XX:+UseParallelGC -XX:-UseGCOverheadLimit -Xmx150m KmerIndex
