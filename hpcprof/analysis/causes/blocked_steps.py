"""Steps were started side by side, and Slurm ran them one after another."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.usage import observed
from hpcprof.analysis.wording import at, idle
from hpcprof.analysis.workers import span
from hpcprof.groups import grouped
from hpcprof.text import listed
from hpcprof.units import MIB


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    # Each srun forks a helper of the same name.
    sruns = [p for p in case.processes if p.name == "srun" and not p.forked]
    if len(sruns) < 2 or any(node.omitted_processes for node in case.run.nodes):
        return
    account = case.account
    tasks = (p for p in case.processes if p.step is not None and p.name != "srun")
    members = grouped(tasks, lambda process: process.step).values()
    # A node with no log could be running the missing steps, unless each step takes every node.
    fewest_nodes = min((len({p.node for p in step}) for step in members), default=0)
    if case.cpu.observed != case.cpu.allocated and fewest_nodes < max(len(account.nodes), 2):
        return
    steps = [(min(p.start_seconds for p in s), max(p.end_seconds for p in s)) for s in members]
    running, started = account.covered(steps), account.covered(list(map(span, sruns)))
    # A step may be running on a node whose log has stopped.
    is_seen = account.end <= min(log.seconds[-1] for _, log in observed(case.run)) + 1
    blocked = (started - running >= 0.5) & (running >= 0.5) & is_seen
    # A step that waits while there is no room for one more is in an ordinary queue.
    has_room = case.judged - account.engaged >= 0.5 * account.engaged / np.maximum(running, 1)
    if account.share_of_time(blocked) < 0.1 or account.mean(has_room, blocked) <= 0.5:
        return
    # The last of the steps holds up no other, but runs late for having been held up itself.
    first, last = account.start[blocked].min(), account.end[blocked].max()
    end = max(p.end_seconds for p in sruns if p.start_seconds < last) + account.last_moments
    cost = left.take_share(IDLE, account.covered([(first, end)]))
    counts = round(float(started[blocked].max())), round(account.mean(running, blocked))
    yield BlockedSteps("blocked-steps", cost, *counts, sruns[0].command)


@dataclass(frozen=True, eq=False)
class BlockedSteps(Explanation):
    kind = "waste"
    fix_takes_memory = True
    started: int
    running: int
    command: str

    def words(self, case: Case) -> Words:
        at_once, line = min(self.started, case.cpus), blame.origin_of(case, "srun")
        lacking = _options_for_a_share(case, self.command, at_once)
        reason = "Each step asks for so much that the next does not fit."
        fix = f"Lower each srun's --mem and --cpus-per-task until {at_once} fit in the job's"
        if lacking:
            held = listed(list(dict.fromkeys(lacking.values())))
            reason = f"A step takes all of the job's {held} unless it is told otherwise."
            fix = f"Give each srun only its share: add {' '.join(lacking)}"
        share = case.account.share_of_time(self.cost > 0)
        return Words(
            f"The job starts {self.started} srun steps side by side{at(line)}, but Slurm runs only "
            f"{max(self.running, 1)} at a time: {idle(self.core_seconds)}.",
            f"Cores stood idle for it during {share:.0%} of the job. {reason}",
            fix,
            line or blame.leading_place(case, self.cost).line,
        )


def _options_for_a_share(case: Case, command: str, at_once: int) -> dict[str, str]:
    """Those that the command lacks, each with what a step takes all of without it."""
    request, options = case.run.request, {}
    on_a_node = math.ceil(at_once / len(case.run.nodes))
    if not re.search(r"\s--ex(act|clusive)\b", command):
        options["--exact"] = "CPUs"
    if not re.search(r"\s(-n|--ntasks)", command):
        options["--ntasks=1"] = "CPUs"
    if request.memory_per_node_bytes and not re.search(r"\s--mem", command):
        options[f"--mem={request.memory_per_node_bytes // MIB // on_a_node}M"] = "memory"
    if request.gpus and not re.search(r"\s(--gres|--gpus|-G)", command):
        each = request.gpus // on_a_node
        options[f"--gres=gpu:{each}" if each else "--gres=none"] = "GPUs"
    return options
