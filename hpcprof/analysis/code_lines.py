"""The table of lines: the sampler's seconds and cores, joined to the tracer's hits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hpcprof.analysis.code_cores import Cores, Tally, cores_by_key, idle_on_other_nodes
from hpcprof.analysis.code_model import Line
from hpcprof.collect.model import Run
from hpcprof.collect.profile_model import SampledStack, Usage
from hpcprof.groups import grouped
from hpcprof.units import MIB

Place = tuple[str, int]  # file and line
_LEAST_UNSAMPLED_BYTES = 8 * MIB


class _Sampled(NamedTuple):
    function: str
    seconds: float
    samples: int | None
    running_seconds: float | None
    shell: bool


def build_lines(run: Run, idle_core_seconds: float | None) -> list[Line]:
    """Hottest first. Their idle time comes to no more than ``idle_core_seconds``, the job's."""
    lines = sorted(_traced_lines(run), key=lambda line: -line.seconds)
    # A line can belong to two functions, as a class's first does. The samples go to the slower.
    index = {(line.file, line.line): at for at, line in reversed(list(enumerate(lines)))}
    for place, sampled in _sampled(run).items():
        if place not in index:
            index[place] = len(lines)
            lines.append(
                Line(
                    *place, sampled.function, None, None, sampled.seconds, None, shell=sampled.shell
                )
            )
        line, running = lines[index[place]], sampled.running_seconds
        # The samples also hold the tracer's own time, so they serve only where it missed some.
        lacks_time = line.hits is not None and _is_partly_traced(run, place)
        lines[index[place]] = replace(
            line,
            seconds=max(line.seconds, sampled.seconds) if lacks_time else line.seconds,
            samples=sampled.samples,
            running_share=min(1.0, running / sampled.seconds)
            if running is not None and sampled.seconds
            else None,
        )
    inclusive = _cores(run, _places, lambda stack: (stack.leading, stack.waiting))
    own = _cores(run, _innermost_place, lambda stack: (stack.leading,))
    idle = _share_idle(own, idle_on_other_nodes(run), idle_core_seconds)
    for place, cores in inclusive.items():
        lines[index[place]] = replace(
            lines[index[place]],
            wall_seconds=cores.wall_seconds,
            cores_busy=cores.cores_busy,
            own_wall_seconds=own[place].wall_seconds if place in own else 0.0,
            own_cores_busy=own[place].cores_busy if place in own else None,
            idle_core_seconds=None if idle is None else idle.get(place, 0.0),
        )
    lines = _with_memory(run, lines, index)
    lines.sort(key=lambda line: (-line.seconds, line.file, line.line))
    return list(_with_source(lines, run.sources))


def _with_memory(run: Run, lines: list[Line], index: Mapping[Place, int]) -> list[Line]:
    """A line may take much memory too quickly for any sample of its time."""
    files = [node.memory for node in run.nodes if node.memory]
    if not files:
        return lines
    rows = grouped((row for file in files for row in file.lines), lambda row: (row.file, row.line))
    sizes = {place: sum(row.most_bytes for row in same) for place, same in rows.items()}
    unsampled = [
        Line(*place, first.function, None, None, 0.0, None, samples=0, shell=first.shell)
        for place, (first, *_) in rows.items()
        if place not in index and sizes[place] >= _LEAST_UNSAMPLED_BYTES
    ]
    return [
        replace(line, memory_growth_bytes=sizes.pop((line.file, line.line), 0))
        for line in (*lines, *unsampled)
    ]


def _places(stack: SampledStack) -> set[Place]:
    return {(frame.file, frame.line) for frame in stack.frames if frame.own}


def _innermost_place(stack: SampledStack) -> tuple[Place]:
    return ((stack.innermost.file, stack.innermost.line),)


def _traced_lines(run: Run) -> Iterator[Line]:
    for function in run.profile.traced:
        total = sum(row.seconds for row in function.lines)
        for line, hits, seconds in function.lines:
            share = seconds / total if total else None
            yield Line(
                function.file,
                line,
                function.name,
                None,
                hits,
                seconds,
                share,
                traced_seconds=seconds,
            )


def _is_partly_traced(run: Run, place: Place) -> bool:
    unfinished = (node.unfinished_lines for node in run.profile.nodes)
    return any(lines is None or place in lines for lines in unfinished)


def _sampled(run: Run) -> dict[Place, _Sampled]:
    """Over all threads, with callees included."""
    totals: dict[Place, _Sampled] = {}
    for node in run.profile.nodes:
        for stack in node.stacks:
            frames = {(f.file, f.line): f.function for f in reversed(stack.frames) if f.own}
            for place, function in frames.items():
                function, seconds, samples, running, _ = totals.get(
                    place, (function, 0.0, 0, 0.0, False)
                )
                totals[place] = _Sampled(
                    function,
                    seconds + stack.sampled.seconds,
                    None if samples is None or stack.samples is None else samples + stack.samples,
                    None
                    if running is None or stack.running_seconds is None
                    else running + stack.running_seconds,
                    stack.is_shell,
                )
    return totals


def _cores(
    run: Run,
    places_of: Callable[[SampledStack], Iterable[Place]],
    usages_of: Callable[[SampledStack], Iterable[Usage]],
) -> dict[Place, Cores]:
    found: dict[Place, Cores] = {}
    for shell in (False, True):
        by_node = {}
        for node in run.profile.nodes:
            tally: Tally[Place] = Tally()
            for stack in node.stacks:
                for usage in usages_of(stack) if stack.is_shell == shell else ():
                    for place in places_of(stack) if usage.seconds else ():
                        tally.add(place, usage)
            by_node[node.node] = tally.totals()
        found |= cores_by_key(run, by_node, places_of, on_every_node=not shell)
    return found


def _share_idle(
    own: Mapping[Place, Cores], elsewhere: Mapping[Place, float], total: float | None
) -> dict[Place, float] | None:
    """Rounding can put a busy line a little over its allocation, and the sum over the job's."""
    if total is None:
        return None
    idle = {
        place: max(0.0, cores.idle_core_seconds) + elsewhere.get(place, 0.0)
        for place, cores in own.items()
    }
    charged = sum(idle.values())
    scale = total / charged if charged > total else 1.0
    return {place: seconds * scale for place, seconds in idle.items()}


def _with_source(lines: Iterable[Line], sources: Mapping[str, str]) -> Iterator[Line]:
    # Not splitlines(), which also breaks at a form feed, where Python does not.
    texts: dict[str, list[str]] = {}
    for line in lines:
        if line.file in sources and line.file not in texts:
            texts[line.file] = sources[line.file].replace("\r\n", "\n").split("\n")
        text = texts.get(line.file, [])
        yield replace(line, source=text[line.line - 1]) if 0 < line.line <= len(text) else line
