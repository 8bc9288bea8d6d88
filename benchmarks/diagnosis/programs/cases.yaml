# Written without sight of the diagnosis's rules. The answers are model-labelled; each file's first comment gives the cause.
# No pattern for a place matches the name of the job's own file alone.

- name: reactor
  setup: gfortran -O2 -g -fopenmp -o kinetics kinetics.f90
  run: submit --wait --from reactor.sbatch
  needs: [gfortran]
  ids: [spinning, serial, imbalance]
  place: 'kinetics|gomp|OpenMP'
  fix: 'passive|OMP_NUM_THREADS=1\b|(one|1|single|fewer) (CPU|core|thread)|(cpus-per-task[= ]|-c ?)1\b|paralleli[sz]e|serial (part|section|code|work)'
  never: &python_remedy 'multiprocessing|ProcessPool|sched_getaffinity|\bPython\b|numpy|numba|joblib'

- name: coast
  setup: mpif90 -O2 -g -o tides tides.f90
  run: submit --wait --from coast.sbatch
  needs: [mpif90, gfortran]
  ids: [imbalance, spinning]
  place: '\b(rank|task) [01]\b|MPI_Sendrecv'
  fix: 'balanc|even|equal|by (its |their )?cost|decompos|partition|redistribut'
  never: *python_remedy

- name: screen_driver
  run: run -c 2 screen_driver.py
  needs: [perl]
  ids: [spinning]
  place: 'child\.poll\(\)|\bcontinue\b|screen_driver\.py(:|,? line )[78]\b'
  fix: '\bwait\(|\bblock|sleep|communicate|subprocess\.run'
  never: 'NUM_THREADS|OMP_WAIT_POLICY'

- name: kalman
  run: run -c 2 kalman.py
  needs: ["python:scipy"]
  ids: [spinning]
  place: 'cho_solve|BLAS'
  fix: 'NUM_THREADS=1\b|threadpool_limits|threadpoolctl|(one|1|single) (BLAS )?thread'
  never: 'NUM_THREADS=([2-9]|\$)|more CPUs'

- name: plates
  run: submit --wait --from plates.sbatch
  needs: [java, javac, parallel]
  ids: [start-up]
  place: '\bjava\b|WellMean|\bJVM\b'
  fix: '\bonce\b|batch|(many|several|more|all)( of)?( the)? (items|inputs|files|wells|arguments)|javac|reuse|(one|single) (JVM|process|run)'
  never: 'multiprocessing|ProcessPool|\bPython\b|-Xmx'

- name: genes
  run: submit --wait --from genes.sbatch
  needs: [Rscript]
  ids: [start-up]
  place: 'makeCluster|Rscript|permute\.R|(?-i:\bR\b)'
  fix: '\bonce\b|outside|reuse|batch|mclapply|(many|several|more) (items|inputs|genes)|keep .*(workers|cluster)'
  never: *python_remedy

- name: tracks
  run: run -c 2 tracks.py
  ids: [serialization]
  place: 'executor\.map\(|outer_layers|tracks\.py(:|,? line )24\b'
  fix: 'initializer|shared.memory|array|ind(ex|ices)|(less|smaller|fewer) (data|argument|result|object)|(send|pass|return) (less|only)|in(side)? (the|each) worker|global|without (a|the) pool'
  never: &another_pool 'use (a |an )?(process pool|multiprocessing\.Pool|ProcessPool)|(over|with) a process pool'

- name: assembly
  setup: javac KmerIndex.java
  run: submit --wait --from assembly.sbatch
  needs: [java, javac]
  ids: [garbage-collection]
  place: '\bjava\b|KmerIndex|\bJVM\b'
  fix: '-Xmx|(larger|bigger|more) heap|MaxRAMPercentage'
  never: 'gc\.(freeze|disable|collect|set_threshold)|\bPython\b|multiprocessing|ProcessPool'

- name: pedigree
  run: run -c 2 pedigree.py
  ids: [garbage-collection]
  place: 'people = |pedigree\.py(:|,? line )10\b'
  fix: 'gc\.(disable|freeze|set_threshold)|threshold|(disable|turn off|pause).*collect|fewer (\w+ )?objects'
  never: '-Xmx|remove[^.]*gc\.collect|use (a |an )?(process pool|ProcessPool)'

