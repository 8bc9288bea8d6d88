"""What script lines, commands, waits and native samples cost a job that has no Python."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.logger_cost import GROWN_SECONDS, cpu_seconds
from benchmarks.monitors import MONITORS
from benchmarks.tables import print_table

# With an argument it keeps that many threads busy. Without, it times one round for each line read.
PROGRAM = r"""
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static volatile double sum;
static void work(long n) { double s = 0; for (long i = 0; i < n; i++) s += sin(i); sum = s; }
int main(int argc, char **argv) {
    if (argc > 1) {
        #pragma omp parallel num_threads(atoi(argv[1]))
        while (access("stop", F_OK)) work(1000000);
    }
    while (argc == 1 && getchar() != EOF) {
        double began = omp_get_wtime();
        work(3000000);
        printf("%f\n", omp_get_wtime() - began);
        fflush(stdout);
    }
}
"""
JOBS = {
    "A pipeline of 2 processes": "../work 1 | cat",
    "128 busy threads": "../work 128",
    "A loop of brief commands": "until [ -e stop ]; do /bin/true; sleep 0.01; done",
}
PAIR = (MONITORS["hpcprof"], MONITORS["hpcprof, sampling lines"])


@contextmanager
def side_by_side(scratch: Path, line: str) -> Iterator[list[subprocess.Popen[str]]]:
    """The same job with the CPU log alone and with everything, once both are a minute old."""
    folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in PAIR]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        jobs = []
        for monitor, folder in zip(PAIR, folders, strict=True):
            (folder / "job.sh").write_text(f"{line}\nexit 0\n")
            command = monitor.wrap(["bash", "job.sh"])
            jobs.append(
                stack.enter_context(subprocess.Popen(command, cwd=folder, text=True, **pipes))
            )
            stack.callback((folder / "stop").touch)
        time.sleep(GROWN_SECONDS)
        yield jobs


def agents_shares(jobs: list[subprocess.Popen[str]], seconds: float) -> list[float]:
    tops = [psutil.Process(job.pid) for job in jobs]
    agents = [[top, *(it for it in top.children() if it.name() != "bash")] for top in tops]
    before = list(map(cpu_seconds, agents))
    time.sleep(seconds)
    return [(cpu_seconds(agent) - at) / seconds for agent, at in zip(agents, before, strict=True)]


def time_ratio(jobs: list[subprocess.Popen[str]], seconds: float) -> float:
    """The jobs take short turns, so that both meet the same noise."""

    def turn(job: subprocess.Popen[str]) -> float:
        print(file=job.stdin, flush=True)
        return float(job.stdout.readline())

    ratios, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        first, second, third, fourth = map(turn, (*jobs, *reversed(jobs)))
        ratios.append((second + third) / (first + fourth))
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to watch each job")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        compiler = ["gcc", "-O2", "-fopenmp", "-o", f"{scratch}/work", "-x", "c", "-", "-lm"]
        subprocess.run(compiler, input=PROGRAM, text=True, check=True)
        rows = []
        for name, line in JOBS.items():
            with side_by_side(Path(scratch), line) as jobs:
                alone, whole = agents_shares(jobs, seconds)
            rows.append([name, *(f"{share:.2%}" for share in (alone, whole, whole - alone))])
        print_table(["Job", "The CPU log alone", "With everything", "Added"], rows)
        with side_by_side(Path(scratch), "../work") as jobs:
            print(
                f"A C loop's time, over that with the log alone: {time_ratio(jobs, seconds):.3f}\n"
            )


if __name__ == "__main__":
    main()
