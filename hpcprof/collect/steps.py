"""srun steps that ran where no logger could see them. Their time is unknown, not idle."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hpcprof.collect.model import Job, Node, Process
from hpcprof.spans import covered_seconds
from hpcprof.units import format_duration

_WORTH_SAYING = 0.1  # of the job's time
# A process's end is when it was last seen, which can be before its step's tasks started.
_SLACK_SECONDS = 5.0


def account_for_unseen_steps(
    job: Job, read: Sequence[Node], watched_from: Sequence[float], notes: list[str]
) -> tuple[tuple[Node, ...], float]:
    """Marks as unobserved each node whose logger missed much of the work.

    Returns the nodes, and for how many seconds srun ran with none of its tasks in sight.
    """
    nodes = list(read)
    if all(node.cgroup and node.cgroup.unseen_cpu_seconds is not None for node in nodes):
        return tuple(nodes), 0.0  # a cgroup misses nothing
    # Each srun forks a helper of the same name.
    sruns = [p for p in nodes[0].processes if p.name == "srun" and not p.forked]
    elapsed = job.elapsed_seconds or 0.0
    unseen = _seconds_alive(_without_tasks(sruns, nodes))
    if unseen > _WORTH_SAYING * elapsed:
        notes.append(
            f"srun ran for {format_duration(unseen)} with none of its tasks in sight, so their CPU "
            "time and memory are unknown. They were waiting to start, were too brief, or ran "
            f"elsewhere.{'' if job.batch else ' `hpcprof submit` records a whole job.'}"
        )
        if unseen > elapsed / 2 and not job.batch:
            return tuple(map(_unobserved, nodes)), unseen
    for index, (node, began) in enumerate(zip(read[1:], watched_from[1:], strict=True), 1):
        missed = _seconds_alive(srun for srun in sruns if srun.end_seconds < began)
        caught_up = any(process.start_seconds < began for process in node.processes)
        if missed > _WORTH_SAYING * elapsed and not caught_up:
            nodes[index] = _unobserved(node)
            notes.append(
                f"The logger on {node.name} took {format_duration(began)} to start, and missed the "
                "steps that had ended by then."
            )
    return tuple(nodes), unseen


def _unobserved(node: Node) -> Node:
    return Node(
        node.name,
        node.allocated_cpus,
        complete=False,
        offered_cpus=node.offered_cpus,
        memory_bytes=node.memory_bytes,
    )


def _without_tasks(sruns: Sequence[Process], nodes: Sequence[Node]) -> list[Process]:
    if any(node.omitted_processes or not node.samples for node in nodes):
        return []  # the tasks may have been among those
    starts = [
        p.start_seconds
        for node in nodes
        for p in node.processes
        if p.outside or (p.step and p.name != "srun")
    ]
    return [
        srun
        for srun in sruns
        if not any(srun.start_seconds <= at <= srun.end_seconds + _SLACK_SECONDS for at in starts)
    ]


def _seconds_alive(processes: Iterable[Process]) -> float:
    """The time that at least one of them was alive."""
    return covered_seconds((p.start_seconds, p.end_seconds) for p in processes)
