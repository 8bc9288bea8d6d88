"""Steps were started side by side, and Slurm ran them one after another."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import ONE_CORE, Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import (
    at,
    idle,
)
from hpcprof.analysis.workers import (
    span,
)
from hpcprof.collect.model import Floats
from hpcprof.groups import grouped
from hpcprof.text import listed
from hpcprof.units import MIB


def pending_steps(case: Case) -> tuple[Floats, Floats]:
    """In each slice, the mean number of steps that were running, and of sruns that had none."""
    # Each srun forks a helper of the same name.
    sruns = [p for p in case.processes if p.name == "srun" and not p.forked]
    if not sruns or any(node.omitted_processes for node in case.run.nodes):
        return 0 * case.account.seconds, 0 * case.account.seconds
    tasks = (p for p in case.processes if p.step is not None and p.name != "srun")
    steps = [
        (min(p.start_seconds for p in step), max(p.end_seconds for p in step))
        for step in grouped(tasks, lambda process: process.step).values()
    ]
    running = case.account.covered(steps)
    return running, np.maximum(case.account.covered(list(map(span, sruns))) - running, 0)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if case.cpu.observed != case.cpu.allocated:
        return
    account = case.account
    running, pending = pending_steps(case)
    # The first step's srun ends with it, and the last has no other left to hold up.
    blocked = (pending >= 0.5) & (running >= 0.5)
    if account.share_of_time(blocked) < 0.1:
        return
    after = account.start >= account.end[blocked].max()
    last = float(account.mean(account.engaged, blocked))
    is_same = (
        after
        & (running > 0)
        & (running <= running[blocked].max())
        & (account.engaged <= ONE_CORE * last)
    )
    # A step that waits while there is no room for one more is in an ordinary queue.
    has_room = case.judged - account.engaged >= 0.5 * account.engaged / np.maximum(running, 1)
    if account.mean(has_room, blocked) > 0.5:
        cost = left.take_share(IDLE, blocked | is_same)
        most = round(float((running + pending)[blocked].max()))
        yield BlockedSteps("blocked-steps", cost, most, round(account.mean(running, blocked)))


@dataclass(frozen=True, eq=False)
class BlockedSteps(Explanation):
    kind = "waste"
    started: int
    running: int

    def words(self, case: Case) -> Words:
        srun = next(p for p in case.processes if p.name == "srun" and not p.forked)
        request, at_once = case.run.request, min(self.started, case.cpus)
        holds, options = [], []
        if not re.search(r"\s--ex(act|clusive)\b", srun.command):
            holds.append("CPUs")
            options.append("--exact")
        if not re.search(r"\s(-n|--ntasks)", srun.command):
            options.append("--ntasks=1")
        if not re.search(r"\s--mem", srun.command) and request.memory_per_node_bytes:
            holds.append("memory")
            each = math.ceil(at_once / len(case.run.nodes))
            options.append(f"--mem={request.memory_per_node_bytes // MIB // each}M")
        if request.gpus and not re.search(r"\s(--gres|--gpus|-G)", srun.command):
            holds.append("GPUs")
            options.append(f"--gres={f'gpu:{n}' if (n := request.gpus // at_once) else 'none'}")
        started = (c for c in case.commands if c.name == "srun")
        line = blame.origin_of(case, "srun") if any(started) else None
        return Words(
            f"The job starts {self.started} srun steps side by side{at(line)}, but Slurm runs only "
            f"{max(self.running, 1)} at a time: {idle(self.core_seconds)}.",
            f"For {case.account.share_of_time(self.cost > 0):.0%} of the job, cores stood idle for"
            " it. "
            + (
                f"A step takes all of the job's {listed(holds)} unless it is told otherwise."
                if holds
                else "Each step asks for so much that the next does not fit."
            ),
            (
                f"Give each srun only its share: add {' '.join(options)}"
                if options
                else f"Lower each srun's --mem and --cpus-per-task until {at_once} fit in the job's"
            ),
            line or blame.leading_place(case, self.cost).line,
        )
