"""What changed between two runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hpcprof.analysis.line_matching import LineStatus, Match, match_lines
from hpcprof.analysis.model import Finding, Summary
from hpcprof.analysis.usage import elapsed_seconds
from hpcprof.text import listed
from hpcprof.units import format_duration

# Two runs of one job differ by about this much.
_NOISE = 0.05


@dataclass(frozen=True)
class ComparedRun:
    label: str  # its job id, or its file's name
    name: str | None
    state: str | None
    cpus: int | None
    verdict: str


@dataclass(frozen=True)
class Change:
    before: float | None
    after: float | None
    difference: float | None  # after minus before
    ratio: float | None  # after over before
    better: bool | None  # None when unknown, or too small to tell from noise


@dataclass(frozen=True)
class LineChange:
    file: str
    function: str
    source: str | None  # as it is now, or as it was if removed
    before_source: str | None
    before_line: int | None
    after_line: int | None
    status: LineStatus
    seconds: Change
    hits: Change
    cores_busy: Change
    idle_core_seconds: Change
    memory_growth_bytes: Change = Change(None, None, None, None, None)


@dataclass(frozen=True)
class RegionChange:
    name: str
    seconds: Change
    efficiency: Change


@dataclass(frozen=True)
class Comparison:
    verdict: str
    before: ComparedRun
    after: ComparedRun
    elapsed_seconds: Change
    cpu_efficiency: Change
    cpu_seconds: Change
    core_hours: Change
    idle_core_seconds: Change
    peak_memory_bytes: Change
    lines: tuple[LineChange, ...]  # the largest change in seconds first
    # Warnings of the first run only, of the second only, and of both.
    resolved_findings: tuple[Finding, ...]
    new_findings: tuple[Finding, ...]
    remaining_findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    regions: tuple[RegionChange, ...] = ()


def compare(before: Summary, after: Summary) -> Comparison:
    # A run that was cut short looks fast and cheap.
    judged = not any(map(_cut_short, (before, after)))
    change = partial(_change, judged=judged)
    old, new = _warnings(before), _warnings(after)
    diagnosed = bool(before.timeline and after.timeline)
    finished = diagnosed and not _cut_short(after)
    resolved = tuple(old[name] for name in old if name not in new and finished)
    arisen = tuple(new[name] for name in new if name not in old and diagnosed)
    elapsed = change(elapsed_seconds(before.run), elapsed_seconds(after.run))
    core_hours = change(before.cpu.core_hours, after.cpu.core_hours)
    lines = _line_changes(before, after, judged)
    said = [_outcome(before, after, elapsed, core_hours) if judged else _unfinished(before, after)]
    if elapsed.ratio is None and lines:
        said = [_largest_change(lines[0])]
    said += _contention(before, after)
    if resolved:
        said.append(f"Fixed: {listed([finding.id for finding in resolved])}.")
    if arisen:
        said.append(f"New: {listed([finding.id for finding in arisen])}.")
    return Comparison(
        verdict=" ".join(said),
        before=_compared(before, "before"),
        after=_compared(after, "after"),
        elapsed_seconds=elapsed,
        cpu_efficiency=change(before.cpu.efficiency, after.cpu.efficiency, more_is_better=True),
        cpu_seconds=change(before.cpu.seconds, after.cpu.seconds),
        core_hours=core_hours,
        idle_core_seconds=change(before.cpu.idle_core_seconds, after.cpu.idle_core_seconds),
        peak_memory_bytes=change(before.memory.peak_bytes, after.memory.peak_bytes),
        lines=lines,
        resolved_findings=resolved,
        new_findings=arisen,
        remaining_findings=tuple(new[name] for name in new if name in old),
        notes=tuple(_notes(before, after)),
        regions=tuple(_region_changes(before, after, judged)),
    )


def _change(
    old: float | None, new: float | None, judged: bool, more_is_better: bool = False
) -> Change:
    if old is None or new is None:
        return Change(old, new, None, None, None)
    clear = judged and abs(new - old) > _NOISE * max(old, new)
    better = (new > old) == more_is_better if clear else None
    return Change(old, new, new - old, new / old if old else None, better)


def _warnings(summary: Summary) -> dict[str, Finding]:
    return {finding.id: finding for finding in summary.findings if finding.severity != "info"}


def _compared(summary: Summary, otherwise: str) -> ComparedRun:
    run = summary.run
    label = run.job.id or (run.path.name if run.path else otherwise)
    return ComparedRun(label, run.job.name, run.job.state, summary.cpu.allocated, summary.verdict)


def _line_changes(before: Summary, after: Summary, judged: bool) -> tuple[LineChange, ...]:
    if not before.code.lines or not after.code.lines:
        return ()
    matches = match_lines(
        before.code.lines, before.run.sources, after.code.lines, after.run.sources
    )
    # A line that a profile lacks took no memory, if that run's memory was followed at all.
    if_absent = [0 if any(n.memory for n in each.run.nodes) else None for each in (before, after)]
    changes = (_line_change(match, judged, if_absent) for match in matches)
    return tuple(sorted(changes, key=lambda line: -abs(line.seconds.difference or 0.0)))


def _line_change(match: Match, judged: bool, if_absent: Sequence[int | None]) -> LineChange:
    old, new = match.before, match.after
    shown = new or old
    assert shown is not None

    def change(name: str, more_is_better: bool = False) -> Change:
        return _change(getattr(old, name, None), getattr(new, name, None), judged, more_is_better)

    return LineChange(
        file=shown.file,
        function=shown.function,
        source=shown.source,
        before_source=old.source if old else None,
        before_line=match.before_number,
        after_line=match.after_number,
        status=match.status,
        # A line that a profile lacks took no time that could be seen.
        seconds=_change(old.seconds if old else 0.0, new.seconds if new else 0.0, judged),
        hits=change("hits"),
        cores_busy=change("cores_busy", more_is_better=True),
        idle_core_seconds=change("idle_core_seconds"),
        memory_growth_bytes=_change(
            old.memory_growth_bytes if old else if_absent[0],
            new.memory_growth_bytes if new else if_absent[1],
            judged,
        ),
    )


def _region_changes(before: Summary, after: Summary, judged: bool) -> Iterator[RegionChange]:
    old, new = ({region.name: region for region in run.code.regions} for run in (before, after))
    for name in old | new:
        pair = old.get(name), new.get(name)
        was, now = (region.seconds if region else None for region in pair)
        seconds = _change(was, now, judged)
        was, now = (region.efficiency if region else None for region in pair)
        yield RegionChange(name, seconds, _change(was, now, judged, more_is_better=True))


def _outcome(before: Summary, after: Summary, elapsed: Change, core_hours: Change) -> str:
    if not elapsed.ratio:
        return "These records have no times that can be compared."
    times = f"{format_duration(elapsed.before)} to {format_duration(elapsed.after)}"
    speed = {
        True: f"is {1 / elapsed.ratio:.2f}x as fast",
        False: f"takes {elapsed.ratio:.2f}x as long",
        None: "takes about as long",
    }[elapsed.better]
    if not core_hours.ratio:
        return f"The second run {speed} ({times})."
    cost = {
        True: f"{1 - core_hours.ratio:.0%} fewer core-hours",
        False: f"{core_hours.ratio - 1:.0%} more core-hours",
        None: "about the same core-hours",
    }[core_hours.better]
    cpus = before.cpu.allocated, after.cpu.allocated
    sizes = f", going from {cpus[0]} to {cpus[1]} CPUs" if cpus[0] != cpus[1] else ""
    return f"The second run {speed} ({times}) and costs {cost}{sizes}."


def _cut_short(summary: Summary) -> str | None:
    job = summary.run.job
    if job.window:
        return "only a window"
    return None if job.state == "COMPLETED" else job.state


def _unfinished(before: Summary, after: Summary) -> str:
    states = [
        f"the {which} run is {how}"
        for which, summary in (("first", before), ("second", after))
        if (how := _cut_short(summary))
    ]
    return f"Their times cannot be compared as like with like: {' and '.join(states)}."


def _contention(before: Summary, after: Summary) -> list[str]:
    contended = [
        which
        for which, summary in (("the first run", before), ("the second run", after))
        if any(finding.id == "contention" for finding in summary.findings)
    ]
    if not contended:
        return []
    whom = "both runs" if len(contended) == 2 else contended[0]
    return [f"But other processes took CPU time from {whom}, so this may not be the code's doing."]


def _largest_change(line: LineChange) -> str:
    number = line.after_line or line.before_line
    return (
        f"The largest change is in {line.function}, at line {number}: "
        f"{format_duration(line.seconds.before)} to {format_duration(line.seconds.after)}."
    )


def _notes(before: Summary, after: Summary) -> Iterator[str]:
    if bool(before.accounting) != bool(after.accounting):
        yield (
            f"The {'first' if before.accounting else 'second'} run was not recorded. Its figures "
            "are Slurm's, which counts whole seconds and measures memory in its own way."
        )
    elif bool(before.code.lines) != bool(after.code.lines):
        yield f"The {'second' if before.code.lines else 'first'} run has no line data to compare."
    elif before.code.traced != after.code.traced:
        yield (
            f"Only the {'first' if before.code.traced else 'second'} run was traced, which slows "
            "Python code. Record both with the same --profiler for a fair comparison."
        )
    lengths = [elapsed_seconds(summary.run) for summary in (before, after)]
    if all(length and length < 10 for length in lengths):
        yield "Both runs were short, so a small difference may be noise."
