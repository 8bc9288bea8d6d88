"""What each line profiler costs a job: speed, an interpreter's start, and memory over time."""

from __future__ import annotations

import argparse
import compileall
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import hpcprof
from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command

TOOLS = Path(sys.executable).parent
TURNS = 8
WORKLOADS = ("Tight loop", "Call-heavy", "NumPy")

# A workload is timed for 0.1 s, which is long enough to hold several samples.
WORK = """
import os, sys, time
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
import numpy as np
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
matrix = np.random.default_rng(0).random((120, 120))

MARK
def tight():
    total = 0
    for i in range(10_000):
        total += i * i

MARK
def fib(n=18):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

MARK
def arrays():
    product = matrix @ matrix
    np.sort(np.sin(product), axis=0).sum()

def stretch(work):
    began, rounds = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < 0.1:
        work()
        rounds += 1
    return seconds / rounds
"""
ON_REQUEST = """
for request in sys.stdin:
    print("seconds", stretch([tight, fib, arrays][int(request)]), flush=True)
"""
# Two runs of one program can differ by 5% from their memory layout alone. One process cannot.
ON_AND_OFF = """
import json, psutil
born = time.monotonic()
(logger,) = [each for each in psutil.Process().parent().children() if each.pid != os.getpid()]
def ratio(work, seconds):
    times, end = [0.0, 0.0], time.monotonic() + seconds
    while time.monotonic() < end:
        for stopped in (True, False, False, True):
            logger.suspend() if stopped else logger.resume()
            times[stopped] += stretch(work)
    logger.resume()
    return times[False] / times[True]
if sys.argv[1] == "grown":
    while time.monotonic() < born + 60:
        tight()
works = [tight, fib, arrays] if sys.argv[1] == "grown" else [globals()[sys.argv[1]]]
json.dump([ratio(work, float(sys.argv[2])) for work in works], open("result.json", "w"))
"""
# With and without the probe in turn, so that both meet the same noise.
START = """
import json, os, subprocess, sys, time
variables = dict(zip(("HPCPROF_PROBE", "HPCPROF_ACCESS"), sys.argv[1:]))
plain = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
probed = {**plain, **variables, "PYTHONPATH": os.environ["HPCPROF_PYTHONPATH"]}
def start(environ):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=environ, check=True)
    return time.perf_counter() - began
json.dump([start(probed) - start(plain) for _ in range(200)], open("result.json", "w"))
"""
PROBES = {
    "For srun's tasks under Yama": ("access", "DESCENDANTS"),
    "For @profile marks": ("code", "OWN"),
    "For the fallback sampler": ("access", "NONE"),
}
# Ever new call paths and processes, which are what could make a profile grow.
MEMORY = """
import json, os, random, sys, time
import psutil
def walk(depth):
    if depth == 0:
        return time.sleep(0.01)
    if random.random() < 0.5:
        return walk(depth - 1)
    return walk(depth - 1)
me = psutil.Process()
agents = [each for each in (me.parent(), *me.parent().children()) if each != me]
readings = []
for _ in range(3):
    end = time.monotonic() + float(sys.argv[1]) / 3
    while time.monotonic() < end:
        child = os.fork()
        for _ in range(10):
            walk(random.randrange(12))
        if not child:
            os._exit(0)
        os.wait()
    readings.append([me.memory_info().rss, sum(each.memory_info().rss for each in agents)])
json.dump(readings, open("result.json", "w"))
"""


class Profiler(NamedTuple):
    command: list[str]  # up to the script's name
    marks: bool = False


def under_hpcprof(profiler: str) -> list[str]:
    return [*hpcprof_command(), "supervise", f"--profiler={profiler}", "--", sys.executable]


PROFILERS = {
    "none again, to show the noise": Profiler([sys.executable]),
    "none": Profiler([sys.executable]),
    "hpcprof, sampling": Profiler(under_hpcprof("sample")),
    "hpcprof, tracing": Profiler(under_hpcprof("kernprof"), marks=True),
    "kernprof -l": Profiler([str(TOOLS / "kernprof"), "-l"], marks=True),
    "py-spy": Profiler([str(TOOLS / "py-spy"), "record", "-o", "flame.svg", "--", sys.executable]),
    "Scalene, CPU only": Profiler([str(TOOLS / "scalene"), "run", "--cpu-only"]),
}


