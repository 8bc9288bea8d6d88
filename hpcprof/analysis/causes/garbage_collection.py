"""The CPU time goes to collecting garbage."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.overhead import seconds_on, share_of_cpu, take_overhead
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, wasted, where
from hpcprof.analysis.workers import is_python
from hpcprof.collect.model import Process
from hpcprof.units import format_duration

_JVM_COLLECTORS = re.compile(r"GC Thread|G1 |VM Thread|Z(Worker|Driver)|Shenandoah|ParGC|GC task")
_FIXES = {
    "R": "Allocate results once and not by growing them in a loop, and remove any gc() from loops",
    "julia": "Allocate less in the inner loop: reuse arrays, and use views and in-place operations",
    "node": "Give it a larger heap with --max-old-space-size, or allocate less in the inner loop",
}


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    sampled = sum(
        node.native.collecting_seconds or 0.0 for node in case.account.nodes if node.native
    )
    forced, line = seconds_on(case, r"\bgc\.collect\(")
    threads = sum(
        row.cpu_seconds
        for process in case.processes
        for row in process.named_threads
        if _JVM_COLLECTORS.match(row.name or "")
    )
    # A process's threads were last read a moment before it ended, and so was its own CPU time.
    in_jvm = case.share_of_work(threads) * (case.cpu.seconds or 0.0)
    seconds = max(sampled, forced, in_jvm)
    if (cost := take_overhead(case, left, seconds)) is not None:
        is_forced = forced > 0.5 * seconds
        yield Collecting(
            "garbage-collection",
            cost,
            seconds,
            line if is_forced else None,
            in_jvm > 0.25 * seconds,
        )


@dataclass(frozen=True, eq=False)
class Collecting(Explanation):
    kind = "waste"
    fix_takes_memory = True
    seconds: float
    forced_at: Line | None
    in_jvm: bool

    def words(self, case: Case) -> Words:
        program = blame.busiest_program(case, self.cost)
        line = self.forced_at or blame.working_place(case, program, self.cost).line
        who = (
            "The JVM's collector"
            if self.in_jvm
            else "gc.collect()"
            if self.forced_at
            else "The collector"
        )
        return Words(
            f"{share_of_cpu(case, self.seconds)} goes to collecting garbage{at(line)}: "
            f"{wasted(self.core_seconds)}.",
            f"{who} ran for {format_duration(self.seconds)}"
            + (f" in {program[0].name}" if program else "")
            + ". That counts as busy, but does none of the work.",
            self._fix(case, program[0] if program else None),
            line,
        )

    def _fix(self, case: Case, process: Process | None) -> str:
        if self.forced_at:
            return f"Remove the gc.collect() at {where(self.forced_at)}, or call it far less often"
        if self.in_jvm:
            return _larger_heap(case, process)
        if process is None or is_python(process):
            return (
                "Call gc.freeze() once the long-lived data is loaded and raise gc.set_threshold(), "
                "or gc.disable() while building many objects"
            )
        return _FIXES.get(process.name, "Allocate less in the inner loop, or give it a larger heap")


def _larger_heap(case: Case, process: Process | None) -> str:
    now = re.search(r"-Xmx(\d+)([kmg]?)\b", process.command if process else "", re.IGNORECASE)
    if not now:
        return "Give the JVM a larger heap with -Xmx, up to three quarters of the job's --mem"
    return (
        f"Raise {now[0]}, to -Xmx{4 * int(now[1])}{now[2]} for a start, and keep --mem a third "
        "above the heap"
    )
