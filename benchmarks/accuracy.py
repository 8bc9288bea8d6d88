"""CPU time and memory as each tool reports them, against what the kernel charged the job."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.monitors import MONITORS, Measured
from benchmarks.tables import print_table
from hpcprof.units import MIB

TESTS = Path(__file__).parent.parent / "tests"
SHAPES = ("serial", "workers", "shortlived", "orphan", "bursty", "brief", "sharedmem")
SHARED_MEMORY_TRUTH_MIB = 511
COMPARED = ("hpcprof", "psrecord", "con-duct")


@contextmanager
def cluster() -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        subprocess.run([TESTS / "local-slurm", "start", folder], check=True)
        os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
        try:
            yield
        finally:
            subprocess.run([TESTS / "local-slurm", "stop", folder], check=True)


def under_slurm(command: list[str], folder: Path) -> Measured:
    """Run ``command`` as a batch job, and give sacct's figures for it."""
    sbatch = ["sbatch", "--parsable", "-c2", "--mem=4G", f"--wrap=exec {shlex.join(command)}"]
    job = subprocess.check_output(sbatch, cwd=folder, text=True).strip()
    sacct = ["sacct", "-nP", "--noconvert", f"-j{job}.batch", "-oState,TotalCPU,MaxRSS"]
    while not (row := subprocess.check_output(sacct, text=True)).startswith("COMPLETED"):
        if row and not row.startswith("RUNNING"):
            raise SystemExit(f"the job ended as {row}")
        time.sleep(1)
    _, cpu, rss = row.strip().split("|")
    seconds = sum(float(part) * 60**n for n, part in enumerate(reversed(cpu.split(":"))))
    return Measured(seconds, int(rss or 0))


def measure(tool: str, shape: str, seconds: float) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["TRUTH_FILE"] = str(folder / "truth")
        job = [sys.executable, str(TESTS / "workloads/truth.py"), shape, str(seconds)]
        if tool == "sacct":
            cpu, peak = under_slurm(job, folder)
        elif tool == "hpcprof, under srun":
            under_slurm(MONITORS["hpcprof"].wrap(["srun", "-c2", *job]), folder)
            cpu, peak = MONITORS["hpcprof"].read(folder)
        else:
            subprocess.run(MONITORS[tool].wrap(job), cwd=folder, check=True, capture_output=True)
            cpu, peak = MONITORS[tool].read(folder)
        truth = sum(map(float, (folder / "truth").read_text().split()))
    if shape == "sharedmem":
        return "none" if peak is None else f"{peak / MIB:,.0f} MiB"
    return "none" if cpu is None else f"{cpu / truth:.1%}"


def report(tools: tuple[str, ...], seconds: float) -> None:
    print(f"CPU time as a share of the truth; `sharedmem` needs {SHARED_MEMORY_TRUTH_MIB} MiB.\n")
    rows = ([shape, *(measure(tool, shape, seconds) for tool in tools)] for shape in SHAPES)
    print_table(["Shape", *tools], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="each job's length")
    seconds = parser.parse_args().seconds
    if shutil.which("sbatch"):
        with cluster():
            report((COMPARED[0], "hpcprof, under srun", *COMPARED[1:], "sacct"), seconds)
    else:
        print("Slurm is not installed, so sacct is left out.")
        report(COMPARED, seconds)


if __name__ == "__main__":
    main()
