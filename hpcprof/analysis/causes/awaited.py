"""A loop waits for each task before it starts the next, so one worker runs at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.pools import pools
from hpcprof.analysis.causes.serial_code import SerialCode, serial_id
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.python_loops import awaits_in_its_loop, coroutine_awaiting_in_a_loop
from hpcprof.analysis.wording import idle, where

_SHELL_LOOP = re.compile(r"\bdo\b(?:(?!\bdone\b).)*[^&]&\s(?:(?!\bdone\b).)*\bwait\b", re.DOTALL)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    led = sums(account.stack + 1, account.seconds * case.is_serial, len(account.stacks) + 1)[1:]
    awaits = [
        seconds > 0.02 * case.elapsed
        and _awaits(case, stack.innermost.file, stack.innermost.line, stack.is_shell)
        for stack, seconds in zip(account.stacks, led, strict=True)
    ]
    when = np.array([*awaits, False])[account.stack] & case.is_serial
    in_source = bool(when.any())
    if not in_source:
        # Without the source: all the workers get work, never two at once, and none is held up.
        even = [
            process
            for pool in pools(case)
            if pool.parent_cores < 0.25
            and pool.workers[0].cpu_seconds < 3 * pool.workers[1].cpu_seconds
            for process in pool.workers
        ]
        together = account.alive(even) > 1.5
        if together.any() and account.mean(account.engaged / case.lanes, together) < 1.08:
            when = together & (account.parts["no-work"] > 0)
    if when.any():
        yield Awaited(serial_id(case, when), left.take_share(IDLE, when), 1.0 * when, in_source)


def _awaits(case: Case, file: str, line: int, is_shell: bool) -> bool:
    text = case.run.sources.get(file, "")
    if not is_shell:
        return awaits_in_its_loop(text, line)
    return any(
        text.count("\n", 0, loop.start()) < line <= text.count("\n", 0, loop.end()) + 1
        and not re.search(r"\bif\b|wait -n|\(\(|\bfor\b", loop[0])
        and len(re.findall(r"[^&]&\s", loop[0])) == 1
        for loop in _SHELL_LOOP.finditer(text)
    )


def _behind_the_event_loop(case: Case, line: Line) -> Line | None:
    """A coroutine that waits is on no stack, so samples show only the line that runs its loop."""
    if not re.search(r"\basyncio\.run\(|\.run_until_complete\(", line.source or ""):
        return None
    number = coroutine_awaiting_in_a_loop(case.run.sources.get(line.file, ""))
    return blame.line_at(case, line.file, number) if number else None


@dataclass(frozen=True, eq=False)
class Awaited(SerialCode):
    in_source: bool

    def words(self, case: Case) -> Words:
        line, account = blame.leading_place(case, self.cost).line, case.account
        fix = "Submit all the tasks first, then collect their results in a second loop"
        if coroutine := line and _behind_the_event_loop(case, line):
            line = coroutine
            fix = "Start all the tasks first, then await them together with asyncio.gather"
        elif line and line.shell and self.in_source:
            fix = (
                "Move the wait to after the loop, and limit how many run at once with xargs -P or"
                " wait -n"
            )
        elif line and ".apply(" in (line.source or ""):
            fix = (
                "Submit all the tasks first with map or apply_async, since apply waits for its"
                " result"
            )
        return Words(
            f"{where(line) if line else 'The job'} waits for each task before it starts the next,"
            f" so one worker runs at a time for {account.share_of_time(self.when):.0%} of the job:"
            f" {idle(self.core_seconds)}.",
            f"Meanwhile {account.total(account.cores, self.when):.1f} of {case.cpus} cores were"
            " busy. "
            + (
                "The result is awaited inside the loop that submits it."
                if self.in_source
                else "The workers share the work, and none is held up, but no two have any at once."
            ),
            fix,
            line,
        )
