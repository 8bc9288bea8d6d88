"""commands.json"""

import re

import numpy as np

from hpcprof.record.command_files import CommandRow, CommandsFile, SpanRow
from hpcprof.record.spans import joined

_POLLING_CORES = 0.05
# The weights of runs that use no CPU, as if they were cores.
_ASLEEP, _LAUNCHER, _WAITING_FOR_ANOTHER = 1e-2, 1e-4, 1e-6


def commands_file(watch, sees_every_run):
    history = watch.history
    runs = {}  # each program that starts runs, with its forks and workers
    for each in history.programs:
        runs.setdefault(_starter(history, each), []).append(each)
    cores = {run: sum(each.cores for each in members) for run, members in runs.items()}
    weights = {run: _weight(history, run, runs, cores[run]) for run in runs}
    everyone = np.maximum(sum(weights.values()), 1e-12)
    rows = {}
    for run in runs:
        program = run.program
        command = program.command.format(rank=run.first_rank).removeprefix("/bin/")
        key = program.name, _variant(command.split()), history.line_of(run)
        rows.setdefault(key, (command.removeprefix("./"), []))[1].append(run)
    commands = []
    for (name, variant, line), (command, alike) in rows.items():
        lives = {
            run: np.minimum(run.lives[run.lives[:, 0] < watch.end], watch.end) for run in alike
        }
        spans = np.concatenate(list(lives.values())).round(3).tolist()
        if not spans:
            continue
        leading = watch.whole * sum(weights[run] for run in alike) / everyone
        are_long = np.mean(np.diff(spans)) >= watch.interval
        seen = 1.0 if sees_every_run else min(np.mean(np.diff(spans)) / watch.interval, 1.0)
        memory = max(
            sum(each.program.memory_bytes * each.program.count for each in runs[run])
            // run.program.count
            for run in alike
        )
        commands.append(
            CommandRow(
                name=name,
                variant=variant,
                command=command,
                file=line and line.file,
                line=line and line.line,
                rule=None,
                runs=round(seen * sum(len(lives[run]) * run.program.count for run in alike)),
                all_runs_seen=bool(sees_every_run or are_long),
                cpu_seconds=round(float(watch.whole @ sum(cores[run] for run in alike)), 4),
                leading_seconds=round(float(leading.sum()), 4),
                leading_cpu_seconds=round(float(leading @ history.cores), 4),
                peak_memory_bytes=memory,
                spans=joined(SpanRow(start, end, end - start) for start, end in spans),
            )
        )
    return CommandsFile(commands=commands, notes=[])


def _starter(history, each):
    parent = each.program.parent
    is_own = parent and (each.program.forked or parent.name == each.program.name)
    return _starter(history, history.of[parent]) if is_own else each


def _weight(history, run, runs, cores):
    """Runs share the time by their CPU use, or else by what they wait for."""
    others = [c for each in runs[run] for c in history.children(each) if c in runs]
    has_child = np.any([np.zeros_like(run.alive), *(child.alive for child in others)], axis=0)
    asleep = _LAUNCHER if run.program.name == "srun" else _ASLEEP
    least = np.where(has_child, _WAITING_FOR_ANOTHER, asleep) * run.program.count
    return run.alive * (np.maximum(cores - _POLLING_CORES * run.program.count, 0) + least)


def _variant(words):
    if len(words) > 1 and re.fullmatch(r"[a-z][a-z_-]{1,23}", words[1]):
        return words[1]
    return next((word for word in words[1:] if word.endswith((".py", ".sh", ".jar"))), "")
