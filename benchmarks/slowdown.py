"""What each line profiler costs a job: speed, an interpreter's start, and memory over time."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command

TOOLS = Path(sys.executable).parent
WORKLOADS = ("Tight loop", "Call-heavy", "NumPy")

# Each workload is timed in stretches of 0.1 s, which are long enough to hold several samples.
SPEED = """
import json, time
import numpy as np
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

times = [[stretch(work) for _ in range(7)] for work in (tight, fib, arrays)]
json.dump(times, open("result.json", "w"))
"""
# With and without the probe in turn, so that both meet the same noise.
START = """
import json, os, subprocess, sys, time
plain = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
def start(environ):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=environ, check=True)
    return time.perf_counter() - began
json.dump([start(None) - start(plain) for _ in range(60)], open("result.json", "w"))
"""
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
    "none": Profiler([sys.executable]),
    "hpcprof, sampling": Profiler(under_hpcprof("sample")),
    "hpcprof, tracing": Profiler(under_hpcprof("kernprof"), marks=True),
    "kernprof -l": Profiler([str(TOOLS / "kernprof"), "-l"], marks=True),
    "py-spy": Profiler([str(TOOLS / "py-spy"), "record", "-o", "flame.svg", "--", sys.executable]),
    "Scalene, CPU only": Profiler([str(TOOLS / "scalene"), "run", "--cpu-only"]),
}


def measure(command: list[str], program: str, *args: str) -> Any:
    """What the program leaves in result.json."""
    environ = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.py").write_text(program)
        command = [*command, "job.py", *args]
        done = subprocess.run(command, cwd=scratch, env=environ, capture_output=True, text=True)
        result = Path(scratch, "result.json")
        if not result.exists():
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return json.loads(result.read_text())


def print_speed(rounds: int) -> None:
    """By the lower quartile, since a shared machine only ever adds time."""
    present = {name: each for name, each in PROFILERS.items() if Path(each.command[0]).exists()}
    times: dict[str, list[list[float]]] = {name: [[] for _ in WORKLOADS] for name in present}
    for _ in range(rounds):
        for name, (command, marks) in present.items():
            result = measure(command, SPEED.replace("MARK", "@profile" if marks else ""))
            for so_far, more in zip(times[name], result, strict=True):
                so_far += more
    typical = {name: [statistics.quantiles(each)[0] for each in times[name]] for name in present}
    rows = [
        [name, *(f"{a / b:.3f}" for a, b in zip(typical[name], typical["none"], strict=True))]
        if name in present
        else [name, *["not installed"] * len(WORKLOADS)]
        for name in list(PROFILERS)[1:]
    ]
    print_table(["Time, over that with no profiler", *WORKLOADS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="runs under each profiler")
    parser.add_argument("--seconds", type=float, default=45, help="length of the memory test")
    options = parser.parse_args()
    print_speed(options.rounds)

    added = statistics.median(measure(under_hpcprof("sample"), START))
    print_table(["Added to an interpreter's start and exit"], [[f"{added * 1000:.1f} ms"]])

    readings = measure(under_hpcprof("sample"), MEMORY, str(options.seconds))
    rows = [
        [f"{options.seconds * third / 3:g} s", *(f"{size / 1e6:.1f} MB" for size in sizes)]
        for third, sizes in enumerate(readings, start=1)
    ]
    print_table(["Resident after", "The job's Python", "The agent"], rows)


if __name__ == "__main__":
    main()
