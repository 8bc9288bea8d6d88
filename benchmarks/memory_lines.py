"""The line and the size that each memory profiler finds, what it costs, and how long it stalls."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.monitors import TOOLS
from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command
from hpcprof.units import MIB

SCRIPT = Path(__file__).parent.parent / "tests/workloads/memory_peers.py"
JOBS = {"A pandas merge": "merge", "A NumPy temporary": "temporary", "A leak": "leak"}

# Runs the job in a folder, and gives what it printed and each line's bytes.
Profiler = Callable[[list[str], Path], tuple[str, dict[int, float]]]


def _run(command: list[str], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def _bare(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    return _run([sys.executable, *job], folder), {}


def _hpcprof(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    # Under a shell the job has two processes, which is when shared pages are counted.
    shell = ["sh", "-c", '"$@"; true', "sh", sys.executable, *job]
    printed = _run([*hpcprof_command(), "run", "-q", "--", *shell], folder)
    report = json.loads(_run([*hpcprof_command(), "report", "--format=json"], folder))
    own = (line for line in report["lines"] if line["file"] == str(SCRIPT))
    return printed, {line["line"]: line["memory_growth_bytes"] for line in own}


def _memray(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    import memray

    printed = _run([str(TOOLS / "memray"), "run", "-q", "-o", "out.bin", *job], folder)
    sizes: Counter[int] = Counter()
    for record in memray.FileReader(folder / "out.bin").get_high_watermark_allocation_records():
        lines = [line for _, file, line in record.stack_trace() if file == str(SCRIPT)]
        sizes.update(dict.fromkeys(lines[:1], record.size))
    return printed, dict(sizes)


def _scalene(job: list[str], folder: Path) -> tuple[str, dict[int, float]]:
    # With its default of --gpu too, it runs the profilers of any frameworks that are installed.
    options = ["--cpu-only", "--memory", "--outfile=out.json", job[0], "---", *job[1:]]
    printed = _run([str(TOOLS / "scalene"), "run", *options], folder)
    lines = json.loads((folder / "out.json").read_text())["files"][str(SCRIPT)]["lines"]
    return printed, {line["lineno"]: line["n_peak_mb"] * MIB for line in lines}


PROFILERS = {"hpcprof": _hpcprof, "memray": _memray, "Scalene": _scalene}


def measure(profiler: Profiler, name: str) -> tuple[dict[str, float], dict[int, float]]:
    """What the job measured of itself, and the profiler's lines."""
    with tempfile.TemporaryDirectory() as scratch:
        printed, sizes = profiler([str(SCRIPT), name], Path(scratch))
    return json.loads(next(row for row in printed.splitlines() if row.startswith("{"))), sizes


def compare(name: str, rounds: int) -> list[str]:
    text = SCRIPT.read_text().splitlines()
    (guilty,) = (at for at, line in enumerate(text, start=1) if line.endswith(f"# {name}"))
    turns = [
        {tool: measure(each, name) for tool, each in {"bare": _bare, **PROFILERS}.items()}
        for _ in range(rounds)
    ]
    cells = [f"{statistics.median(turn['bare'][0]['bytes'] for turn in turns) / MIB:.0f} MiB"]
    for tool in PROFILERS:
        found = [turn[tool][1] for turn in turns]
        right = sum(max(sizes, key=sizes.__getitem__, default=0) == guilty for sizes in found)
        size = statistics.median(sizes.get(guilty, 0) for sizes in found) / MIB
        slowdown = statistics.median(
            turn[tool][0]["cpu_seconds"] / turn["bare"][0]["cpu_seconds"] for turn in turns
        )
        cells.append(f"{right} of {rounds}, {size:.0f} MiB, {slowdown:.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="0 leaves only the stall")
    rounds = parser.parse_args().rounds
    if rounds:
        rows = [[title, *compare(name, rounds)] for title, name in JOBS.items()]
        print_table(["Line right, its size, slowdown", "Resident", *PROFILERS], rows)
    stalls = [
        [tool, f"{1000 * measure(profiler, 'stall')[0]['longest_seconds']:.1f} ms"]
        for tool, profiler in (("None", _bare), ("hpcprof", _hpcprof))
    ]
    print_table(["Profiler", "Longest stall of 8 GiB with a fork"], stalls)


if __name__ == "__main__":
    main()
