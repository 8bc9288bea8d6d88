"""Every name in a run folder. docs/run-folder.md describes the files."""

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
PROF = "functions.prof"
PYINSTRUMENT_PAGE = "pyinstrument.html"
FLAME_GRAPH = "flamegraph.svg"

# The columns of CPU_LOG that keep their highest value when readings are merged into one row.
PEAK_COLUMNS = (
    "cores_max",
    "memory_bytes",
    "processes",
    "threads",
    "unread_processes",
    "gpu_memory_bytes",
)


def run_name(job_id: str, attempt: int = 1, repeat: int = 1) -> str:
    """A run folder's name. An array task's ``job_id`` is ``<array>_<task>``."""
    name = job_id if attempt == 1 else f"{job_id}.attempt{attempt}"
    return name if repeat == 1 else f"{name}.run{repeat}"


def node_folder(run: str, node: str) -> str:
    return os.path.join(run, NODES, node)