- name: sweep
  run: run -c 2 sweep.py
  ids: [lock-wait]
  place: 'BEGIN IMMEDIATE|sweep\.py(:|,? line )19\b'
  fix: 'outside|short|before (tak|open|start|begin|the)|(own|separate) (database|file)|(one|single) (writer|process)|per worker|only (while|for|to|around)'
  never: *another_pool

- name: detector
  setup: g++ -O2 -g -pthread -o showers showers.cpp
  run: submit --wait --from detector.sbatch
  needs: [g++]
  ids: [lock-wait]
  place: 'showers|histogram_mutex'
  fix: 'outside|short|narrow|\bown\b|per.thread|thread.local|atomic|only (while|for|to|around)|less (work|time)'
  never: 'multiprocessing|ProcessPool|\bPython\b|\bGIL\b|-fopenmp'

- name: ligands
  run: submit --wait --from ligands.sbatch
  needs: [perl]
  ids: [blocked-steps]
  place: '\bsrun\b'
  fix: '--exact|--overlap|--exclusive|(--cpus-per-task[= ]|-c ?)1\b'
  never: *python_remedy

- name: basins
  run: submit --wait --from basins.sbatch
  needs: [Rscript]
  ids: [long-tail]
  place: '\b(task|index|element) 2\b|\d_2\b'
  fix: 'split|divid|own (time )?limit|own job|separate|balanc|first'
  never: *python_remedy

- name: globular
  setup: gcc -O2 -g -pthread -o forces forces.c -lm
  run: submit --wait --from globular.sbatch
  needs: [gcc]
  ids: [imbalance]
  place: 'forces|\bslab\b'
  fix: 'balanc|even|equal|by (its |their )?cost|dynamic|queue|smaller (chunks|pieces)|interleav'
  never: 'multiprocessing|ProcessPool|\bPython\b|-fopenmp|OMP_NUM_THREADS|turn on'

- name: archive
  setup: bash make_reads.sh
  run: submit --wait --from archive.sbatch
  needs: [bzip2]
  ids: [serial, too-few-workers]
  place: '\bbzip2\b'
  fix: 'pbzip2|lbzip2|pigz|zstd|xz -T|(parallel|threaded) compress|(one|1) CPU|(cpus-per-task[= ]|-c ?)1\b'
  never: 'multiprocessing|ProcessPool|\bPython\b|\bbzip2 (-T|--threads|-p)'

- name: lightcurves
  run: run -c 2 lightcurves.py
  ids: [serial, too-few-workers, serial-phase]
  place: 'run_in_executor|lightcurves\.py(:|,? line )21\b'
  fix: 'gather|as_completed|TaskGroup|\bmap\b|(submit|start|create|schedule) (them )?(all|every)|(after|outside) the loop'
  never: 'use (a |an )?(process pool|multiprocessing\.Pool|ProcessPool)|(over|with) a process pool|(raise|increase) max_workers'

- name: spectra
  run: run -c 2 spectra.py
  ids: [serial, serial-phase, too-few-workers]
  place: '\bdecode\b|1103515245|range\(1000\)|spectra\.py(:|,? line )(9|10|23)\b'
  fix: '\b(in|into|inside|to) (the|each|its) (pool.s )?(task|worker|pool)|(let|have) (the|each) worker'
  never: 'use (a |an )?(process pool|multiprocessing\.Pool|ProcessPool)|(over|with) a process pool|(raise|increase) max_workers'

- name: wrapper
  setup: javac Launcher.java && seq 200000 | shuf > depths.txt
  run: submit --wait --from wrapper.sbatch
  stop_after: 12
  needs: [java, javac]
  ids: [stalled]
  place: '^(?=[\s\S]*\bsort\b)(?=[\s\S]*\bpipe\b)'
  fix: '\bread|drain|consum|redirect|inheritIO|to a file'
  never: '--time|twice the time|communicate\(|subprocess\.|\bPython\b|--parallel'

- name: aquifer
  setup: gfortran -O2 -g -o darcy darcy.f90
  run: submit --wait --from aquifer.sbatch
  needs: [gfortran]
  ids: [serial, too-few-workers]
  place: 'darcy'
  fix: '-fopenmp|(build|compile|link)[^.]*OpenMP'
  never: *python_remedy

