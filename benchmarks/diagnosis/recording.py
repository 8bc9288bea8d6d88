"""Records one case, as the JSON in its argument describes it.

It is a program of its own, with only the standard library, so that a wrapper can hold the machine
for all of it, and so that it also runs on the emulated node.
"""

from __future__ import annotations

import contextlib
import getpass
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

SKIPPED = 77  # the exit status where something that the case needs is missing
OUTPUT = "output.txt"
RESULTS = "hpcprof-results"
LONGEST_SECONDS = 600.0
# It ends with its parent, so that a benchmark that is killed leaves no load behind.
NEIGHBOUR = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(1_000_000))"


def is_present(need: str) -> bool:
    if need.startswith("python:"):
        with contextlib.suppress(ImportError):
            return importlib.util.find_spec(need.removeprefix("python:")) is not None
        return False
    return shutil.which(need) is not None


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    """One busy process in a session of its own, as another user's would be."""
    command = [sys.executable, "-c", NEIGHBOUR, str(os.getpid())]
    with subprocess.Popen(command, start_new_session=True) as busy:
        try:
            yield
        finally:
            busy.kill()


def is_queued(job_id: str) -> bool:
    queue = ["squeue", "--noheader", "--format=%F", f"--user={getpass.getuser()}"]
    return job_id in subprocess.check_output(queue, text=True).split()


def submit(command: str, work: Path, log: IO[str], seconds: float) -> None:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
    with subprocess.Popen(["bash", "-c", command], cwd=work, text=True, **streams) as client:
        job_id = client.stdout.readline().strip()
        if not job_id:
            return
        end = time.monotonic() + seconds
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(seconds)
            while time.monotonic() < end and is_queued(job_id):
                time.sleep(2)
        finally:
            if is_queued(job_id):
                subprocess.run(["scancel", job_id], check=True)
        while is_queued(job_id):
            time.sleep(1)


def run(command: str, work: Path, log: IO[str], seconds: float) -> None:
    streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    job = subprocess.Popen(["bash", "-c", command], cwd=work, start_new_session=True, **streams)
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(seconds)
    finally:
        # As Slurm cancels a job: every process is asked to end, and what is left is killed.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(job.pid, ending)
                job.wait(30)


def record(order: dict[str, Any], arguments: str, seconds: float, into: Path) -> None:
    into.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=order["scratch"]) as scratch:
        work = Path(scratch)
        for folder in order["folders"]:
            unwanted = shutil.ignore_patterns("cases.yaml", "__pycache__", RESULTS)
            shutil.copytree(folder, work, ignore=unwanted, dirs_exist_ok=True)
            subprocess.run(["chmod", "-R", "u+w", work], check=True)
        with open(into / OUTPUT, "w") as log:
            setup = ["bash", "-ec", order["setup"] or ":"]
            if subprocess.run(setup, cwd=work, stdout=log, stderr=log).returncode:
                return
            start = submit if arguments.split()[0] == "submit" else run
            with neighbour() if order["neighbour"] else contextlib.nullcontext():
                start(
                    f"exec {shlex.quote(sys.executable)} -m hpcprof {arguments}", work, log, seconds
                )
        for output in work.glob("slurm-*.out"):
            shutil.copy(output, into)
        if (work / RESULTS).is_dir():
            shutil.copytree(work / RESULTS, into / RESULTS)


def main() -> int:
    order = json.loads(sys.argv[1])
    for name in list(os.environ):
        if name.startswith(("SLURM", "SBATCH_", "SRUN_")) and name != "SLURM_CONF":
            del os.environ[name]
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    needs = order["needs"] + ["sbatch"] * (order["run"].split()[0] == "submit")
    if missing := [need for need in needs if not is_present(need)]:
        print(f"{order['name']} is skipped: it needs {', '.join(missing)}.")
        return SKIPPED
    into = Path(order["into"])
    record(order, order["run"], order["stop_after"] or LONGEST_SECONDS, into / "run")
    if order["fixed"]:
        record(order, order["fixed"], LONGEST_SECONDS, into / "fixed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
