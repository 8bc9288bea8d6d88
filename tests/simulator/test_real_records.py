"""The simulator's record of a shape is like the real one of a program with that shape.

Each program times itself, and the simulator is given those times. Where the machine is busy, it is
also given the load that would have stretched them so.
"""

import os
import re
import sys
from pathlib import Path

from hpcprof.collect.run import read_run
from hpcprof.record import wait_files as waits
from tests.agent.helpers import only_run
from tests.native.helpers import build, need_sampling
from tests.simulator import acts
from tests.simulator.acts import Act, asleep, compiled
from tests.simulator.figures import differences
from tests.simulator.folder import Conditions, simulate
from tests.simulator.job import Job, in_step, until_done
from tests.support import hpcprof, two_cpus

pytestmark = two_cpus

INTERVAL = 0.1
# What is counted agrees more closely than what a few dozen samples or looks tell.
COUNTED, SAMPLED = 0.15, 0.25
_COUNTS = ("parts", "process cpu", "process queue", "command cpu")
_PYTHON = """
import os, sys, time
from multiprocessing import Lock, Pool
lock, marks = Lock(), [float(sys.argv[1]), 0.0]
def mark():
    marks.extend([time.time(), sum(os.times()[:4])])
    print(marks[-2] - marks[-4], marks[-1] - marks[-3])
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(2000))
def burn_in_turn(seconds):
    with lock:
        burn(seconds)
mark()
"""


def really_run(job):
    """The record, and the numbers that the job printed."""
    need_sampling()
    for source in job.sources:
        Path(os.path.basename(source.path)).write_text(source.text)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = hpcprof(
        *("run", "-q", "--interval", INTERVAL, "--", "bash", "job.sbatch"),
        env=os.environ | {"PATH": path, "LC_ALL": "C"},
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2]),
    )
    return only_run(), [float(number) for number in re.findall(r"\d+\.\d+", done.stdout)]


def lasting(stage, seconds, cpu_seconds, threads):
    """Beside the load under which so many runnable threads get that CPU time in that time."""
    stretch = seconds * threads / cpu_seconds
    return stage._replace(neighbours=stretch - threads / 2 if stretch > 1 else 0.0)


def assert_alike(real, job):
    simulate(job, "simulated", Conditions(interval=INTERVAL))
    worst = differences(real, read_run(Path("simulated")))
    print(*(f"{kind}: {row}" for kind, row in worst.items()), sep="\n")
    assert set(worst) >= {*_COUNTS, "processes", "waits", "line leads"}
    assert not {k: v for k, v in worst.items() if v[0] > (COUNTED if k in _COUNTS else SAMPLED)}


def run_python(text):
    """Returns the seconds and the CPU seconds of each phase too. Starting up is dealt with."""
    job = Job(2, 1)
    source = job.python_source("real.py", _PYTHON + text)
    program = job.launch("python real.py $EPOCHREALTIME", python=True)
    real, (seconds, cpu, *phases) = really_run(job)
    starting = until_done(program.main.does(acts.importing(source.at("import Lock"), cpu)))
    job.run(lasting(starting, seconds, cpu, 1))
    return real, job, program, source, phases


def test_serial_then_pool():
    real, job, parent, source, phases = run_python(
        "burn(1.3)\nmark()\nwith Pool(2) as pool: pool.map(burn, [1.3, 1.3])\nmark()\n"
    )
    serial, parallel = phases[:2], phases[2:]
    alone = parent.main.does({Act(lines=source.at("burn(1.3)", "while")): serial[1]})
    pool = job.pool(parent, 2).main.does({Act(lines=source.at("while")): parallel[1] / 2})
    mapping = parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map")))
    job.run(
        lasting(until_done(alone), *serial, 1), lasting(until_done(pool, mapping), *parallel, 2)
    )
    assert_alike(real, job)


def test_a_pool_with_a_lock():
    real, job, parent, source, (seconds, cpu) = run_python(
        "with Pool(2) as pool: pool.map(burn_in_turn, [0.04] * 70, chunksize=1)\nmark()\n"
    )
    holding = Act(lines=source.at("        burn(seconds)", "while"), exclusive=True)
    waiting = asleep(waits.LOCK, acts.SEMAPHORE, lines=source.at("with lock"))
    stage = in_step(
        job.pool(parent, 2).main.does({holding: cpu / 2}, then=waiting),
        parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map"))),
    )
    job.run(lasting(stage, seconds, cpu, 1))
    assert_alike(real, job)


def test_uneven_openmp():
    job, steps = Job(2, 1), 25
    job.script_line("export OMP_NUM_THREADS=2 OMP_WAIT_POLICY=active; echo $EPOCHREALTIME")
    program = job.launch(f"{build('uneven', '-fopenmp')} {steps} 100 20", libraries=("libgomp",))
    job.script_line("echo $EPOCHREALTIME # at the end")
    real, (start, worked, spun, end) = really_run(job)
    program.threads(1)
    # Threads that get unlike shares of a CPU spin for more or less than their loads would say.
    most = (worked + spun) / 2 / steps
    loads = {compiled("uneven", "crunch"): [most, worked / steps - most]}
    if spun > worked * 2 / 3:
        loads = {compiled("uneven", "crunch"): [worked / steps * share for share in (5 / 6, 1 / 6)]}
        loads[acts.OPENMP_SPIN] = most - worked / steps * 5 / 6
    step = until_done(program.every_thread.does(loads, then=acts.OPENMP_SPIN))
    job.run(lasting(step, end - start, worked + spun, 2), rounds=steps)
    assert_alike(real, job)


def test_a_pipeline():
    job = Job(2, 1)
    job.script_line("echo $EPOCHREALTIME")
    line = job.script_line("(seq 6000000; times >first) | (gzip -9 >/dev/null; times >second)")
    job.script_line("echo $EPOCHREALTIME; tail -qn1 first second")
    real, (start, end, seq_user, seq_system, *gzip_times) = really_run(job)
    seq, gzip = (
        job.child(job.child(job.shell, "bash", line=line, forked=True), command)
        for command in ("seq 6000000", "gzip -9")
    )
    counting = seq_user + seq_system
    writing = compiled("seq", "main", kernel=seq_system / counting)
    stage = in_step(
        seq.main.does({writing: counting}, then=asleep(waits.PIPE_WRITE, peer="gzip")),
        gzip.main.does({compiled("gzip", "deflate"): sum(gzip_times)}),
    )
    job.run(lasting(stage, end - start, sum(gzip_times), 1))
    assert_alike(real, job)
