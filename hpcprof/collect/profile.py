"""Reads each node's profile.json and lines.lprof. A damaged one costs only its own figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from hpcprof.collect.files import Fields, as_number, read_bytes, read_json
from hpcprof.collect.functions import read_functions
from hpcprof.collect.lprof import merge_traced, parse_lprof
from hpcprof.collect.profile_model import (
    NodeProfile,
    Profile,
    SampledFrame,
    SampledProcess,
    SampledRegion,
    SampledStack,
    SampledWindow,
    TracedFunction,
    Usage,
)
from hpcprof.errors import HpcprofError
from hpcprof.record import layout

T = TypeVar("T")


def read_profile(run_folder: Path, node_names: Sequence[str]) -> Profile:
    nodes: list[NodeProfile] = []
    traced: list[TracedFunction] = []
    notes: list[str] = []
    for name in node_names:
        try:
            if (data := read_json(run_folder, layout.NODES, name, layout.PROFILE)) is not None:
                nodes.append(_node(name, Fields(data)))
                notes += Fields(data).texts("notes")
        except HpcprofError as error:
            notes.append(f"The sampled lines of node {name} are left out: {error}")
        try:
            parts = (layout.NODES, name, layout.LPROF)
            if (content := read_bytes(run_folder, *parts)) is not None:
                traced += parse_lprof(content, run_folder.joinpath(*parts))
        except HpcprofError as error:
            notes.append(f"The hit counts of node {name} are left out: {error}")
    counted = read_functions(run_folder, node_names, notes)
    return Profile(tuple(nodes), merge_traced(traced), counted, notes=tuple(dict.fromkeys(notes)))


def _node(name: str, data: Fields) -> NodeProfile:
    frames = [_frame(Fields(item)) for item in data.items("frames")]
    stacks = [_stack(Fields(item), frames) for item in data.items("stacks")]
    windows = (
        SampledWindow(start, end, tuple(_shares(window.items("stacks"), stacks)))
        for window in data.children("windows")
        if (start := window.number("start_seconds")) is not None
        and (end := window.number("end_seconds") or 0) > start
    )
    processes = (
        SampledProcess(pid, process.integer("rank"), tuple(_shares(process.items("lines"), frames)))
        for process in data.children("processes")
        if (pid := process.integer("pid")) is not None
    )
    regions = (
        SampledRegion(
            label, region.integer("count") or 0, _usage(region, "wall_seconds", "node_cpu_seconds")
        )
        for region in data.children("regions")
        if (label := region.text("name")) is not None
    )
    return NodeProfile(
        node=name,
        stacks=tuple(filter(None, stacks)),
        windows=tuple(windows),
        processes=tuple(processes),
        regions=tuple(regions),
        tracing_seconds=data.number("tracing_seconds") or 0.0,
        unfinished_lines=_unfinished_lines(data),
    )


def _unfinished_lines(data: Fields) -> frozenset[tuple[str, int]] | None:
    if data.flag("tracing_stopped") is not False:
        return None
    rows = (row for row in data.items("unfinished_lines") if isinstance(row, list))
    return frozenset((row[0], row[1]) for row in rows if list(map(type, row)) == [str, int])


def _frame(data: Fields) -> SampledFrame | None:
    file, line, function = data.text("file"), data.integer("line"), data.text("function")
    if file is None or line is None or function is None:
        return None
    first_line = data.integer("first_line") or line
    return SampledFrame(file, line, function, first_line, data.flag("own") is not False)


def _stack(data: Fields, frames: Sequence[SampledFrame | None]) -> SampledStack | None:
    path = tuple(filter(None, (_at(frames, index) for index in data.items("frames"))))
    innermost = next((frame for frame in reversed(path) if frame.own), None)
    if innermost is None:
        return None
    return SampledStack(
        frames=path,
        innermost=innermost,
        sampled=_usage(data, "seconds", "cpu_seconds"),
        leading=_usage(data, "wall_seconds", "node_cpu_seconds"),
        waiting=_usage(data, "waiting_seconds", "waiting_cpu_seconds"),
        samples=data.integer("samples"),
        running_seconds=data.number("running_seconds"),
    )


def _usage(data: Fields, seconds: str, cpu_seconds: str) -> Usage:
    return Usage(data.number(seconds) or 0.0, data.number(cpu_seconds) or 0.0)


def _shares(rows: list[object], table: Sequence[T | None]) -> Iterator[tuple[T, Usage]]:
    for row in rows:
        if isinstance(row, list) and len(row) >= 3:
            item, seconds, cpu = _at(table, row[0]), as_number(row[1]), as_number(row[2])
            if item is not None and seconds is not None and cpu is not None:
                yield item, Usage(seconds, cpu)


def _at(table: Sequence[T], index: object) -> T | None:
    return table[index] if isinstance(index, int) and 0 <= index < len(table) else None
