"""The CPU time goes to starting programs or pools, again and again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.overhead import (
    cpu_seconds,
    seconds_on,
    share_of_cpu,
    stacks_in,
    take_overhead,
    useful_seconds,
)
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Command
from hpcprof.analysis.wording import at, wasted
from hpcprof.analysis.workers import is_pool_worker, lifetime
from hpcprof.groups import grouped
from hpcprof.units import format_duration

_IMPORTING = r"importlib\._bootstrap|multiprocessing/spawn\.py|/site\.py"
# Workers that were started this many times over are not one pool.
_REPEATED = 3
_RUNS_A_PROGRAM = r"\b(subprocess\.(run|Popen|call|check_\w+)|os\.system)\("
# What makes the workers, and how to keep them.
_POOL_FIXES = {
    r"maxtasksperchild|max_tasks_per_child": "Let each worker do more tasks before it is replaced",
    r"DataLoader\(": "Pass persistent_workers=True to the DataLoader",
    r"(Pool|Executor|Parallel)\(": "Make the pool once, outside the loop, and reuse it",
    r"Process\(": "Start the workers once, as a pool, and reuse them for all the items",
}


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if not case.commands:
        return
    command = max(
        case.commands, key=lambda c: (c.count != 1 or c.name.startswith("py")) * c.cpu_seconds
    )
    brief = _brief_seconds(case)
    # Each of these sees only a part of a start, so the largest is the nearest.
    estimates = (_loading(case, brief), _importing(case, brief), _usual(case, command))
    seconds = min(max(estimates), brief)
    if (cost := take_overhead(case, left, seconds)) is not None:
        yield Starting("start-up", cost, seconds, command)


def _brief_seconds(case: Case) -> float:
    """The CPU time of all but the processes that were alone of their kind, or one generation."""
    lasting = 0.0
    for alike in grouped(case.processes, lambda p: (p.node, p.name, p.forked)).values():
        whole = max(p.end_seconds for p in alike) - min(p.start_seconds for p in alike)
        lasting += sum(p.cpu_seconds for p in alike if lifetime(p) >= max(whole / _REPEATED, 0.5))
    return (1 - case.share_of_work(lasting)) * (case.cpu.seconds or 0.0)


def _loading(case: Case, brief: float) -> float:
    """The brief processes' share of the time in the kernel, the loader and the compilers."""
    seconds = float(case.account.kernel.sum())
    for native in (node.native for node in case.account.nodes if node.native):
        seconds += sum(row.overhead_seconds for row in native.libraries)
        seconds -= (native.collecting_seconds or 0.0) + (native.serializing_seconds or 0.0)
    return seconds * min(brief / useful_seconds(case), 1.0)


def _importing(case: Case, brief: float) -> float:
    """A brief Python is sampled only in part, so the share of its samples stands for the whole."""
    importing = cpu_seconds(stacks_in(case, _IMPORTING))
    on_imports, _ = seconds_on(case, r"^\s*(import|from) ")
    on_lines, _ = seconds_on(case, "")
    return brief * importing / (importing + on_lines - on_imports or 1.0)


def _usual(case: Case, command: Command) -> float:
    seen = sum(process.name == command.name and not process.forked for process in case.processes)
    return max(command.count or 0, seen) * (case.remedies.start_up_seconds(command.name) or 0.0)


@dataclass(frozen=True, eq=False)
class Starting(Explanation):
    kind = "waste"
    seconds: float
    command: Command

    def words(self, case: Case) -> Words:
        name, count = self.command.name, self.command.count or 0
        evidence = f"Starting and loading libraries took about {format_duration(self.seconds)}."
        if sum(map(is_pool_worker, case.processes)) > count / 2 and name.startswith("python"):
            name, (fix, line) = "new workers", self._for_a_pool(case)
        else:
            line = blame.line_matching(case, _RUNS_A_PROGRAM) or blame.origin_of(case, name)
            fix = (
                f"Start {name} once for many items, not once for each: pass it a batch, or move "
                "the loop inside it"
            )
            if count > 1:
                each = format_duration(self.command.cpu_seconds / count)
                evidence = f"It ran {count:,} times, for {each} of CPU time each. {evidence}"
        line = line or blame.leading_place(case, self.cost).line
        return Words(
            f"About {share_of_cpu(case, self.seconds)} goes to starting {name} again and "
            f"again{at(line)}: {wasted(self.core_seconds)}.",
            evidence,
            fix,
            line,
        )

    def _for_a_pool(self, case: Case) -> tuple[str, Line | None]:
        found = ((fix, blame.line_matching(case, maker)) for maker, fix in _POOL_FIXES.items())
        return next((each for each in found if each[1]), ("Start the workers only once", None))
