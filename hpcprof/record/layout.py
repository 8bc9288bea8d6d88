"""Every path in a run folder. A function profiler's own file is named in ``profilers``."""

from __future__ import annotations

import os

FORMAT_VERSION = 1

MANIFEST = "manifest.json"
END = "end.json"
SOURCES = "sources.zip"
SOURCE_INDEX = "index.json"  # inside SOURCES
NODES = "nodes"
# Marks the folder of a scaling study, which holds run folders.
STUDY = "study.json"

# Inside nodes/<name>/.
CPU_LOG = "cpu.csv"
NODE_STATE = "state.json"
PROFILE = "profile.json"
LPROF = "lines.lprof"
FUNCTIONS = "functions.json"
COMMANDS = "commands.json"
WAITS = "waits.json"
NATIVE = "native.json"
MEMORY = "memory.json"
# Matches what run_name() gives for a Slurm job.
RUN_NAME = (
    r"(?P<id>(?P<job>\d+)(?:_(?P<task>\d+))?)(?:\.attempt(?P<attempt>\d+))?(?:\.run(?P<run>\d+))?"
)
# Between the job's id and a number, in the name of what `hpcprof attach` recorded.
WINDOW = ".window"


def run_name(job_id: str, attempt: int = 1, repeat: int = 1) -> str:
    """A run folder's name. An array task's ``job_id`` is ``<array>_<task>``."""
    name = job_id if attempt == 1 else f"{job_id}.attempt{attempt}"
    return name if repeat == 1 else f"{name}.run{repeat}"


def window_name(job_id: str, repeat: int) -> str:
    return f"{job_id}{WINDOW}{repeat}"


def trial_name(cpus: int, repeat: int, tasks: int | None, nodes: int | None) -> str:
    """The name of the results folder of one run in a scaling study."""
    parts = {"nodes": nodes, "tasks": tasks, "cpus": cpus, "run": repeat}
    return "-".join(f"{name}{count}" for name, count in parts.items() if count is not None)


def node_folder(run: str, node: str) -> str:
    return os.path.join(run, NODES, node)


def node_file(node: str, name: str) -> tuple[str, ...]:
    """The path below the run folder, in parts, so that a reader can check each of them."""
    return NODES, node, name
