"""Reads each node's profile.json and lines.lprof. A damaged one costs only its own figures."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from hpcprof.collect.files import read_bytes, read_json
from hpcprof.collect.functions import read_functions
from hpcprof.collect.lprof import merge_traced, parse_lprof
from hpcprof.collect.profile_model import (
    LibraryStack,
    NodeProfile,
    Profile,
    SampledProcess,
    SampledRegion,
    SampledStack,
    SampledWindow,
    TracedFunction,
    Usage,
)
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.profile_files import Frame, LibraryStackRow, ProfileFile, StackRow, TimeOn

T = TypeVar("T")


def read_profile(run_folder: Path, node_names: Sequence[str]) -> Profile:
    nodes: list[NodeProfile] = []
    traced: list[TracedFunction] = []
    notes: list[str] = []
    for name in node_names:
        try:
            if data := read_json(ProfileFile, run_folder, *layout.node_file(name, layout.PROFILE)):
                nodes.append(_node(name, data))
                notes += data.notes
        except HpcprofError as error:
            notes.append(f"The sampled lines of node {name} are left out: {error}")
        try:
            parts = layout.node_file(name, layout.LPROF)
            if (content := read_bytes(run_folder, *parts)) is not None:
                traced += parse_lprof(content, run_folder.joinpath(*parts))
        except HpcprofError as error:
            notes.append(f"The hit counts of node {name} are left out: {error}")
    counted = read_functions(run_folder, node_names, notes)
    return Profile(tuple(nodes), merge_traced(traced), counted, notes=tuple(dict.fromkeys(notes)))


def _node(name: str, data: ProfileFile) -> NodeProfile:
    frames = [f and f._replace(first_line=f.first_line or f.line) for f in data.frames]
    stacks = [_stack(row, frames) if row else None for row in data.stacks]
    return NodeProfile(
        node=name,
        stacks=tuple(filter(None, stacks)),
        windows=tuple(
            SampledWindow(row.start_seconds, row.end_seconds, _times(row.stacks, stacks))
            for row in data.windows
            if row.end_seconds > row.start_seconds
        ),
        processes=tuple(
            SampledProcess(row.pid, row.rank, _times(row.lines, frames)) for row in data.processes
        ),
        regions=tuple(
            SampledRegion(row.name, row.count, Usage(row.wall_seconds, row.node_cpu_seconds))
            for row in data.regions
        ),
        library_stacks=tuple(_library_stack(row, frames) for row in data.library_stacks),
        tracing_seconds=data.tracing_seconds,
        unfinished_lines=frozenset(data.unfinished_lines)
        if data.tracing_stopped is False
        else None,
    )


def _stack(row: StackRow, frames: Sequence[Frame | None]) -> SampledStack | None:
    path = tuple(filter(None, (_at(frames, position) for position in row.frames)))
    innermost = next((frame for frame in reversed(path) if frame.own), None)
    if innermost is None:
        return None
    return SampledStack(
        frames=path,
        innermost=innermost,
        sampled=Usage(row.seconds, row.cpu_seconds),
        leading=Usage(row.wall_seconds, row.node_cpu_seconds),
        waiting=Usage(row.waiting_seconds, row.waiting_cpu_seconds),
        samples=row.samples,
        running_seconds=row.running_seconds,
    )


def _library_stack(row: LibraryStackRow, frames: Sequence[Frame | None]) -> LibraryStack:
    path = tuple(filter(None, (_at(frames, position) for position in row.frames)))
    caller = path[0] if path and path[0].own else None
    return LibraryStack(row.role, caller, path[bool(caller) :], Usage(row.seconds, row.cpu_seconds))


def _times(rows: Sequence[TimeOn], table: Sequence[T | None]) -> tuple[tuple[T, Usage], ...]:
    return tuple(
        (item, Usage(row.seconds, row.cpu_seconds))
        for row in rows
        if (item := _at(table, row.position)) is not None
    )


def _at(table: Sequence[T], position: int) -> T | None:
    return table[position] if position < len(table) else None
