"""What the Python API costs, and how closely a monitor follows a block at 10 ms."""

from __future__ import annotations

import statistics
import subprocess
import sys
import threading
import time
import timeit

import psutil

import hpcprof
from benchmarks.tables import print_table

INTERVAL = 0.01
REPEATS = 5
PAIRS = 41


def work() -> tuple[float, float]:
    """A pure-Python loop, with the wall time and CPU time that it took."""
    wall, cpu = time.perf_counter(), time.thread_time()
    total = 0
    for number in range(5_000_000):
        total += number
    return time.perf_counter() - wall, time.thread_time() - cpu


def with_monitor() -> tuple[float, float, float]:
    with hpcprof.monitor(INTERVAL) as m:
        wall, cpu = work()
    return wall, m.cpu_seconds / cpu - 1, wall / len(m.samples)


def with_psutil_thread() -> tuple[float, float, float]:
    """The usual home-made monitor: a thread that reads the process and its children."""
    process, done, samples = psutil.Process(), threading.Event(), []

    def sample() -> None:
        while not done.wait(INTERVAL):
            everyone = [process, *process.children(recursive=True)]
            samples.append([(each.cpu_times(), each.memory_info()) for each in everyone])

    thread, before = threading.Thread(target=sample), time.process_time()
    thread.start()
    wall, cpu = work()
    used, count = time.process_time() - before, len(samples)
    done.set()
    thread.join()
    return wall, used / cpu - 1, wall / max(count, 1)


def import_seconds() -> float:
    program = "import time; t = time.perf_counter(); import hpcprof; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def empty_monitor() -> None:
    with hpcprof.monitor():
        pass


def empty_region() -> None:
    with hpcprof.region("phase"):
        pass


def main() -> None:
    tools = {"hpcprof.monitor": with_monitor, "a psutil thread": with_psutil_thread}
    rows = []
    for name, measure in tools.items():
        # In many short pairs, since a machine's speed drifts by more than a monitor costs.
        pairs = [(work()[0], measure()) for _ in range(PAIRS)]
        runs = [(wall / plain, *rest) for plain, (wall, *rest) in pairs]
        slowdown, error, interval = map(statistics.median, zip(*runs, strict=True))
        rows.append([name, f"{slowdown:.2f}", f"{error:+.2%}", f"{1000 * interval:.1f} ms"])
    print_table(["Sampling every 10 ms", "Slowdown", "CPU time error", "Real interval"], rows)
    imports = statistics.median(import_seconds() for _ in range(REPEATS))
    monitor = statistics.median(timeit.repeat(empty_monitor, number=1, repeat=REPEATS))
    region = min(timeit.repeat(empty_region, number=100_000, repeat=REPEATS)) / 100_000
    print_table(
        ["Fixed cost", "Time"],
        [
            ["`import hpcprof`", f"{1e3 * imports:.2f} ms"],
            ["Starting and stopping a monitor, outside its block", f"{1e3 * monitor:.0f} ms"],
            ["A region outside a profiled job", f"{1e6 * region:.2f} us"],
        ],
    )


if __name__ == "__main__":
    main()
