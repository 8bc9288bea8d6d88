"""How a job ran out of memory: killed by the kernel or refused, in which process and where."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.memory_lines import behind_the_peak, held_at_peak
from hpcprof.analysis.usage import fullest_node, requested_memory
from hpcprof.collect.model import Node, Process
from hpcprof.record import memory_files as kinds
from hpcprof.record.memory_files import ErrorRow, HolderRow, LimitRow
from hpcprof.units import MIB

_NEAR_A_LIMIT = 0.85
# A process that was last seen this large may be the victim whatever the job's limit, since a step
# can have a smaller one.
_LARGE_BYTES = 64 * MIB
_DYING_SECONDS = 2.0
_LIBRARY = re.compile(r"-packages/|/lib/python|^<")


@dataclass(frozen=True)
class Failure:
    node: Node
    killed: bool  # otherwise it was refused memory
    holder: HolderRow | None = None
    line: Line | None = None  # that was taking memory
    error: ErrorRow | None = None
    limit: LimitRow | None = None  # of ulimit

    @property
    def seconds(self) -> float | None:
        return self.holder.gone_by_seconds if self.holder else None

    @property
    def process(self) -> Process | None:
        same = (p for p in self.node.processes if self.holder and p.pid == self.holder.pid)
        return next(same, None)


def find_failure(case: Case) -> Failure | None:
    run = case.run
    if run.job.state != "OUT_OF_MEMORY" and not any(node.oom_kills for node in run.nodes):
        return next((each for node in run.nodes for each in _refusals(case, node)), None)
    node = fullest_node(run)
    victim = _victim(case, node)
    # The kernel kills the largest process, which need not be the one that was growing.
    peak = behind_the_peak([node], held_at_peak([node], case.code))
    lines = [line for line in (peak and peak.line, _line_of(case, victim)) if line]
    return Failure(node, True, victim, min(lines, key=lambda line: line.shell, default=None))


def _victim(case: Case, node: Node) -> HolderRow | None:
    """The largest that ended as the kill was counted, or that died with the logger."""
    if not node.memory:
        return None
    holders, kills = node.memory.holders, node.memory.kill_seconds
    if kills:
        # Without a cgroup, earlier kills on the node were other jobs'.
        kill = kills[0] if node.cgroup else kills[-1]
        slack = (case.run.interval_seconds or 1.0) + _DYING_SECONDS
        ended = [h for h in holders if abs((h.gone_by_seconds or kill) - kill) <= slack]
        ended = [h for h in ended if h.gone_by_seconds or not node.complete]
    else:
        ended = [h for h in holders if not h.gone_by_seconds and not node.complete]
    victim = max(ended, key=lambda holder: holder.last_rss_bytes, default=None)
    # A small one is a bystander of a process that grew and died between two readings.
    mean = (requested_memory(case.run, node) or 0) / max(len(node.processes), 1)
    return victim if victim and victim.last_rss_bytes >= min(mean / 2, _LARGE_BYTES) else None


def _refusals(case: Case, node: Node) -> Iterator[Failure]:
    state = case.run.job.state
    if not node.memory or state == "RUNNING":
        return
    holders = sorted(node.memory.holders, key=lambda holder: -holder.most_bytes)
    for error in node.memory.errors:
        is_java = error.kind in (kinds.JAVA_HEAP, kinds.JAVA_OTHER)
        line = _line_in_traceback(case, error)
        # In a job that ended well, only a script can have gone on after a program that died of it.
        has_script = any(each.shell for each in case.code.lines)
        if state == "COMPLETED" and not (has_script and (line or is_java)):
            continue
        name = "java" if is_java else "python" if error.kind == kinds.PYTHON_ERROR else ""
        named = [holder for holder in holders if holder.name.startswith(name)]
        holder = min(named, key=lambda each: not _is_near_limit(each), default=None)
        limit = holder.limit if holder and error.kind != kinds.JAVA_HEAP else None
        if (
            limit
            and limit.used_bytes + (error.wanted_bytes or math.inf)
            < _NEAR_A_LIMIT * limit.limit_bytes
        ):
            limit = None
        line = line or _line_of(case, holder)
        yield Failure(node, False, holder, line, error, limit)
    if state == "FAILED":
        last = case.logged_seconds - (case.run.interval_seconds or 1.0) - _DYING_SECONDS
        for holder in filter(_is_near_limit, holders):
            if (holder.gone_by_seconds or last) >= last:
                yield Failure(node, False, holder, _line_of(case, holder), limit=holder.limit)


def _is_near_limit(holder: HolderRow) -> bool:
    limit = holder.limit
    return limit is not None and limit.used_bytes >= _NEAR_A_LIMIT * limit.limit_bytes


def _line_of(case: Case, holder: HolderRow | None) -> Line | None:
    return case.lines.get((holder.file or "", holder.line or 0)) if holder else None


def _line_in_traceback(case: Case, error: ErrorRow) -> Line | None:
    """The innermost of the user's own. Python 3.8 names a script as its command line did."""
    for name, number in reversed(list(zip(error.files, error.lines, strict=False))):
        ending = "/" + name.removeprefix("./").lstrip("/")
        file = next((path for path in case.run.sources if path.endswith(ending)), None)
        if file or not _LIBRARY.search(name):
            text = case.run.sources.get(file or "", "").split("\n")
            source = text[number - 1].rstrip("\r") if 0 < number <= len(text) and file else None
            unsampled = Line(file or name, number, "", source, None, 0.0, None)
            return case.lines.get((file or name, number), unsampled)
    return None
