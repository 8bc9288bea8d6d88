"""The job ran out of memory, or asked for far more than it used."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.usage import fullest_node, peak_memory, requested_memory
from hpcprof.analysis.wording import sbatch_memory
from hpcprof.collect.model import Node
from hpcprof.text import plural
from hpcprof.units import GIB, format_bytes

# A killed job's record cannot say how much it would have needed.
GROWTH = 2


def out_of_memory(case: Case) -> Finding | None:
    kills = sum(node.oom_kills or 0 for node in case.run.nodes)
    if not kills and case.run.job.state != "OUT_OF_MEMORY":
        return None
    node = fullest_node(case.run)
    peak, requested = peak_memory(node), requested_memory(case.run, node)
    victims = plural(kills, "process", "processes") if kills else "it"
    less = "hold less at once (fewer workers, smaller chunks)."
    finding = Finding(
        "out-of-memory",
        "critical",
        f"The job ran out of memory, and {victims} {'were' if kills > 1 else 'was'} killed.",
        f"The last peak seen on {node.name} was {format_bytes(peak)}"
        + (f" of {format_bytes(requested)} requested" if requested else "")
        + "; the real need is higher."
        + _agents_share(node),
        f"Request --mem={sbatch_memory(GROWTH * max(requested, peak or 0))}, or {less}"
        if requested
        else f"Use a machine with more memory, or {less}",
    )
    return phrases.at(case.last_line if case.run.job.state != "COMPLETED" else None, finding)


def _agents_share(node: Node) -> str:
    if not node.agent_memory_bytes:
        return ""
    return (
        f" hpcprof itself held {format_bytes(node.agent_memory_bytes)} there, which counts against "
        "the same limit: a job that comes that close may fit without it."
    )


def overrequest(case: Case, advice: Recommendation) -> Finding | None:
    node = fullest_node(case.run)
    peak, requested = peak_memory(node), requested_memory(case.run, node)
    if not (advice.mem and peak and requested and peak < case.limits.memory_warning * requested):
        return None
    spare = requested - peak
    excess = case.limits.memory_spare_gib_per_cpu * GIB * node.allocated_cpus
    on_node = " on its fullest node" * (len(case.run.nodes) > 1)
    # Memory per CPU is often the site's default, so it takes a larger excess to warn the user.
    chosen = case.run.request.memory_per_cpu_bytes is None
    return Finding(
        "memory-overrequest",
        "warning" if spare >= (excess if chosen else 4 * excess) else "info",
        f"The job used {format_bytes(peak)} of the {format_bytes(requested)} of memory that it "
        f"requested{on_node}.",
        f"Even at its peak, {format_bytes(spare)} went unused. No other job could have that "
        "memory, and a larger request queues for longer.",
        f"Request --mem={advice.mem}.",
    )
