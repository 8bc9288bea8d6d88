"""Starts and ends hundreds of process pools under the probe: none may hang, or lose a hit."""

from __future__ import annotations

import argparse
import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command
from hpcprof.collect.run import read_run

HANG_SECONDS = 60
HITS_A_POOL = 4 * 50
# Most pools fork, since that is where a thread and its locks can do harm. They end in every way:
# terminated, closed and joined, or shut down as an executor.
JOB = """
import concurrent.futures, multiprocessing, sys

@profile
def work(n):
    for i in range(n):
        last = i

if __name__ == "__main__":
    methods = ["fork"] * 8 + ["forkserver", "spawn"]
    for number in range(int(sys.argv[1])):
        context = multiprocessing.get_context(methods[number % 10])
        if number % 3 == 0:
            with concurrent.futures.ProcessPoolExecutor(2, context) as executor:
                list(executor.map(work, [50] * 4))
        else:
            with context.Pool(2) as pool:
                pool.map(work, [50] * 4)
                if number % 3 == 1:
                    pool.close()
                    pool.join()
        print(end=".", flush=True)
"""
COUNTED_LINE = JOB.split("\n").index("        last = i") + 1


def soak(python: str, profiler: str, pools: int) -> tuple[int, int]:
    """The pools that ended before any hang, and the hits that were counted."""
    command = [*hpcprof_command(), "supervise", f"--profiler={profiler}", "--"]
    command += [python, "job.py", str(pools)]
    ended = 0
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.py").write_text(JOB)
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=scratch, stdout=pipe, start_new_session=True) as job:
            assert job.stdout
            while select.select([job.stdout], [], [], HANG_SECONDS)[0]:
                if not (dots := os.read(job.stdout.fileno(), 4096)):
                    break
                ended += len(dots)
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)
                sys.exit(f"Under {profiler}, the job hung after {ended} pools.")
        traced = read_run(next(Path(scratch, "hpcprof-results").iterdir())).profile.traced
    return ended, sum(row.hits for each in traced for row in each.lines if row.line == COUNTED_LINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=500)
    parser.add_argument("--python", default=sys.executable, help="one that has line_profiler")
    options = parser.parse_args()
    rows, sound = [], True
    for profiler, expected in (("sample", 0), ("kernprof", options.pools * HITS_A_POOL)):
        began = time.monotonic()
        ended, hits = soak(options.python, profiler, options.pools)
        counted = f"{hits:,} of {expected:,}" if expected else ""
        rows.append([profiler, str(ended), counted, f"{time.monotonic() - began:.0f} s"])
        sound = sound and (ended, hits) == (options.pools, expected)
    print_table(["Profiler", "Pools ended", "Hits counted", "Time"], rows)
    if not sound:
        sys.exit("The job failed, or hits were lost.")


if __name__ == "__main__":
    main()
