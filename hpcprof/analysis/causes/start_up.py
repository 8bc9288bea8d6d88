"""The CPU time goes to starting: programs, imports, pools or compilation, again and again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.overhead import (
    caller_of,
    cpu_seconds,
    stacks_in,
    take_overhead,
    useful_seconds,
)
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Command
from hpcprof.analysis.wording import (
    at,
    sentences,
    wasted,
)
from hpcprof.analysis.workers import (
    is_pool_worker,
    lifetime,
)
from hpcprof.groups import grouped
from hpcprof.units import format_duration

_IMPORTING = r"importlib\._bootstrap|multiprocessing/spawn\.py|/site\.py"
_COMPILERS = r"numba/core/|llvmlite/|jax/_src/(compiler|interpreters)|torch/_(dynamo|inductor)"
# Workers that were started this many times over are not one pool.
_REPEATED = 3


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    compiling = stacks_in(case, _COMPILERS, r"^(?!<module>)")
    if (cost := take_overhead(case, left, seconds := cpu_seconds(compiling))) is not None:
        line = caller_of(case, compiling) or blame.leading_place(case, cost).line
        yield Compiling("start-up", cost, seconds, line)
    account = case.account
    brief = _brief_seconds(case)
    command = max(
        case.commands,
        key=lambda each: each.cpu_seconds * ((each.count or _REPEATED) >= _REPEATED),
        default=None,
    )
    runs = _runs(case, command)
    if command is None or brief < case.limits.overhead_share * useful_seconds(case):
        return
    natives = [node.native for node in account.nodes if node.native]
    loading = sum(
        sum(row.overhead_seconds for row in each.libraries)
        - (each.collecting_seconds or 0.0)
        - (each.serializing_seconds or 0.0)
        for each in natives
    )
    in_kernel = float(account.kernel.sum()) * min(brief / useful_seconds(case), 1.0)
    usual = runs * (case.remedies.start_up_seconds(command.name) or 0.0) if command else 0.0
    importing = cpu_seconds(stacks_in(case, _IMPORTING))
    seconds = min(
        max(loading + in_kernel, importing, usual, _before_own_code(case, brief, command)), brief
    )
    if (cost := take_overhead(case, left, seconds)) is not None:
        yield Starting("start-up", cost, seconds, command, runs)


def _brief_seconds(case: Case) -> float:
    """The CPU time of all but the processes that were alone of their kind, or one generation."""
    lasting = 0.0
    for alike in grouped(case.processes, lambda p: (p.node, p.name, p.forked)).values():
        whole = max(p.end_seconds for p in alike) - min(p.start_seconds for p in alike)
        lasting += sum(
            p.cpu_seconds for p in alike if lifetime(p) >= whole / _REPEATED and lifetime(p) > 0.5
        )
    return (1 - case.share_of_work(lasting)) * (case.cpu.seconds or 0.0)


def _runs(case: Case, command: Command | None) -> int:
    if command is None:
        return 0
    seen = sum(process.name == command.name and not process.forked for process in case.processes)
    return max(command.count or 0, seen)


def _before_own_code(case: Case, brief: float, command: Command | None) -> float:
    """What brief Pythons used outside the user's lines. Most of a start is over before a sample."""
    if command is None or not command.name.startswith("python") or not case.library_stacks:
        return 0.0
    imports = {
        k for k, line in case.lines.items() if re.match(r"\s*(import|from) ", line.source or "")
    }
    stacks = (s for s in case.account.stacks if not s.is_shell and s.innermost[:2] not in imports)
    own = sum(stack.sampled.cpu_seconds for stack in stacks)
    # What was sampled, and was not importing, says how much of the rest to believe.
    importing = cpu_seconds(stacks_in(case, _IMPORTING))
    return brief * importing / (importing + own or 1.0)


@dataclass(frozen=True, eq=False)
class Starting(Explanation):
    kind = "waste"
    seconds: float
    command: Command | None
    runs: int

    def words(self, case: Case) -> Words:
        name = self.command.name if self.command else "a program"
        pools = [p for p in case.processes if is_pool_worker(p)]
        is_pool = len(pools) > self.runs / 2 and name.startswith("python")
        line = blame.leading_place(case, self.cost).line
        if is_pool:
            line = (
                blame.line_matching(case, r"(Pool|Executor|Process|Parallel|DataLoader)\(") or line
            )
            name, fix = "new workers", "Make the pool once, outside the loop, and reuse it"
            if line and "DataLoader" in (line.source or ""):
                fix = "Pass persistent_workers=True to the DataLoader"
            elif line and "maxtasksperchild" in (line.source or ""):
                fix = "Remove maxtasksperchild, so that each worker is started once"
            elif line and "Process(" in (line.source or ""):
                fix = "Start the workers once, as a pool, and reuse them for all the items"
        else:
            origin = blame.origin_of(case, name)
            line = (
                origin
                if origin
                and (
                    line is None
                    or line.shell
                    or (origin.file != line.file and "import" in (line.source or ""))
                )
                else line
            )
            fix = (
                f"Start {name} once for many items, not once for each: pass it a batch, or move "
                "the loop inside it"
            )
        count = self.command.count if self.command and not is_pool else None
        return Words(
            f"About {min(self.seconds / useful_seconds(case), 1.0):.0%} of the job's CPU time goes"
            f" to starting {name} again and again{at(line)}: {wasted(self.core_seconds)}.",
            sentences(
                (
                    f"It ran {count:,} times, for"
                    f" {format_duration(self.command.cpu_seconds / count)} of CPU time each."
                    if count and self.command
                    else ""
                ),
                "Starting processes and loading"
                f" {'and importing ' * (is_pool or name.startswith('python'))}their libraries took"
                f" about {format_duration(self.seconds)}.",
            ),
            fix,
            line,
        )


@dataclass(frozen=True, eq=False)
class Compiling(Explanation):
    kind = "waste"
    seconds: float
    line: Line | None

    def words(self, case: Case) -> Words:
        cached = any("cache=True" in text for text in case.run.sources.values())
        is_numba = bool(stacks_in(case, "numba/"))
        return Words(
            f"{min(self.seconds / useful_seconds(case), 1.0):.0%} of the job's CPU time goes to "
            f"JIT compilation{at(self.line)}: {wasted(self.core_seconds)}.",
            f"{'Numba' if is_numba else 'The compiler'} ran for {format_duration(self.seconds)}.",
            "Compile once: define the function outside any loop, and pass it what varies as"
            " arguments"
            + ", with cache=True to keep it between processes"
            * (is_numba and not cached),
            self.line,
        )
