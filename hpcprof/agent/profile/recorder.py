"""Samples a node's Pythons, folds in what their probes send, and writes the profile files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from hpcprof.agent import clock
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.profile import from_inside
from hpcprof.agent.profile.attribution import Attribution
from hpcprof.agent.profile.functions.base import function_recorder
from hpcprof.agent.profile.hits import Hits
from hpcprof.agent.profile.inbox import Inbox
from hpcprof.agent.profile.pace import Pace
from hpcprof.agent.profile.pythons import REFUSED, Pythons
from hpcprof.agent.profile.regions import RegionReader
from hpcprof.agent.profile.sampler import StackSampler, Sweep
from hpcprof.agent.profile.tables import ProfileTables
from hpcprof.agent.shell.library import Library
from hpcprof.agent.shell.origins import Origins
from hpcprof.agent.stacks.memory import Memory
from hpcprof.probe.message import Message
from hpcprof.probe.regions import MOST_NAMES
from hpcprof.record import atomic, layout
from hpcprof.record.profile_files import ProfileFile
from hpcprof.record.settings import Recording

_WRITING_COST = 0.0005  # of one core
_SCRIPT_LAG, _LONGEST_SCRIPT_LAG = 0.04, 60.0  # a share of the job's age, and seconds
_SPOOL_REMOVED = (
    "Something removed hpcprof's folder in /tmp while the job ran, so hit counts, function "
    "profiles and regions may lack a part. CPU, memory and lines sampled from outside are whole."
)
_REFUSAL_FIX = " `hpcprof doctor` says what this node allows."


class ProfileRecorder:
    def __init__(
        self,
        spool_folder: str,
        record: NodeRecord,
        recording: Recording,
        cpus: int,
        open_memory: Callable[[TrackedProcess], Memory],
    ) -> None:
        self.after_burst: Callable[[list[Sweep]], None] = lambda sweeps: None
        self._inbox, self._regions = Inbox(spool_folder), RegionReader(spool_folder)
        self._record = record
        self.tables, self._hits = ProfileTables(record.origin), Hits()
        self._attribution = Attribution(self.tables)
        self._pythons = Pythons(open_memory, recording.include, record.observed.texts)
        self._pace = pace = Pace(cpus, record.origin, record.observed)
        self._origins = Origins(Library(recording, record.observed.texts))
        self._sampler = StackSampler(record, self._pythons, self._origins, pace, self._take)
        self._inside = from_inside.InsideSamples()
        self._functions = function_recorder(
            recording, spool_folder, record.folder, self.tables.add_note
        )
        self._problems: set[str] = set()
        self._sampled_inside = False
        self._written_at = self._python_seen_at = record.origin
        self._writing = Budget(_WRITING_COST, burst_seconds=0.05)

    def sample(self, until: float, wait: Callable[[float], bool]) -> None:
        self.follow_scripts(clock.now())
        self._sampler.run(until, wait)

    def follow_scripts(self, now: float) -> None:
        """Give each process of the ledger's last reading its ``script_line``."""
        self._origins.follow(self._record.ledger, now)

    def _take(self, sweeps: list[Sweep]) -> None:
        self._regions.add(sweeps[-1]._replace(start=sweeps[0].start))
        if sweeps[-1].seen:
            self._python_seen_at = sweeps[-1].end
        if self._functions:
            self._functions.follow([seen.python for seen in sweeps[-1].seen])
        for sweep in sweeps:
            if not self._inside.hold(sweep):
                self._attribution.add(sweep)
        self.after_burst(sweeps)

    def flush(self, *, final: bool, urgent: bool) -> set[str]:
        """Returns the source files that the profile refers to."""
        now, living = clock.now(), [] if final else list(self._pythons.found.values())
        for record in self._inbox.read():
            self._fold(record)
        self._inbox.tidy(self._record.ledger.living)
        with contextlib.suppress(OSError):
            if self._inbox.reopen_if_removed():
                self.tables.add_note(_SPOOL_REMOVED)
        for sweep in self._inside.release(now, {python.identity for python in living}):
            self._attribution.add(sweep)
        if final:
            self._regions.add(Sweep(now, now, 0.0, []), final=True)
        if self._regions.overflowed:
            self.tables.add_note(
                f"Only the first {MOST_NAMES:,} region names were kept; use fewer."
            )
        if self._functions:
            self._functions.flush(final)
        if final or urgent or (self._is_due(now) and self._writing.available()):
            self._written_at = now
            with self._writing:
                self._attribution.flush(living)
                if self._python_seen_at == self._record.origin:
                    self.tables.widen_windows_to(min(self._pace.period, 1.0))
                self.tables.prune()
                self._write()
        return {path for path in self.tables.files | self._hits.files if os.path.isabs(path)}

    def _is_due(self, now: float) -> bool:
        """A script's lines change slowly, so they are written less often as the job ages."""
        pause = min(_SCRIPT_LAG * (now - self._record.origin), _LONGEST_SCRIPT_LAG)
        return self._python_seen_at >= self._written_at or now - self._written_at >= pause

    def _fold(self, record: Message) -> None:
        self._python_seen_at = clock.now()
        for note in record.get("notes", ()):
            self.tables.add_note(note)
        if self._functions and "functions" in record:
            self._functions.add(record)
        self._hits.add(record)
        if "samples" in record:
            self._sampled_inside = True
            self._pythons.excuse(record["process"])
            self._inside.add_samples(record["process"], record["samples"])

    def _notes(self, problems: set[str]) -> list[str]:
        notes = [from_inside.NOTE] if self._sampled_inside else []
        return notes + [
            f"A Python has no lines, because {problem}.{_REFUSAL_FIX if problem == REFUSED else ''}"
            for problem in sorted(problems)
        ]

    def _write(self) -> None:
        folder, hits = self._record.folder, self._hits
        problems = self._pythons.problems()
        if hits.changed and hits.files:
            atomic.replace_file(os.path.join(folder, layout.LPROF), hits.to_lprof())
        if (
            hits.changed
            or self.tables.changed
            or self._regions.changed
            or problems != self._problems
        ):
            cells = vars(self.tables.to_file()) | vars(hits.to_file())
            cells["notes"] += self._notes(problems)
            content = ProfileFile(**cells, regions=self._regions.rows()).to_json(compact=True)
            atomic.replace_file(os.path.join(folder, layout.PROFILE), content)
            hits.changed = self.tables.changed = self._regions.changed = False
            self._problems = problems
