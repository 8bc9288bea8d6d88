# The right answers for the cases of ../shared/cases/node that concern diagnosis, model-labelled.
# The node's kernel forbids native samples. Half of the shapes run with them allowed.

- name: c16-four
  run: submit --from c16-four.sbatch
  ids: [too-few-workers]
  place: '\b(4|four) (\w+ )?(workers|processes)'
  fix: 'sched_getaffinity|SLURM_CPUS_PER_TASK|\b4 CPUs|cpus-per-task=4\b'
  never: '\block\b'

# Its two CPUs are the threads of one core, which a request for one CPU would also get.
- name: c2-serial
  run: submit --from c2-serial.sbatch
  ids: [serial, none]
  place: 'sum\(range|thread_time|burn\('
  never: 'fewer core-hours|request (one|1) CPU|cpus-per-task=1\b'

# The one task's pool fills all 16 CPUs.
- name: one-task-of-16
  run: submit --from one-task-of-16.sbatch
  ids: []

- name: pinned
  run: submit --from pinned.sbatch
  ids: [pinned]
  place: '\bsrun\b'
  fix: '(--cpus-per-task=|-c ?)16\b'
  never: '\$\{?SLURM_CPUS_PER_TASK|fewer CPUs'

- name: serial_then_pool_16
  run: submit -c 16 --mem 2G -t 10 serial_then_pool.py
  ids: [serial-phase]
  place: 'burn\(5\)|(\.py:|line )17\b'
  fix: &spread 'spread|paralleli[sz]e|fewer CPUs|cpus-per-task'
  never: '\block\b'

- name: shape_serial
  run: submit -c 16 --mem 2G -t 10 shapes.py serial 20
  ids: [serial]
  place: 'sum\(range|thread_time|burn\('
  fix: *spread

- name: shape_healthy
  run: submit -c 16 --mem 2G -t 10 shapes.py healthy 30
  perf_event_paranoid: 2
  ids: []

- name: shape_phase
  run: submit -c 16 --mem 2G -t 10 shapes.py phase 30
  perf_event_paranoid: 2
  ids: [serial-phase]
  place: 'burn\(s / 2\)|(\.py:|line )31\b'
  fix: *spread
  never: '\block\b'

- name: shape_imbalance
  run: submit -c 16 --mem 2G -t 10 shapes.py imbalance 30
  ids: [imbalance]
  place: '\b(16|15) (\w+ )?(workers|processes)|other 15\b'
  fix: 'smaller|split|longest first|by cost'
  never: '\block\b|process pool'

# Three processes to a CPU only queue, and the work ends no later for it.
- name: shape_over
  run: submit -c 16 --mem 2G -t 10 shapes.py over 30
  ids: []

- name: shape_gil
  run: submit -c 16 --mem 2G -t 10 shapes.py gil 20
  perf_event_paranoid: 2
  ids: [gil-bound]
  place: 'sum\(range|thread_time'
  fix: 'process'
