"""The job ran out of memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.hang import silent_since
from hpcprof.analysis.climb import Climb, find_climb
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.memory_failure import Failure, find_failure
from hpcprof.analysis.memory_request import form_of, heap_limit
from hpcprof.analysis.model import Severity
from hpcprof.analysis.usage import peak_memory, requested_memory
from hpcprof.analysis.wording import at, sentences, where
from hpcprof.analysis.workers import is_pool_worker, label
from hpcprof.record import memory_files as kinds
from hpcprof.slurm.values import format_memory
from hpcprof.units import GIB, format_bytes, format_duration

# A killed job's record cannot say how much it would have needed.
GROWTH = 2
_LARGEST_NODE_BYTES = 4096 * GIB


class Remedy(NamedTuple):
    words: str
    memory_bytes: float | None = None  # to request on the node, if more will help


class _Copies(NamedTuple):
    workers: int
    seen: int  # with a copy
    each_bytes: float


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if failure := find_failure(case):
        # A pool waits for ever for a worker that was killed.
        since = silent_since(case)
        after = case.account.start >= (math.inf if since is None else since)
        cost = left.take_share(IDLE, after)
        yield OutOfMemory("out-of-memory", cost, failure, find_climb(case, failure), since)


@dataclass(frozen=True, eq=False)
class OutOfMemory(Explanation):
    kind = "ending"
    failure: Failure
    climb: Climb | None
    hung_since: float | None

    @property
    def leak(self) -> Climb | None:
        return self.climb if self.climb and self.climb.repeats else None

    def severity(self, case: Case) -> Severity:
        went_on = case.run.job.state == "COMPLETED" and not self.failure.killed
        return "warning" if went_on else "critical"

    def words(self, case: Case) -> Words:
        failure, leak = self.failure, self.leak
        # With a leak, the line that happened to ask last may be innocent.
        line = leak.line if leak else failure.line
        # A job that went on or hung ended on some other line than the one that ran out.
        ended_there = case.run.job.state != "COMPLETED" and self.hung_since is None
        last = blame.last_line(case) if ended_there and not line else None
        return Words(
            f"The job ran out of memory{at(line)}, and {self._what_happened(case)}."
            + self._hang(case),
            sentences(
                self._sizes(case),
                f"It had climbed by {self.climb.rate} without levelling off." if self.climb else "",
                f"The request that failed was at {where(failure.line)}."
                if failure.error and failure.line and failure.line != line
                else "",
                f"It was last seen at {where(last)}." if last else "",
                self._holders(),
                self._agents_share(),
            ),
            self.remedy(case).words,
            line or last,
        )

    def _what_happened(self, case: Case) -> str:
        failure, process = self.failure, self.failure.process
        who = label(process) if process else None
        if process and who and is_pool_worker(process):
            who = f"a worker, {who},"
        if failure.killed:
            kills = sum(node.oom_kills or 0 for node in case.run.nodes)
            if kills > 1:
                first = f", the first being {who.rstrip(',')}" if who else ""
                return f"{kills} processes were killed{first}"
            return f"{who or ('1 process' if kills else 'it')} was killed"
        if not failure.error:
            return f"{who or 'a process'} failed at its ulimit"
        went_on = ", though the script went on" * (case.run.job.state == "COMPLETED")
        if failure.error.kind == kinds.REFUSED:
            return f'a program stopped with "{failure.error.name}"'
        program = "Python" if failure.error.kind == kinds.PYTHON_ERROR else "java"
        return f"{program} stopped with {failure.error.name}{went_on}"

    def _hang(self, case: Case) -> str:
        if self.hung_since is None:
            return ""
        length = format_duration(case.logged_seconds - self.hung_since)
        if case.run.job.state == "RUNNING":
            return f" It has hung for the {length} since."
        return f" It then hung for {length}{', until its time limit' * self._timed_out(case)}."

    @staticmethod
    def _timed_out(case: Case) -> bool:
        limit = case.run.request.time_limit_seconds or math.inf
        return case.run.job.state == "TIMEOUT" or case.job_seconds >= limit

    def _sizes(self, case: Case) -> str:
        node, limit, error = self.failure.node, self.failure.limit, self.failure.error
        peak, requested = peak_memory(node), requested_memory(case.run, node)
        return sentences(
            f"The last peak seen on {node.name} was {format_bytes(peak)}"
            + (f" of {format_bytes(requested)} requested" if requested else "")
            + "; the real need is higher.",
            f"It asked for {format_bytes(error.wanted_bytes)} at once."
            if error and error.wanted_bytes
            else "",
            f"`ulimit {limit.option}` allowed the process {format_bytes(limit.limit_bytes)}, which "
            f"counts memory that is reserved and not yet used; it had "
            f"{format_bytes(limit.used_bytes)}."
            if limit
            else "",
        )

    def _holders(self) -> str:
        if copies := self._copies():
            size = format_bytes(copies.each_bytes)
            who = "Each" if copies.seen == copies.workers else f"At least {copies.seen}"
            return f"{who} of {copies.workers} workers had taken up to {size} of its own."
        if size_of_files := self._in_files():
            return f"Files in memory, as in /dev/shm, held {format_bytes(size_of_files)}."
        return ""

    def _in_files(self) -> int:
        """Their size, if they held most of the peak."""
        node = self.failure.node
        groups = node.memory.groups if node.memory else ()
        size = sum(group.at_peak_bytes for group in groups if group.name == kinds.SHARED_FILES)
        return size if 2 * size >= (peak_memory(node) or 0) else 0

    def _copies(self) -> _Copies | None:
        """Siblings of the victim's size that together held much of the peak."""
        node, victim, process = self.failure.node, self.failure.holder, self.failure.process
        if not (self.failure.killed and node.memory and victim and process):
            return None
        when = process.end_seconds
        siblings = {
            each.pid
            for each in node.processes
            if (each.name, each.parent_pid) == (process.name, process.parent_pid)
            and each.start_seconds <= when <= each.end_seconds + 1.0
        }
        sizes = [holder.most_bytes for holder in node.memory.holders if holder.pid in siblings]
        alike = [size for size in sizes if size >= victim.most_bytes / 3]
        if len(alike) < 2:
            return None
        is_much = sum(alike) * len(siblings) / len(sizes) >= (peak_memory(node) or 0) / 3
        # The others may have been read a moment before they grew, or be too many to have rows.
        return _Copies(len(siblings), len(alike), max(alike)) if is_much else None

    def _agents_share(self) -> str:
        size = self.failure.node.agent_memory_bytes
        if not (size and self.failure.killed):
            return ""
        close = "" if self.leak else ": a job that comes that close may fit without it"
        return (
            f"hpcprof itself held {format_bytes(size)} there, which counts against the same "
            f"limit{close}."
        )

    def remedy(self, case: Case) -> Remedy:
        failure, node = self.failure, self.failure.node
        peak, requested = peak_memory(node) or 0, requested_memory(case.run, node)
        if self.leak:
            release = f"release what is made{at(self.leak.line)} once it has been used"
            return Remedy(f"More memory will not help while it keeps growing: {release}")
        if failure.error and failure.error.kind == kinds.JAVA_HEAP:
            return self._larger_heap(case, peak, requested)
        wanted = (failure.error and failure.error.wanted_bytes) or 0
        if wanted > _LARGEST_NODE_BYTES:
            return Remedy("More memory will not help: check the size that it works out there")
        size: float = max(GROWTH * max(requested or 0, peak), case.limits.memory_for(peak + wanted))
        copies = self._copies()
        if copies:  # the others were on their way to the victim's size
            size = max(size, case.limits.memory_for(copies.workers * copies.each_bytes))
        more = _request(case, failure, size) if requested else "use a machine with more memory"
        if limit := failure.limit:
            change = f"Raise or remove `ulimit {limit.option}`"
            # A site may work that limit out from the request, but never makes it the smaller.
            if limit.limit_bytes < 0.9 * (requested or math.inf):
                return Remedy(f"{change}: more memory will not help while it stands")
            return Remedy(f"{change}, or if the site sets it from your request, {more}", size)
        if copies:
            fewer = f"Run {max(copies.workers // GROWTH, 1)} in place of {copies.workers} workers"
            share = "load the data once before they start, so that they share it"
            return Remedy(f"{fewer}, since each holds a copy, or {share}; or {more}", size)
        more = more[0].upper() + more[1:]
        if self._in_files():
            return Remedy(f"{more}, or keep the files on a disk", size)
        if self.climb:
            leaks = (
                "that only delays the end if it leaks, so check first that it needs all it keeps"
            )
            return Remedy(f"{more}; {leaks}", size)
        return Remedy(f"{more}, or hold less at once (smaller chunks, smaller types)", size)

    def _larger_heap(self, case: Case, peak: int, requested: int | None) -> Remedy:
        process = self.failure.process
        heap = process and heap_limit(process)
        larger = GROWTH * (heap or (process and process.peak_rss_bytes) or peak)
        size = case.limits.memory_for(peak + larger - larger / GROWTH)
        size = max(size, case.limits.memory_for(larger))
        fix = f"Give java a larger heap with -Xmx{format_memory(larger).lower()}"
        if requested and size > requested:
            return Remedy(f"{fix}, and {_request(case, self.failure, size)} to hold it", size)
        return Remedy(f"{fix}: it is the heap that was full, so a larger request will not help")


def _request(case: Case, failure: Failure, size: float) -> str:
    return f"request {form_of(case.run, failure.node).asking_for(size)}"
