# hpcprof submit --spec examples/job.yaml --wait

# Any option of sbatch, by its long name.
job-name: featurize
cpus-per-task: 2
mem: 1G
time: 10:00  # ten minutes, as it is to sbatch
output: "%x-%j.out"

# What the job needs around it. Each of these is optional.
# modules: [gcc/12, python/3.11]
# venv: ~/envs/chemistry
# setup:
#   - ulimit -s unlimited
env:
  PYTHONUNBUFFERED: 1

# Looked for in the working folder, then beside this file.
script: featurize.py
args: []

profiler: auto
