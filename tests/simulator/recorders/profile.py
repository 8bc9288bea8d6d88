"""profile.json. Who leads is as in docs/profile-files.md and docs/script-lines.md."""

from collections import defaultdict

import numpy as np

from hpcprof.record.layout import FORMAT_VERSION
from hpcprof.record.profile_files import (
    LibraryStackRow,
    ProcessLinesRow,
    ProfileFile,
    StackColumns,
    StackRow,
    TimeOn,
    WindowRow,
)

_MOST_WINDOWS, _MOST_PROCESSES = 256, 256
_SAMPLE_SECONDS = 0.25
_BUSY_CORES, _ASLEEP_CORES = 0.2, 0.02


def _own_stack(act):
    """The user's lines, and the library's function that the last of them called."""
    return (*act.lines, *act.library[:1]) if act.lines else ()


def profile_file(watch):
    history = watch.history
    stacks, libraries = defaultdict(lambda: np.zeros(8)), defaultdict(lambda: np.zeros(4))
    lines = defaultdict(lambda: defaultdict(float))
    leads = {False: defaultdict(float), True: defaultdict(float)}  # programs', and workers'
    for each in history.programs:
        for role, act, time, cpu in _python_samples(each):
            seconds, used = watch.whole @ time, watch.whole @ cpu  # by process
            total = seconds.sum()
            cells = total, used.sum(), total * act.on_cpu, total / _SAMPLE_SECONDS
            if act.lines:
                stacks[_own_stack(act)][:4] += cells
                lines[each][act.lines[-1]] += np.array([seconds, used])
                if role != "helper":
                    leads[each.program.worker][_own_stack(act)] += time.sum(axis=1)
            if act.library:
                libraries[role, (*act.lines[-1:], *act.library)] += cells
    leading, left = defaultdict(float), np.ones(len(watch.whole))
    for group in leads.values():
        present = sum(group.values(), 0 * left)
        for stack, count in group.items():
            leading[stack] += left * count / np.maximum(present, 1)
        left = left * (1 - np.minimum(present, 1))
    for line, (alive, cores, share) in _script_lines(history, left).items():
        leading[line,] = share
        waiting, seconds = watch.whole * (alive - share), watch.whole @ alive
        running = watch.whole @ np.minimum(cores, 1)
        stacks[line,][:4] = seconds, watch.whole @ cores, running, seconds / _SAMPLE_SECONDS
        stacks[line,][6:] = waiting.sum(), waiting @ history.cores
    for stack, share in leading.items():
        stacks[stack][4:6] = watch.whole @ share, watch.whole @ (share * history.cores)
    # What is too brief for a sample is not in the file.
    stacks = {stack: cells for stack, cells in stacks.items() if cells[0] > 0.02}
    libraries = {key: cells for key, cells in libraries.items() if cells[0] > 0.02}
    if not stacks:
        return None
    paths = [*stacks, *(path for _, path in libraries)]
    frames = {frame: at for at, frame in enumerate(dict.fromkeys(f for p in paths for f in p))}
    return ProfileFile(
        format_version=FORMAT_VERSION,
        frames=[frame._asdict() for frame in frames],
        stacks=[
            StackRow(frames=[frames[frame] for frame in stack], **_named(cells))
            for stack, cells in stacks.items()
        ],
        windows=_windows(watch, {at: leading[s] for at, s in enumerate(stacks) if s in leading}),
        processes=_processes(watch, lines, frames),
        library_stacks=[
            LibraryStackRow(role=role, frames=[frames[frame] for frame in path], **_named(cells))
            for (role, path), cells in libraries.items()
        ],
        tracing_seconds=0.0,
        notes=[],
    )


def _named(cells):
    named = dict(
        zip(StackColumns.__annotations__, np.maximum(cells, 0).round(6).tolist(), strict=False)
    )
    return named | {"samples": max(round(named["samples"]), 1)}


def _python_samples(each):
    """Each act's time and CPU time, by segment and process."""
    program = each.program
    if not program.python:
        return
    is_python = np.zeros(program.width, bool)
    for team in program.teams:
        is_python[team.span] = team.python
    # The main thread answers for native threads too, such as those of BLAS.
    native_cores = each.cpu[..., ~is_python].sum(axis=2)
    is_python[0] = False
    for act, part in each.spent.items():
        cpu = part * each.share * act.on_cpu
        if (time := part[..., 0]).any():
            yield (
                "worker" if program.worker else "main",
                act,
                time,
                cpu[..., 0] + time * native_cores,
            )
        if (time := part[..., is_python].sum(axis=2)).any():
            yield "helper", act, time, cpu[..., is_python].sum(axis=2)


def _script_lines(history, left):
    """By segment: whether each line runs, its cores, and its share of what Python ``left``."""
    alive, cores = defaultdict(bool), defaultdict(float)
    for each in history.programs:
        # A task's own script is called by the srun's line, and takes the time from it.
        if line := history.line_of(each):
            alive[line] |= each.alive
            cores[line] += each.cores
    if not alive:
        return {}
    inner = [line for line in alive if line.file != history.job.batch.path]
    is_called = np.any([left < 0, *(alive[line] for line in inner)], axis=0)
    least = np.clip(np.max(list(cores.values()), axis=0) / 2, _ASLEEP_CORES, _BUSY_CORES)
    busy = {line: np.minimum(each, 1) * (each >= least) for line, each in cores.items()}
    is_quiet = sum(busy.values()) == 0
    weights = {
        line: np.where(is_quiet, alive[line] & ((line in inner) | ~is_called), busy[line])
        for line in alive
    }
    total = np.maximum(sum(weights.values()), 1e-12)
    called = sum(cores[line] for line in inner)
    return {
        line: (
            alive[line],
            cores[line] + called * (line not in inner),
            left * weights[line] / total,
        )
        for line in alive
    }


def _windows(watch, leading):
    width = 0.125
    while width * _MOST_WINDOWS < watch.end:
        width *= 2
    edges = np.arange(0, watch.end + width, width)
    seconds = np.diff(watch.history.timeline.until(np.minimum(edges, watch.end)), axis=0)
    shares = np.array(list(leading.values())).T
    walls = (seconds @ shares).round(6).tolist()
    cpus = ((seconds * watch.history.cores) @ shares).round(6).tolist()
    return [
        WindowRow(
            start_seconds=at * width,
            end_seconds=(at + 1) * width,
            stacks=[TimeOn(*cells) for cells in zip(leading, wall, cpu, strict=True) if cells[1]],
        )
        for at, (wall, cpu) in enumerate(zip(walls, cpus, strict=True))
        if any(wall)
    ]


def _processes(watch, lines, frames):
    rows = []
    for each, table in lines.items():
        lives = max(int(np.searchsorted(each.lives[:, 0], watch.end)), 1)
        known = {}
        for frame, (seconds, cpu) in table.items():
            # The samples are spread evenly over time, so they err far less than random ones.
            counted = watch.sampled(seconds / lives, _SAMPLE_SECONDS / 10)
            if frame in frames:
                cores = cpu / np.maximum(seconds, 1e-9)
                known[frames[frame]] = np.column_stack([counted, counted * cores]).round(6).tolist()
        rows += [
            ProcessLinesRow(
                pid=each.pid(at, life),
                rank=each.rank(at),
                lines=[TimeOn(frame, *times[at]) for frame, times in known.items() if times[at][0]],
            )
            for life in range(min(lives, _MOST_PROCESSES // each.program.count + 1))
            for at in range(each.program.count)
        ]
    return rows[:_MOST_PROCESSES]
