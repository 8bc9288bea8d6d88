"""What each monitor costs: its own CPU and memory, and the time that it adds to a job."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.monitors import MONITORS, Monitor
from benchmarks.tables import print_table
from hpcprof.agent import procfs
from hpcprof.agent.launch import hpcprof_command

SAMPLING = MONITORS["hpcprof, sampling lines"]
SETTLE_SECONDS = 6
GROWN_SECONDS = 60  # by when line sampling has slowed to its lasting rate
# What each process does over and over. One that wakes in each interval cannot be passed over.
ROUNDS = {
    "waking": "sum(range(20000)); time.sleep(0.4)",
    "busy": "sum(range(2_000_000))",
    "idle": "time.sleep(0.4) if is_parent else os.read(ended, 1)",
}
JOB = """
import os, sys, time
children = []
ended, ending = os.pipe()
while len(children) < int(sys.argv[1]) - 1 and (child := os.fork()):
    children.append(child)
is_parent = len(children) == int(sys.argv[1]) - 1
if is_parent:
    open("pid", "w").write(str(os.getpid()))
while not os.path.exists("stop"):
    ROUND
if is_parent:
    os.write(ending, bytes(len(children)))
for child in children if is_parent else ():
    os.waitpid(child, 0)
"""


class Cost(NamedTuple):
    share_of_core: float
    pss_megabytes: float
    rss_megabytes: float  # counts twice what two of a monitor's processes share


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """Their own and that of the helpers they have run, as con-duct runs ps."""
    stats = (procfs.stat(process.pid) for process in processes)
    return sum(stat.cpu_seconds + stat.reaped_cpu_seconds for stat in stats if stat)


def steady_cost(
    monitor: Monitor,
    processes: int,
    seconds: float,
    kind: str = "waking",
    after: float = SETTLE_SECONDS,
) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.py").write_text(JOB.replace("ROUND", ROUNDS[kind]))
        job = [sys.executable, "job.py", str(processes)]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(monitor.wrap(job), cwd=scratch, stdout=quiet, stderr=quiet) as top:
            while top.poll() is None and not Path(scratch, "pid").exists():
                time.sleep(0.1)
            time.sleep(after)
            parent = psutil.Process(int(Path(scratch, "pid").read_text()))
            theirs = {parent, *parent.children()}
            family = [psutil.Process(top.pid), *psutil.Process(top.pid).children()]
            own = [process for process in family if process not in theirs]
            before = cpu_seconds(own)
            time.sleep(seconds)
            share = (cpu_seconds(own) - before) / seconds
            memory = [process.memory_full_info() for process in own if process.is_running()]
            Path(scratch, "stop").touch()
            return Cost(share, sum(m.pss for m in memory) / 1e6, sum(m.rss for m in memory) / 1e6)


def milliseconds(command: list[str]) -> float:
    times = []
    for _ in range(9):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            subprocess.run(command, cwd=scratch, capture_output=True, check=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to watch each job")
    seconds = parser.parse_args().seconds
    job = ["sleep", "0.3"]
    bare = milliseconds(job)
    # A generated script makes sure that hpcprof starts before it hands itself over.
    check = milliseconds([*hpcprof_command(), "supervise", "--check"])
    rows = []
    for name, monitor in MONITORS.items():
        after = GROWN_SECONDS if monitor is SAMPLING else SETTLE_SECONDS
        few, many = (steady_cost(monitor, n, seconds, after=after) for n in (2, 128))
        added = milliseconds(monitor.wrap(job)) - bare + (check if "hpcprof" in name else 0)
        cpu = [f"{cost.share_of_core:.2%}" for cost in (few, many)]
        memory = [f"{megabytes:.0f} MB" for megabytes in few[1:]]
        rows.append([name, *cpu, *memory, f"{added:.0f} ms"])
    print_table(["Monitor", "CPU, 2 processes", "CPU, 128", "PSS", "Summed RSS", "Added"], rows)
    rows = [
        [
            kind,
            *(
                f"{steady_cost(SAMPLING, n, seconds, kind, GROWN_SECONDS).share_of_core:.2%}"
                for n in (2, 128)
            ),
        ]
        for kind in ("busy", "idle")
    ]
    print_table(["Sampling lines, while the Pythons are", "CPU, 2", "CPU, 128"], rows)


if __name__ == "__main__":
    main()
