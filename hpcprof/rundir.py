"""Every name in a run folder. docs/run-folder.md describes the files."""

from __future__ import annotations

import os

FORMAT_VERSION = 1

MANIFEST = "manifest.json"
END = "end.json"
SOURCES = "sources.zip"
NODES = "nodes"

# Inside nodes/<name>/.
CPU_LOG = "cpu.csv"
NODE_STATE = "state.json"
PROFILE = "profile.json"
LPROF = "lines.lprof"


def run_name(job_id: str, attempt: int = 1) -> str:
    """A run folder's name. An array task's ``job_id`` is ``<array>_<task>``."""
    return job_id if attempt == 1 else f"{job_id}.attempt{attempt}"


def node_folder(run: str, node: str) -> str:
    return os.path.join(run, NODES, node)


def replace_file(path: str, content: bytes) -> None:
    """Write so that a reader, or a kill, meets the old file or the new one, never half."""
    partial = path + ".tmp"
    try:
        with open(partial, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    except OSError:
        if os.path.lexists(partial):
            os.unlink(partial)
        raise