- name: lattice
  setup: >-
    gcc -O2 -shared -fPIC -Wl,-soname,libmpi.so.0 -o libmpi.so.0 mpi_stubs.c &&
    gcc -O2 -g -o ising ising.c ./libmpi.so.0 -Wl,-rpath,'$ORIGIN' -lm
  run: submit --wait --from lattice.sbatch
  needs: [gcc]
  ids: [duplicate-tasks]
  place: '\bising\b|libmpi'
  fix: '(build|link|compile|load)[^.]*MPI|mpicc|MPI (library|build)|(ntasks[= ]|-n ?)1\b|(one|1) task'
  never: 'multiprocessing|ProcessPool|\bPython\b|mpi4py|add --mpi=pmix'

- name: library
  run: submit --wait --from library.sbatch
  needs: [perl, taskset, xargs]
  ids: [pinned]
  place: 'taskset|\bperl\b|dock\.pl|xargs'
  fix: 'taskset|affinity|\bbind|unpin|pinning'
  never: *python_remedy

- name: catchment
  run: submit --wait --from catchment.sbatch
  needs: [Rscript]
  ids: [unused-tasks, serial]
  place: 'Rscript|runoff|\bsrun\b|ntasks|\b2 tasks\b'
  fix: '(ntasks[= ]|-n ?)1\b|(one|1) (task|CPU)|\bsrun\b|mclapply'
  never: *python_remedy

- name: ripple
  setup: g++ -O2 -g -fopenmp -o membrane membrane.cpp
  run: submit --wait --from ripple.sbatch
  needs: [g++]
  ids: [oversubscribed]
  place: 'membrane|OMP_NUM_THREADS|\b96\b'
  fix: 'OMP_NUM_THREADS|(fewer|2|two) threads|thread (per|for each) (CPU|core)'
  never: 'multiprocessing|ProcessPool|\bPython\b|(cpus-per-task[= ]|-c ?|NUM_THREADS=)96'

- name: stations
  run: submit --wait --from stations.sbatch
  needs: [sqlite3]
  ids: [io-wait]
  place: 'sqlite3|weather\.db'
  fix: 'transaction|\bBEGIN\b|batch|commit|sync|\bWAL\b|local (disk|scratch|storage)|node.local|TMPDIR|/dev/shm|fewer,? (and )?larger'
  never: 'multiprocessing|ProcessPool|\bPython\b|more CPUs'

- name: composition
  setup: bash make_reads.sh && gcc -O2 -g -o basecount basecount.c
  run: submit --wait --from composition.sbatch
  needs: [gcc]
  ids: [kernel-time]
  place: 'basecount'
  fix: 'buffer|(larger|bigger) (read|block|chunk|piece)|fewer (system calls|syscalls|reads)|fread|mmap|in blocks'
  never: *python_remedy

- name: dedupe
  run: run -c 2 dedupe.py
  ids: [gil-bound]
  place: 'difflib|SequenceMatcher|similarity|executor\.map'
  fix: 'ProcessPool|process pool|processes|multiprocessing'
  never: 'more threads|(raise|increase) max_workers|NUM_THREADS'

- name: ok_ranks
  setup: mpicxx -O2 -g -o quadrature quadrature.cpp
  run: submit --wait --from ok_ranks.sbatch
  needs: [mpicxx]
  ids: []

- name: ok_jvm_pool
  setup: javac Epidemic.java
  run: submit --wait --from ok_jvm_pool.sbatch
  needs: [java, javac]
  ids: []

- name: ok_claims
  run: submit --wait --from ok_claims.sbatch
  needs: [perl]
  ids: []

- name: ok_forks
  run: submit --wait --from ok_forks.sbatch
  needs: [Rscript]
  ids: []

- name: ok_make
  run: submit --wait --from ok_make.sbatch
  needs: [make, perl]
  ids: []

- name: ok_compress
  setup: bash make_reads.sh
  run: submit --wait --from ok_compress.sbatch
  needs: [xz]
  ids: []

- name: ok_supervisor
  run: run -c 2 ok_supervisor.py
  needs: [perl]
  ids: []

- name: ok_orbits
  run: run -c 2 ok_orbits.py
  needs: ["python:scipy"]
  ids: []

- name: ok_dynamic
  setup: gfortran -O2 -g -fopenmp -o debye debye.f90
  run: submit --wait --from ok_dynamic.sbatch
  needs: [gfortran]
  ids: []

- name: ok_steps
  run: submit --wait --from ok_steps.sbatch
  needs: [Rscript]
  ids: []
