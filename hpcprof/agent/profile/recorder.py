"""Folds what a node's probes send into its profile.json and lines.lprof."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from typing import Any, Protocol

from hpcprof import rundir
from hpcprof.agent import clock
from hpcprof.agent.profile.attribution import Attribution, Reporter, Slice
from hpcprof.agent.profile.environment import spool_folder
from hpcprof.agent.profile.functions.choice import function_recorder
from hpcprof.agent.profile.hits import Hits
from hpcprof.agent.profile.inbox import Inbox
from hpcprof.agent.profile.readings import Reading
from hpcprof.agent.profile.tables import Tables, Times
from hpcprof.recording import Recording

_MAX_WRITING_COST = 0.003  # of one core


class Tracked(Protocol):
    @property
    def parent_pid(self) -> int: ...

    @property
    def cpu_seconds(self) -> float: ...


class ProfileRecorder:
    def __init__(
        self,
        spool: str,
        node: str,
        node_folder: str,
        recording: Recording,
        allocated_cpus: int,
        origin: float,
    ) -> None:
        """``origin`` is the monotonic clock's value at the job's start."""
        self._inbox = Inbox(spool_folder(spool, node))
        self._folder = node_folder
        self._tables, self._hits = Tables(origin), Hits()
        self._attribution = Attribution(self._tables, origin)
        self._functions = function_recorder(
            recording, spool_folder(spool, node), node_folder, self._tables.add_note
        )
        self._living: set[int] = set()
        self._parents: dict[int, int] = {}
        self._edge: float | None = None
        self._write_at = 0.0

    def fileno(self) -> int:
        """Readable when a probe wants the job's CPU time read now."""
        return self._inbox.pings

    def acknowledge(self) -> None:
        self._edge = self._inbox.read_pings()

    def observe(self, now: float, job_cpu_seconds: float, processes: Mapping[int, Tracked]) -> None:
        own = {pid: process.cpu_seconds for pid, process in processes.items()}
        edge = self._edge and clock.job_time(self._edge)
        self._attribution.add_reading(Reading(clock.job_time(now), job_cpu_seconds, own, edge))
        self._edge = None
        self._parents.update((pid, process.parent_pid) for pid, process in processes.items())
        self._living = set(processes)

    def flush(self, final: bool) -> set[str]:
        """Returns the source files that the profile refers to."""
        for record in self._inbox.read():
            self._fold(record)
        self._inbox.tidy(self._living)
        self._parents = {pid: self._parents[pid] for pid in self._living}
        self._attribution.advance(final)
        self._tables.prune()
        if self._functions:
            self._functions.flush(final)
        if final or time.monotonic() >= self._write_at:
            began = time.thread_time()
            self._write()
            self._write_at = time.monotonic() + (time.thread_time() - began) / _MAX_WRITING_COST
        return {path for path in self._tables.files | self._hits.files if os.path.isabs(path)}

    def _fold(self, record: dict[str, Any]) -> None:
        for note in record.get("notes", ()):
            self._tables.add_note(note)
        if self._functions and "functions" in record:
            self._functions.add(record)
        if "tracing" in record:
            self._tables.add_tracing(record["tracing"])
            marked = "marked" in record
            self._hits.add(record["marked" if marked else "everything"], marked)
        if "slices" not in record:
            return
        pid, started, parent, rank, worker = record["process"]
        started = clock.job_time(started)
        reporter = self._attribution.reporter(pid, started)
        if reporter is None:
            reporter = Reporter(pid, self._ancestors(parent), worker, started)
            self._attribution.enrol(reporter)
        for start, end, main, threads, regions in map(_less_suspensions, record["slices"]):
            self._tables.add_samples(pid, rank, _less_other_threads(main, threads))
            if threads:
                self._tables.add_samples(pid, rank, threads)
            for name, (count, _, _) in regions.items():
                self._tables.add_region(name, count, 0.0, 0.0)
            cpu_seconds = sum(cpu for _, cpu in main.values())
            self._attribution.add_slice(reporter, Slice(start, end, main, regions, cpu_seconds))

    def _ancestors(self, parent: int) -> frozenset[int]:
        found: set[int] = set()
        while parent and parent not in found:
            found.add(parent)
            parent = self._parents.get(parent, 0)
        return frozenset(found)

    def _write(self) -> None:
        if self._hits.changed:
            rundir.replace_file(os.path.join(self._folder, rundir.LPROF), self._hits.to_lprof())
            self._hits.changed = False
        if self._tables.changed:
            content = json.dumps(self._tables.to_json(), separators=(",", ":"))
            rundir.replace_file(os.path.join(self._folder, rundir.PROFILE), content.encode())
            self._tables.changed = False


def _less_suspensions(piece: Any) -> Any:
    """A probe's clock runs on while the job is suspended."""
    start, end = clock.job_time(piece[0]), clock.job_time(piece[1])
    if (lost := piece[1] - piece[0] - (end - start)) > 1e-3:
        kept = 1 - lost / (piece[1] - piece[0])
        main, threads = ({k: (s * kept, cpu) for k, (s, cpu) in t.items()} for t in piece[2:4])
        regions = {name: (n, s * kept, cpu) for name, (n, s, cpu) in piece[4].items()}
        return start, end, main, threads, regions
    return start, end, *piece[2:]


def _less_other_threads(main: Times, threads: Times) -> Times:
    """A probe charges the whole process's CPU time to the main thread. Count it once."""
    others = sum(cpu for _, cpu in threads.values()) if threads else 0.0
    if not (others and (total := sum(cpu for _, cpu in main.values()))):
        return main
    kept = max(0.0, 1 - others / total)
    return {stack: (seconds, cpu * kept) for stack, (seconds, cpu) in main.items()}
