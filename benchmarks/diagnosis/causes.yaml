# The right answers for ../shared/cases/causes, model-labelled from each file's first comment.
# A finding quotes its file's name, so no pattern for a place may match that name alone.

- name: array_long_tail
  run: submit -c 1 --array 0-7 --wait array_long_tail.py
  ids: [long-tail]
  place: '\btask 5\b'
  fix: 'split|own (time )?limit'

- name: blas_spin
  run: run -c 2 blas_spin.py
  fixed: run -c 1 blas_spin.py --fixed
  ids: [spinning]
  place: 'b = a @ a|\b(Open)?BLAS\b'
  fix: '(OPENBLAS|OMP)_NUM_THREADS=1\b'

- name: blocked_command
  run: submit --wait --from blocked_command.sbatch
  stop_after: 12
  ids: [stalled]
  place: '^(?=.*sort "reads)(?=.*\b(pipe|fifo)\b)'
  fix: '\bwrit'
  never: '--time|twice the time|multiprocessing|ProcessPool|Python'

- name: built_without_openmp
  run: submit --wait --from built_without_openmp.sbatch
  fixed: submit --wait --from built_without_openmp.sbatch -- --fixed
  needs: [gcc]
  ids: [serial]
  place: '^(?=.*stencil)(?=.*\b(no|not|never|without)\b[^.]*\bOpenMP)'
  fix: '-fopenmp'
  never: &python_remedy 'process pool|multiprocessing|ProcessPool|sched_getaffinity|Python'

- name: busy_poll
  run: run -c 2 busy_poll.py
  fixed: run -c 1 busy_poll.py --fixed
  ids: [spinning]
  place: 'results\.empty\(\)|^\s*pass\b'
  fix: '\bblock|\bget\('

- name: dask_threads
  run: run -c 2 dask_threads.py
  fixed: run -c 2 dask_threads.py --fixed
  needs: ["python:dask"]
  ids: [gil-bound]
  place: 'total \+= i|for i in range\(n\)|dask\.compute'
  fix: 'scheduler=.processes'
  never: 'LocalCluster|Client\(|threads.per.worker|n_workers|processes=True'

- name: dataloader_one_worker
  run: run -c 2 dataloader_one_worker.py 1
  fixed: run -c 2 dataloader_one_worker.py 2
  needs: ["python:torch"]
  ids: [too-few-workers, serial, serial-phase]
  place: 'DataLoader\(Slides|(\.py:|line )12\b'
  fix: 'num_workers'
  never: &pool 'process pool|multiprocessing\.Pool|ProcessPool'

- name: gc_every_step
  run: run -c 2 gc_every_step.py
  fixed: run -c 2 gc_every_step.py --fixed
  ids: [garbage-collection]
  place: 'gc\.collect\(\)'
  fix: 'remove|rarely|less often|seldom'
  never: *pool

- name: hard_coded_threads
  run: submit --wait --from hard_coded_threads.sbatch
  fixed: submit --wait --from hard_coded_threads.sbatch -- --fixed
  needs: [xz]
  ids: [serial, too-few-workers]
  place: 'xz[^.]*-T1\b'
  fix: '(-T ?|--threads[= ])"?(\$|0|2)'
  never: *python_remedy

- name: joblib_workers
  run: run -c 2 joblib_workers.py
  fixed: run -c 2 joblib_workers.py --fixed
  needs: ["python:joblib"]
  ids: [serial, serial-phase]
  place: 'i \* k % 5|\bprepare\b(?!\(k\)\))'
  fix: '\b(in|into|inside|to) (the|each|its) (pool.s )?(task|worker)'
  never: 'process pool|multiprocessing\.Pool|ProcessPool|n_jobs'

- name: many_small_files
  setup: python many_small_files.py --setup
  run: run -c 2 many_small_files.py
  fixed: run -c 2 many_small_files.py --fixed
  ids: [io-wait]
  place: 'open\(path|f\.read\(\)'
  fix: '\bpack|archive|few(er)?,? larger? (files|ones)'
  never: *pool

- name: memory_leak
  run: submit -c 1 --mem 1G --wait memory_leak.py
  fixed: submit -c 1 --mem 1G --wait memory_leak.py --fixed
  ids: [out-of-memory, memory-growth]
  place: 'bytearray|registry'
  fix: 'release|\bfree\b'
  never: 'twice|--mem=2'

- name: mpi_imbalance
  run: submit --wait --from mpi_imbalance.sbatch
  fixed: submit --wait --from mpi_imbalance.sbatch -- --fixed
  needs: [mpicc]
  ids: [imbalance, spinning]
  place: '\brank 0\b'
  fix: 'by (its |their )?cost|\bbalanc|evenly|equal'
  never: *python_remedy

- name: notebook_cell
  run: submit --wait --from notebook_cell.sbatch
  needs: [papermill, "python:ipykernel"]
  ids: [serial]
  place: '^(?!.*ipykernel_\d)(?=.*math\.sin)(?=.*\bcell\W+(In\W*)?2\b)'
  fix: 'pool|numpy|(one|1) CPU|cpus-per-task=1\b'

