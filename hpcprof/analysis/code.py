"""Where in the code a job's time went."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hpcprof.analysis.code_cores import Tally, cpu_seconds_at
from hpcprof.analysis.code_lines import Place, build_lines
from hpcprof.analysis.code_model import (
    CodeSummary,
    Frame,
    Line,
    LineShare,
    ProcessLines,
    Stack,
    Window,
)
from hpcprof.analysis.functions import build_functions, function_notes, python_stacks
from hpcprof.analysis.regions import build_regions
from hpcprof.analysis.usage import watched_seconds
from hpcprof.collect.model import Node, Run
from hpcprof.collect.profile_model import Usage
from hpcprof.record.profilers import profiler_named
from hpcprof.units import format_duration

_DISTORTING_SHARE = 0.05  # of the job's elapsed time
_NOTABLE_GAP = 0.25  # of the job's CPU time
_INTERPRETER = re.compile(r"(\S*/)?python[^\s/]*( |$)")


def summarize_code(run: Run) -> CodeSummary:
    cpu_seconds, idle = _job_totals(run)
    lines = build_lines(run, idle)
    index = {(line.file, line.line): at for at, line in reversed(list(enumerate(lines)))}
    stacks = _stacks(run)
    sampled_cpu = sum(stack.cpu_seconds or 0.0 for stack in stacks)
    charged = sum(line.idle_core_seconds or 0.0 for line in lines)
    distorted = _is_distorted(run, cpu_seconds)
    coverage = min(1.0, sampled_cpu / cpu_seconds) if stacks and cpu_seconds else None
    return CodeSummary(
        lines=tuple(lines),
        functions=build_functions(run),
        stacks=stacks,
        windows=tuple(_windows(run, index)),
        processes=tuple(_processes(run, index)),
        regions=tuple(build_regions(run)),
        idle_outside_python_seconds=max(0.0, idle - charged)
        if any(node.stacks for node in run.profile.nodes) and idle is not None
        else None,
        cpu_coverage=coverage,
        traced=any(function.lines for function in run.profile.traced),
        distorted=distorted,
        notes=(
            *run.profile.notes,
            *function_notes(run),
            *_notes(run, lines, distorted),
            *_coverage_notes(run, sampled_cpu, cpu_seconds),
            *_lag_notes(run),
        ),
    )


def _job_totals(run: Run) -> tuple[float | None, float | None]:
    """CPU seconds and idle core-seconds, over the nodes that were observed."""
    logs = [(node.allocated_cpus, node.samples) for node in run.nodes if node.samples is not None]
    if not logs or run.job.elapsed_seconds is None:
        return None, None
    used = sum(float(samples.cpu_seconds[-1]) for _, samples in logs)
    capacity = sum(cpus * watched_seconds(run, samples) for cpus, samples in logs)
    return used, max(0.0, capacity - used)


def _stacks(run: Run) -> tuple[Stack, ...]:
    tally: Tally[tuple[tuple[str, int, str], ...]] = Tally()
    for stack in python_stacks(run):
        tally.add(tuple(frame[:3] for frame in stack.frames), stack.sampled)
    totals = sorted(tally.totals().items(), key=lambda item: -item[1].seconds)
    return tuple(Stack(tuple(Frame(*frame) for frame in path), *usage) for path, usage in totals)


def _shares(totals: Mapping[Place, Usage], index: Mapping[Place, int]) -> tuple[LineShare, ...]:
    shares = (LineShare(index[place], *usage) for place, usage in totals.items() if place in index)
    return tuple(sorted(shares, key=lambda share: -share.seconds))


def _windows(run: Run, index: Mapping[Place, int]) -> Iterator[Window]:
    """The nodes' windows on one grid. Their widths differ by powers of two, if at all."""
    leading = [node for node in run.profile.nodes if node.windows]
    spans = [w.end_seconds - w.start_seconds for node in leading for w in node.windows]
    width = max(spans, default=0.0)
    # By window and line, in plain lists: a large array spends much of its time here.
    sums: dict[int, dict[int, list[float]]] = defaultdict(dict)
    with_python: set[str] = set()
    # The nodes that run each line. A Python's is taken to run wherever any does.
    running: dict[int, set[str]] = {}
    for node in leading:
        for window in node.windows:
            rows = sums[math.floor(window.start_seconds / width + 1e-6)]
            for stack, (seconds, cpu) in window.stacks:
                if (line := index.get(stack.innermost[:2])) is not None:
                    row = rows.setdefault(line, [0.0, 0.0])
                    row[0] += seconds
                    row[1] += cpu
                    if line not in running:
                        running[line] = set() if stack.is_shell else with_python
                    running[line].add(node.node)
    others = {
        line: [node for node in run.nodes if node.name not in names]
        for line, names in running.items()
    }
    for at, rows in sorted(sums.items()):
        start = at * width
        end = min(start + width, run.job.elapsed_seconds or math.inf)
        if end > start:
            shares = []
            cores: dict[int, float] = {}  # of the other nodes, by the set that they are not in
            for line, (total, cpu) in rows.items():
                seconds, group = total / len(running[line]), id(running[line])
                if others[line] and group not in cores:
                    cores[group] = _cores_between(others[line], start, end)
                shares.append(LineShare(line, seconds, cpu + cores.get(group, 0.0) * seconds))
            if len(shares) > 1:
                shares.sort(key=lambda share: -share.seconds)
            yield Window(start, end, tuple(shares))


