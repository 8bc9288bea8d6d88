"""What works on this machine and its cluster, and what to do where something does not."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from hpcprof import __version__
from hpcprof.agent.cpus import usable_cpus
from hpcprof.agent.launch import hpcprof_command
from hpcprof.agent.native.events import find_refusal
from hpcprof.agent.stacks.access import Access, find_access
from hpcprof.agent.stacks.layouts import NEWEST
from hpcprof.errors import HpcprofError
from hpcprof.record.profilers import PROFILERS
from hpcprof.slurm import client, preflight
from hpcprof.slurm.interpreter import inspect_python
from hpcprof.slurm.problem import Problem
from hpcprof.units import MIB, format_bytes

_LOW_SPACE_BYTES = 100 * MIB
_NODE_LOCAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run")
# srun has had --overlap, which the loggers of other nodes need, since this release.
_OVERLAP_RELEASE = (20, 11)


@dataclass(frozen=True)
class Check:
    id: str
    # A note is about something optional; a problem keeps jobs from being submitted or recorded.
    status: Literal["ok", "note", "problem"]
    message: str
    fix: str | None = None


def examine(results: Path, python: str) -> Iterator[Check]:
    slurm = list(_slurm())
    on_cluster = slurm[0].status == "ok"
    yield from _installation(on_cluster)
    yield from slurm
    yield from _results(results.absolute(), on_cluster)
    yield from _python(python)
    yield _sampling()
    yield _native_sampling()
    for profiler in PROFILERS.values():
        if name := profiler.program:
            yield from _optional(
                name, preflight.program_problems(profiler), f"{name} is installed."
            )


def _installation(on_cluster: bool) -> Iterator[Check]:
    command = hpcprof_command()
    done = subprocess.run([*command, "supervise", "--check"], capture_output=True, text=True)
    if done.returncode:
        said = (done.stderr.strip().splitlines() or ["no message"])[-1]
        message = f"The supervisor cannot start ({said}), so jobs would run unprofiled."
        yield Check("hpcprof", "problem", message, "Install hpcprof again, in a fresh venv.")
    elif on_cluster and _is_node_local(Path(command[0])):
        message = f"hpcprof runs on {command[0]}, which other nodes may not have."
        yield Check("hpcprof", "note", message, "Install it under your home or project folder.")
    else:
        yield Check("hpcprof", "ok", f"hpcprof {__version__} starts, on {command[0]}.")
    if _is_compiled(shutil.which("hpcprof")):
        message = f"{shutil.which('hpcprof')} is another program, probably HPCToolkit's."
        yield Check("name", "note", message, f"Run this one as `{command[0]} -m hpcprof`.")


def _slurm() -> Iterator[Check]:
    if not shutil.which("sbatch"):
        fix = "`hpcprof run` works without it. To submit, use a login node or `module load slurm`."
        yield Check("slurm", "problem", "Slurm is not here: sbatch is not on PATH.", fix)
        return
    try:
        version = client.call("sbatch", "--version", timeout=10).stdout
        partitions = client.call("sinfo", "--noheader", "--format=%P", timeout=10).stdout.split()
    except HpcprofError as error:
        message = f"Slurm does not answer: {str(error).splitlines()[-1]}"
        fix = "Try `sinfo`, and ask the cluster's staff. `hpcprof run` works without Slurm."
        yield Check("slurm", "problem", message, fix)
        return
    yield Check("slurm", "ok", f"{version} answers; its partitions are {', '.join(partitions)}.")
    if () < client.release() < _OVERLAP_RELEASE:
        message = "This Slurm has no srun --overlap, so only a job's first node is recorded."
        yield Check("several-nodes", "note", message, "Profile on one node.")
    try:
        client.call("sacct", "--noheader", "--allocations", "--starttime=now", timeout=10)
    except HpcprofError:
        message = "sacct does not answer here. Profiling does not need it."
        yield Check("accounting", "note", message, "Give `hpcprof audit` run folders or a dump.")
    else:
        yield Check("accounting", "ok", "sacct answers, so `hpcprof audit` can read it.")


def _results(folder: Path, on_cluster: bool) -> Iterator[Check]:
    existing = preflight.nearest_existing(folder)
    try:
        # Only a real write shows a full quota.
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    except OSError as error:
        message = f"The results folder {folder} cannot be written: {error.strerror}."
        yield Check("results", "problem", message, "Give --results a folder of your own.")
        return
    free = psutil.disk_usage(str(existing)).free
    message = f"The results folder {folder} is writable, with {format_bytes(free)} free"
    if free < _LOW_SPACE_BYTES:
        yield Check("results", "note", f"{message}.", "Free some space, or use --results.")
    elif on_cluster and _is_node_local(existing):
        fix = "Give --results a folder under your home, project or scratch space."
        yield Check("results", "note", f"{message}, but each node may have its own.", fix)
    else:
        yield Check("results", "ok", f"{message}.")


def _python(python: str) -> Iterator[Check]:
    found = inspect_python(python, "line_profiler")
    if found is None:
        message = f"{python} does not run as a Python."
        yield Check("python", "problem", message, "Check the path, or load its module first.")
        return
    described = f"{python} is Python {'.'.join(map(str, found.version))}"
    if found.version < preflight.OLDEST_PYTHON:
        message = f"{described}, so only its CPU and memory can be recorded."
        yield Check("python", "problem", message, "Use Python 3.8 or later to see its lines.")
        return
    if found.version[:2] > (3, NEWEST):
        message = f"{described}, whose stacks this hpcprof cannot read."
        yield Check("python", "problem", message, f"Upgrade hpcprof, or use Python 3.{NEWEST}.")
        return
    yield Check("python", "ok", f"{described}, whose lines can be sampled.")
    for module in dict.fromkeys(each.package for each in PROFILERS.values() if each.package):
        yield from _optional(module, preflight.python_problems(python, module), f"It has {module}.")


def _sampling() -> Check:
    access = find_access()
    if access is Access.OWN:
        return Check("sampling", "ok", "Python is sampled from outside, with nothing added to it.")
    if access is Access.DESCENDANTS:
        message = "Python is sampled from outside. Under Yama, srun's tasks name hpcprof as reader."
        return Check("sampling", "ok", message)
    return Check(
        "sampling",
        "note",
        "This kernel lets no process read another (ptrace), so Python is sampled by a thread "
        "inside it, and short lines may be misplaced.",
        "Check a compute node with `srun hpcprof doctor`. For exact lines use --profiler kernprof, "
        "or ask the staff for kernel.yama.ptrace_scope=1.",
    )


def _native_sampling() -> Check:
    if not (refusal := find_refusal(len(usable_cpus()))):
        return Check("native", "ok", "Compiled code is sampled, so spinning is told from work.")
    message = (
        f"Compiled code cannot be sampled, because {refusal.reason}. "
        "Waiting in MPI, OpenMP or BLAS may look busy."
    )
    fix = f"{refusal.fix} Check a compute node with `srun hpcprof doctor`."
    return Check("native", "note", message, refusal.fix and fix)


def _optional(name: str, problems: list[Problem], fine: str) -> list[Check]:
    notes = [Check(name, "note", problem.message, problem.fix) for problem in problems]
    return notes or [Check(name, "ok", fine)]


def _is_node_local(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _NODE_LOCAL_FOLDERS)


def _is_compiled(program: str | None) -> bool:
    if not program or not os.access(program, os.R_OK):
        return False
    with open(program, "rb") as file:
        return file.read(4) == b"\x7fELF"
