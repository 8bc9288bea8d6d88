"""The job ran out of memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.hang import silent_since
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.usage import fullest_node, peak_memory, requested_memory
from hpcprof.analysis.wording import sbatch_memory
from hpcprof.collect.model import Node
from hpcprof.text import plural
from hpcprof.units import format_bytes

# A killed job's record cannot say how much it would have needed.
GROWTH = 2


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    kills = sum(node.oom_kills or 0 for node in case.run.nodes)
    if kills or case.run.job.state == "OUT_OF_MEMORY":
        # A pool waits for ever for a worker that was killed.
        since = silent_since(case)
        after = case.account.start >= (math.inf if since is None else since)
        yield OutOfMemory("out-of-memory", left.take_share(IDLE, after), kills)


@dataclass(frozen=True, eq=False)
class OutOfMemory(Explanation):
    kind = "ending"
    kills: int

    def severity(self, case: Case) -> Severity:
        return "critical"

    def words(self, case: Case) -> Words:
        node, kills = fullest_node(case.run), self.kills
        peak, requested = peak_memory(node), requested_memory(case.run, node)
        victims = plural(kills, "process", "processes") if kills else "it"
        less = "hold less at once (fewer workers, smaller chunks)"
        return Words(
            f"The job ran out of memory, and {victims} {'were' if kills > 1 else 'was'} killed.",
            f"The last peak seen on {node.name} was {format_bytes(peak)}"
            + (f" of {format_bytes(requested)} requested" if requested else "")
            + "; the real need is higher."
            + _agents_share(node),
            f"Request --mem={sbatch_memory(GROWTH * max(requested, peak or 0))}, or {less}"
            if requested
            else f"Use a machine with more memory, or {less}",
            blame.last_line(case) if case.run.job.state != "COMPLETED" else None,
        )


def _agents_share(node: Node) -> str:
    if not node.agent_memory_bytes:
        return ""
    return (
        f" hpcprof itself held {format_bytes(node.agent_memory_bytes)} there, which counts against "
        "the same limit: a job that comes that close may fit without it."
    )
