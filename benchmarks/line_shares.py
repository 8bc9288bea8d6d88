"""Each sampler's share of time for a line, against the share that the job measured for it."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.monitors import TOOLS
from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command

SCRIPT = Path(__file__).parent.parent / "tests/workloads/timed_lines.py"
LOOPS = {
    "2 ms of Python, then zlib": ("short", 40000),
    "200 µs of Python, then zlib": ("short", 4000),
    "30 µs of Python, then zlib": ("short", 600),
    "A fork each round": ("forking", 150_000),
    "An operator that holds the GIL": ("operator", 300_000),
    "Small NumPy calls": ("numpy", 1000),
    "A dataset's `__getitem__`": ("dataset", 4000),
}

# Runs the job in a folder, and gives what it printed and each line's seconds.
Sampler = Callable[[list[str], Path], tuple[str, dict[int, float]]]


def _run(command: list[str], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def _hpcprof(cpus: int) -> Sampler:
    def sample(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
        printed = _run([*hpcprof_command(), "run", "-q", f"-c{cpus}", sys.executable, *job], folder)
        report = json.loads(_run([*hpcprof_command(), "report", "--format=json"], folder))
        return printed, {line["line"]: line["seconds"] for line in report["lines"]}

    return sample


def _py_spy(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    options = ["--nonblocking", "--idle", "--rate=100", "--format=raw", "--output=raw"]
    printed = _run([str(TOOLS / "py-spy"), "record", *options, "--", sys.executable, *job], folder)
    counts: Counter[int] = Counter()
    for row in (folder / "raw").read_text().splitlines():
        stack, _, count = row.rpartition(" ")
        counts.update(dict.fromkeys(map(int, re.findall(r"lines\.py:(\d+)", stack)), int(count)))
    # It drops samples, so those that it kept share out the loop's time.
    in_loop = counts[len(SCRIPT.read_text().splitlines())]
    return printed, {line: count / in_loop * float(job[2]) for line, count in counts.items()}


def _scalene(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    options = ["--cpu-only", "--outfile=out.json"]
    printed = _run([str(TOOLS / "scalene"), "run", *options, job[0], "---", *job[1:]], folder)
    profile = json.loads((folder / "out.json").read_text())
    kinds = ("n_cpu_percent_python", "n_cpu_percent_c", "n_sys_percent")
    return printed, {
        line["lineno"]: sum(map(line.get, kinds)) / 100 * profile["elapsed_time_sec"]
        for line in profile["files"][str(SCRIPT)]["lines"]
    }


SAMPLERS = {
    "hpcprof": _hpcprof(2),
    "hpcprof, on the job's only CPU": _hpcprof(1),
    "py-spy": _py_spy,
    "Scalene": _scalene,
}


def worst_error(sampler: Sampler, name: str, size: int, seconds: float) -> str:
    """In points of the loop's time."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            printed, found = sampler([str(SCRIPT), name, str(seconds), str(size)], Path(scratch))
        except (OSError, KeyError):
            return "no profile"
    truth = json.loads(next(row for row in printed.splitlines() if row.startswith("[")))
    errors = [
        abs(found.get(number, 0.0) - truth[int(mark[1])])
        for number, text in enumerate(SCRIPT.read_text().splitlines(), start=1)
        if (mark := re.search(rf"  # {name}: (\d)$", text))
    ]
    return f"{100 * max(errors) / seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="how long each loop runs")
    seconds = parser.parse_args().seconds
    rows = [
        [title, *(worst_error(sampler, *loop, seconds) for sampler in SAMPLERS.values())]
        for title, loop in LOOPS.items()
    ]
    print_table(["Worst line's error, in points", *SAMPLERS], rows)


if __name__ == "__main__":
    main()
