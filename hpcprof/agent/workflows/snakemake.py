"""Names the Snakemake rule that started a command.

Snakemake compiles each rule to a function, and calls it in a thread that waits for the command.
So the rule's name is on the stack of the thread whose child the command is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from hpcprof.agent import procfs
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.workflows.running import Running

if TYPE_CHECKING:
    from hpcprof.agent.stacks.code import Position

    Stacks = Mapping[int, Sequence[Position]]

RULE_PREFIX = "__rule_"
COPY_PREFIX = re.compile(r"^(?:.*/)?\.snakemake/scripts/tmp\w+\.")  # before a script's own name
# The line sampler lends its way into each Snakemake: given threads' ids, it reads their stacks.
stack_readers: WeakKeyDictionary[TrackedProcess, Callable[[Sequence[int]], Stacks]]
stack_readers = WeakKeyDictionary()


def is_one_job(argv: Sequence[str]) -> bool:
    """Whether another Snakemake started this one, to run a job in a process of its own."""
    return "--target-jobs" in argv or "--force-use-threads" in argv


def only_rule(argv: Sequence[str]) -> str | None:
    """The rule of a Snakemake that was started for one job. A group of jobs has several."""
    if not (is_one_job(argv) and "--allowed-rules" in argv):
        return None
    rule, following, *_ = *argv[argv.index("--allowed-rules") + 1 :], "--", "--"
    return rule if following.startswith("-") and not rule.startswith("-") else None


def rule_of(launcher: Running, child: Running) -> str | None:
    if rule := only_rule(launcher.argv):
        return rule
    if not (read_stacks := stack_readers.get(launcher.process)):
        return None
    pid, child_pid = launcher.process.pid, child.process.pid
    threads = procfs.thread_ids(pid)
    if _children(pid, pid) is None:
        # This kernel does not say whose child it is, so all that wait for one must agree.
        stacks = [stack for stack in read_stacks(threads).values() if _waits_for_child(stack)]
        rules = set(map(_rule_on, stacks))
        return rules.pop() if len(rules) == 1 and _is_alive(child_pid) else None
    for thread in threads:
        if child_pid in (_children(pid, thread) or ()):
            rule = _rule_on(read_stacks([thread]).get(thread, ()))
            # Once the child has ended, the thread goes on to another rule.
            return rule if _is_alive(child_pid) else None
    return None


def _children(pid: int, thread: int) -> list[int] | None:
    listing = procfs.read(f"/proc/{pid}/task/{thread}/children")
    return None if listing is None else [*map(int, listing.split())]


def _is_alive(pid: int) -> bool:
    return procfs.read(f"/proc/{pid}/stat") is not None


def _waits_for_child(stack: Sequence[Position]) -> bool:
    """A stack that could not be read may be the one."""
    files = ("/subprocess.py", "/snakemake/shell.py")
    return not stack or any(code.file.endswith(files) for code, _ in stack)


def _rule_on(stack: Sequence[Position]) -> str | None:
    names = (code.name for code, _ in stack if code.name.startswith(RULE_PREFIX))
    return next(names, "").removeprefix(RULE_PREFIX) or None