- name: numba_serial
  setup: >-
    sed 's/njit/njit(parallel=True)/; s/for i in range/for i in numba.prange/'
    numba_serial.py > with_prange.py
  run: run -c 2 numba_serial.py
  fixed: run -c 2 with_prange.py
  needs: ["python:numba"]
  ids: [serial]
  place: '\bpairs\b|np\.exp'
  fix: '^(?=.*parallel=True)(?=.*prange)'
  never: *pool

- name: ok_blas
  run: run -c 2 ok_blas.py
  ids: []

- name: ok_forest
  run: run -c 2 ok_forest.py
  needs: ["python:sklearn"]
  ids: []

- name: ok_openmp
  run: submit --wait --from ok_openmp.sbatch
  needs: [gcc]
  ids: []

- name: ok_pool_startup
  run: run -c 2 ok_pool_startup.py
  ids: []

- name: ok_threads_nogil
  run: run -c 2 ok_threads_nogil.py
  ids: []

- name: ok_two_steps
  run: submit --wait --from ok_two_steps.sbatch
  needs: [perl]
  ids: []

- &openmp_imbalance
  name: openmp_imbalance
  run: submit --wait --from openmp_imbalance.sbatch
  fixed: submit --wait --from openmp_imbalance.sbatch -- --fixed
  needs: [gcc]
  ids: [imbalance]
  place: 'triangle'
  fix: 'schedule(\(|=)"?(dynamic|guided)'
  never: 'turn on|-fopenmp|OMP_NUM_THREADS|process pool|multiprocessing|ProcessPool|Python'

- <<: *openmp_imbalance
  name: openmp_imbalance_active
  run: submit --wait --export=ALL,OMP_WAIT_POLICY=active --from openmp_imbalance.sbatch
  fixed: submit --wait --export=ALL,OMP_WAIT_POLICY=active --from openmp_imbalance.sbatch -- --fixed
  ids: [imbalance, spinning]

- name: pickle_big_argument
  run: run -c 2 pickle_big_argument.py
  fixed: run -c 2 pickle_big_argument.py --fixed
  ids: [serialization]
  place: 'pool\.map\(function'
  fix: 'initializer|global'
  never: &another_pool 'use (a |an )?(process pool|multiprocessing|ProcessPool)|(over|with) a process pool'

- name: pool_per_iteration
  run: run -c 2 pool_per_iteration.py
  fixed: run -c 2 pool_per_iteration.py --fixed
  ids: [start-up]
  place: 'context\.Pool\(2\)|pool\.map\(member'
  fix: '^(?=.*\bpool\b)(?=.*(\bonce\b|outside|reuse))'
  never: *another_pool

- name: popen_deadlock
  run: submit -c 1 -t 1 --wait popen_deadlock.py
  fixed: submit -c 1 -t 1 --wait popen_deadlock.py --fixed
  stop_after: 15
  needs: [awk]
  ids: [stalled]
  place: '^(?=.*\b[gm]?awk\b)(?=.*\bpipe\b)'
  fix: 'communicate\(|to a file'
  never: '--time|twice the time|multiprocessing|ProcessPool'

- name: result_in_loop
  run: run -c 2 result_in_loop.py
  fixed: run -c 2 result_in_loop.py --fixed
  ids: [serial, serial-phase]
  place: 'pool\.submit\(.*\.result\(\)'
  fix: 'submit (them )?(all|every)|\bmap\b|as_completed'
  never: *pool

- name: serial_stage
  run: submit --wait --from serial_stage.sbatch
  fixed: submit --wait --from serial_stage.sbatch -- --fixed
  needs: [awk, xz]
  ids: [serial-phase, serial]
  place: '\b[gm]?awk\b'
  fix: 'split|job (with|of) (one|1) CPU|one-CPU job|job of its own'
  never: *python_remedy

- name: serial_then_pool
  run: run -c 2 serial_then_pool.py
  ids: [serial-phase]
  place: 'burn\(5\)|(\.py:|line )17\b'
  fix: 'spread|paralleli[sz]e|fewer CPUs|cpus-per-task'
  never: '\block\b'

- name: snakemake_rule
  setup: "sed 's/threads: 2/threads: 1/' snakemake_rule.sbatch > one_thread.sbatch"
  run: submit --wait --from snakemake_rule.sbatch
  fixed: submit --wait --from one_thread.sbatch
  needs: [snakemake, gzip]
  ids: [serial, serial-phase]
  place: '^(?!.*(site-packages|snakemake/))(?=.*\b(gzip|compress)\b)'
  fix: 'pigz|threads: 1\b'
  never: *python_remedy

- name: steps_block
  run: submit --wait --from steps_block.sbatch
  fixed: submit --wait --from steps_block.sbatch -- --fixed
  needs: [awk]
  ids: [blocked-steps]
  place: '\bsrun\b'
  fix: '--mem\b'
  never: *python_remedy
