"""Reads one node's folder."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from hpcprof.collect.cpulog import read_samples
from hpcprof.collect.files import read_bytes, read_json
from hpcprof.collect.model import Affinity, Cgroup, Gpu, Node, Process
from hpcprof.cpulist import parse_cpu_list
from hpcprof.errors import HpcprofError
from hpcprof.masking import masked_text
from hpcprof.record import layout
from hpcprof.record.command_files import CommandsFile
from hpcprof.record.job_files import NodeRow
from hpcprof.record.memory_files import MemoryFile
from hpcprof.record.native_files import NativeFile
from hpcprof.record.node_files import BUDGETED, THREAD_STATES, NodeState, ProcessRow
from hpcprof.record.wait_files import WaitsFile
from hpcprof.text import plural

_File = TypeVar("_File", CommandsFile, WaitsFile, NativeFile, MemoryFile)


def read_node(folder: Path, listed: NodeRow, notes: list[str]) -> tuple[Node, NodeState]:
    """``listed`` is from the manifest. What cannot be read is left out, and told in ``notes``."""
    name, state, log = listed.name, NodeState(), b""
    try:
        state = read_json(NodeState, folder, *layout.node_file(name, layout.NODE_STATE))
    except HpcprofError as error:
        notes.append(f"Node {name}'s processes are unknown: {error}")
    try:
        log = read_bytes(folder, *layout.node_file(name, layout.CPU_LOG)) or b""
    except HpcprofError as error:
        notes.append(f"Node {name}'s CPU log was left out: {error}")
    samples, cpu_ids, damaged = read_samples(log, state.latest)
    if damaged:
        notes.append(f"Skipped {plural(damaged, 'damaged row')} in node {name}'s CPU log.")
    notes += state.notes

    def optional(kind: type[_File], file: str) -> _File | None:
        try:
            content = read_json(kind, folder, *layout.node_file(name, file))
        except HpcprofError as error:
            notes.append(f"Part of node {name}'s record was left out: {error}")
            return None
        notes.extend(content.notes)
        return content or None

    node = Node(
        name=name,
        allocated_cpus=listed.allocated_cpus,
        samples=samples,
        complete=state.complete,
        cpu_ids=cpu_ids,
        machine_cpus=state.machine_cpus,
        smt_siblings=state.smt_siblings,
        peak_memory_bytes=state.peak_memory_bytes,
        oom_kills=state.oom_kills,
        processes=tuple(_process(name, row) for row in state.processes),
        omitted_processes=state.omitted_processes,
        gpus=tuple(Gpu(**vars(row)) for row in state.gpus),
        cgroup=_cgroup(state),
        offered_cpus=min(listed.offered_cpus or listed.allocated_cpus, listed.allocated_cpus),
        memory_bytes=listed.memory_bytes,
        agent_memory_bytes=state.agent_memory_bytes,
        commands=optional(CommandsFile, layout.COMMANDS),
        waits=optional(WaitsFile, layout.WAITS),
        native=optional(NativeFile, layout.NATIVE),
        memory=optional(MemoryFile, layout.MEMORY),
    )
    return node, state


def _process(node: str, row: ProcessRow) -> Process:
    unread = row.unread and (row.inspected_cpu_seconds or 0.0) < row.cpu_seconds / 2
    cells: dict[str, Any] = vars(row) | {"unread": unread}
    cells.update(command=masked_text(row.command), affinity=tuple(_affinity(row)))
    if unread:
        for key in BUDGETED + (THREAD_STATES if row.max_threads > 1 else ()):
            cells.pop(key, None)
    return Process(node, **cells)


def _affinity(row: ProcessRow) -> Iterator[Affinity]:
    for change in row.affinity:
        with contextlib.suppress(ValueError):
            yield Affinity(change.since_seconds, parse_cpu_list(change.cpu_list))


def _cgroup(state: NodeState) -> Cgroup | None:
    if not state.cgroup:
        return None
    # Older records know only the logger's part of the helpers' time.
    helpers = state.cgroup.helper_cpu_seconds or state.logger_cpu_seconds
    return replace(Cgroup(**vars(state.cgroup)), helper_cpu_seconds=helpers)