def _cores_between(nodes: Sequence[Node], start: float, end: float) -> float:
    edges = np.array([start, end])
    return float(sum(np.ptp(cpu_seconds_at(node, edges)) for node in nodes)) / (end - start)


def _processes(run: Run, index: Mapping[Place, int]) -> Iterator[ProcessLines]:
    for node in run.profile.nodes:
        for process in sorted(node.processes, key=lambda p: (p.rank is not None, p.rank, p.pid)):
            tally: Tally[Place] = Tally()
            for frame, usage in process.lines:
                tally.add((frame.file, frame.line), usage)
            yield ProcessLines(node.node, process.pid, process.rank, _shares(tally.totals(), index))


def _tracing_delay(run: Run, cpu_seconds: float | None) -> float:
    """The wall time that tracing added, had it been spread as the job's other work was."""
    added = sum(node.tracing_seconds for node in run.profile.nodes)
    cores = (cpu_seconds or 0.0) / (run.job.elapsed_seconds or math.inf)
    return added / max(1.0, cores)


def _is_distorted(run: Run, cpu_seconds: float | None) -> bool:
    elapsed = run.job.elapsed_seconds or math.inf
    return _tracing_delay(run, cpu_seconds) > _DISTORTING_SHARE * elapsed


def _notes(run: Run, lines: Sequence[Line], distorted: bool) -> Sequence[str]:
    notes = []
    if distorted:
        added = format_duration(sum(node.tracing_seconds for node in run.profile.nodes))
        notes.append(
            f"Tracing slowed the Python code, by {added} of CPU time or more, which distorts "
            "the efficiency figure. For a clean one, rerun with --profiler sample, or trace only "
            "the start with --trace-for."
        )
    idle_marks = [function.name for function in run.profile.traced if not function.lines]
    if idle_marks and len(idle_marks) == len(run.profile.traced):
        notes.append(f"No function marked with @profile was called ({', '.join(idle_marks[:3])}).")
    # A Python that could not be read has its own note.
    explained = any("no lines" in note for note in run.profile.notes)
    has_lines = any(not line.shell for line in lines) or (bool(lines) and not _ran_python(run))
    if (
        not (has_lines or explained)
        and run.profiler is not None
        and profiler_named(run.profiler).profiles_lines
        and run.job.state != "RUNNING"
    ):
        notes.append(_why_no_lines(run))
    return notes


def _ran_python(run: Run) -> bool:
    seen = (process.command for node in run.nodes for process in node.processes)
    named = any(re.search(r"python|\.py\b", command) for command in (*run.job.command, *seen))
    return named and not _pythons_only_launch(run)


def _pythons_only_launch(run: Run) -> bool:
    processes = (process for node in run.nodes for process in node.processes)
    pythons = [each for each in processes if _INTERPRETER.match(each.command)]
    return bool(pythons) and all(each.launcher for each in pythons)


def _why_no_lines(run: Run) -> str:
    if _pythons_only_launch(run):
        return "The job's only Python is a launcher, so it has commands and no line data."
    if not _ran_python(run):
        return "No Python was seen in the job, so there is no line data."
    if not all(node.complete for node in run.nodes if node.samples):
        return "The record stops before any line data was written."
    return (
        "No Python lines were recorded. The job ran none of your Python code for long enough "
        "to be sampled. For code in an installed package, add --include PACKAGE."
    )


def _lag_notes(run: Run) -> Iterator[str]:
    """Cores are joined to lines a moment after the fact, which a kill cuts short."""
    ends = [node.windows[-1].end_seconds for node in run.profile.nodes if node.windows]
    elapsed = run.job.elapsed_seconds
    if ends and elapsed and not run.nodes[0].complete and max(ends) < 0.95 * elapsed:
        yield (
            f"Cores per line are known for the first {format_duration(max(ends))} of "
            f"{format_duration(elapsed)}. The time after that counts as outside Python."
        )


def _coverage_notes(run: Run, sampled_cpu: float, cpu_seconds: float | None) -> Iterator[str]:
    led = sum(stack.leading.cpu_seconds for stack in python_stacks(run))
    if cpu_seconds and (gap := (min(led, cpu_seconds) - sampled_cpu) / cpu_seconds) > _NOTABLE_GAP:
        yield (
            f"{gap:.0%} of the CPU time was used by libraries' workers or other programs. It has "
            "no lines of its own, but counts in the cores of your lines that ran meanwhile."
        )