def measure(command: list[str], program: str, *args: str) -> Any:
    """What the program leaves in result.json."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.py").write_text(program)
        command = [*command, "job.py", *args]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        result = Path(scratch, "result.json")
        if not result.exists():
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return json.loads(result.read_text())


@contextlib.contextmanager
def timer(profiler: Profiler) -> Iterator[Callable[[int], float]]:
    """A job under the profiler, as a function from a workload's number to its seconds."""
    program = WORK.replace("MARK", "@profile" * profiler.marks) + ON_REQUEST
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.py").write_text(program)
        with subprocess.Popen(
            [*profiler.command, "job.py"],
            cwd=scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as job:

            def seconds(workload: int) -> float:
                print(workload, file=job.stdin, flush=True)
                output = ""
                for line in job.stdout or ():
                    if line.startswith("seconds "):
                        return float(line.split()[1])
                    output += line
                sys.exit(f"{' '.join(profiler.command)} failed:\n{output}")

            seconds(0)
            yield seconds
            job.communicate()


def print_speed(rounds: int) -> None:
    """The jobs take turns, since a machine's speed drifts by more than a sampler costs."""
    present = {name: each for name, each in PROFILERS.items() if Path(each.command[0]).exists()}
    ratios: dict[str, list[list[float]]] = {name: [[] for _ in WORKLOADS] for name in present}
    for _ in range(rounds):
        with contextlib.ExitStack() as jobs:
            timers = {name: jobs.enter_context(timer(each)) for name, each in present.items()}
            for workload in list(range(len(WORKLOADS))) * TURNS:
                times = {name: seconds(workload) for name, seconds in timers.items()}
                for name in present:
                    ratios[name][workload].append(times[name] / times["none"])
    rows = [
        [name, *(f"{statistics.median(each):.3f}" for each in ratios[name])]
        if name in present
        else [name, *["not installed"] * len(WORKLOADS)]
        for name in PROFILERS
        if name != "none"
    ]
    print_table(["Time, over that with no profiler", *WORKLOADS], rows)


def print_on_and_off() -> None:
    """The job stops and continues the logger. Under taskset the two share one CPU."""
    program, rows = WORK.replace("MARK", "") + ON_AND_OFF, []
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for title, prefix in (("a core free", []), ("one CPU", one_cpu)):
        command = [*prefix, *under_hpcprof("sample")]
        young = [
            statistics.median(measure(command, program, work, "9")[0] for _ in range(3))
            for work in ("tight", "fib", "arrays")
        ]
        grown = measure(command, program, "grown", "30")
        for age, ratios in (("First 10 s", young), ("After a minute", grown)):
            rows.append([f"{age}, {title}", *(f"{ratio:.3f}" for ratio in ratios)])
    print_table(["Time with the logger running, over that with it stopped", *WORKLOADS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs under each profiler")
    parser.add_argument("--seconds", type=float, default=30, help="length of the memory test")
    options = parser.parse_args()
    print_speed(options.rounds)

    print_on_and_off()

    compileall.compile_dir(Path(hpcprof.__file__).parent, quiet=1)  # as pip does
    added = {why: measure(under_hpcprof("auto"), START, *how) for why, how in PROBES.items()}
    rows = [[why, f"{statistics.median(times) * 1000:.1f} ms"] for why, times in added.items()]
    print_table(["Where there is a probe", "Added to an interpreter's start and exit"], rows)

    readings = measure(under_hpcprof("sample"), MEMORY, str(options.seconds))
    rows = [
        [f"{options.seconds * third / 3:g} s", *(f"{size / 1e6:.1f} MB" for size in sizes)]
        for third, sizes in enumerate(readings, start=1)
    ]
    print_table(["Resident after", "The job's Python", "The agent"], rows)


if __name__ == "__main__":
    main()
