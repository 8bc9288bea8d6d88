"""One process, for as long as it runs one program: its memory, and the lines that took it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import pairwise

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.growth.catches import Catches
from hpcprof.agent.growth.holdings import Group, Holdings
from hpcprof.agent.growth.layers import Layers
from hpcprof.agent.growth.own_pages import OwnPages
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.profile.pythons import Python
from hpcprof.agent.stacks.memory import Gone
from hpcprof.agent.stacks.threads import ThreadSample
from hpcprof.record.memory_files import NOTABLE_SHARE, HolderRow
from hpcprof.record.profile_files import Frame

_LEAST_HEIGHT_BYTES = 4 << 20

Glimpses = Sequence[Sequence[ThreadSample]]


class Watched:
    def __init__(
        self,
        process: TrackedProcess,
        parent: Watched | None,
        holdings: Holdings,
        copy_budget: Budget,
    ) -> None:
        self.process, self.parent = process, parent
        self.program = (process.stat.name, process.stat.forked)
        self.python: Python | None = None
        inherited = 0
        if parent and process.stat.forked:
            inherited = max(parent.pages.anonymous, (procfs.resident(parent.process.pid) or [0])[0])
        self.pages: OwnPages = OwnPages(process.pid, inherited, copy_budget)
        self._holdings = holdings
        self.layers, self.catches = Layers(holdings, self._group()), Catches()
        self.read_at = 0.0  # as all its times, in seconds since the job began
        self.taking_since: float | None = None
        self.faults_at_reading = -1
        self._chased: set[Frame | None] = set()  # the lines that ran at the end of the last chase
        self._faults_at_burst: list[int] = []

    def _group(self) -> Group:
        name, parent, place = self.program[0], self.parent, self.process.script_line
        # The script's line may be one that only its shell ran, which is no parent of workers.
        is_worker = parent and (
            self.program[1] or (parent.program[0] == name and parent.process.script_line == place)
        )
        if parent and is_worker:
            name = parent.layers.group.name
        line = Frame(*place, "", shell=True) if place else None
        return self._holdings.admitted(Group(name, bool(is_worker), line))

    def read(
        self, now: float, mapped_by_others: Callable[[], int], after_change: Callable[[], None]
    ) -> None:
        self.faults_at_reading = self.process.stat.page_faults
        if (levels := self.pages.read(mapped_by_others)) is None:
            return
        highest, level = levels
        layers, catches = self.layers, self.catches
        if (group := self._group()) != layers.group:
            layers.move_to(group)
        if catches.close_reading(now):
            layers.settle(catches.shares_at)
        rise = max(highest - layers.bytes, 0.0)
        sizes = catches.share_out(rise, self.read_at, now, self._chased)
        self._chased = set()
        if rise:
            # A program or a library's worker takes memory for the line that waits for it.
            has_lines = self.python and (self.python.ran_own_code or any(sizes))
            layers.rise(sizes if has_lines else {self._caller(): rise}, now)
            after_change()
        if layers.bytes > level:
            layers.fall(layers.bytes - level)
            after_change()
        is_taking = rise and catches.is_taking
        self.taking_since = (self.taking_since or now) if is_taking else None
        self.read_at = now

    def is_new_height(self, change: int) -> bool:
        """These come ever more rarely, so each can be read whatever the budget."""
        most = self.layers.most
        return self.layers.bytes + change > most + max(NOTABLE_SHARE * most, _LEAST_HEIGHT_BYTES)

    def chase(self, now: float, pauses: Sequence[float]) -> None:
        """A few glimpses in quick succession, to catch the line that is taking memory."""
        if not (self.python and (reader := self.python.reader)):
            return
        try:
            glimpses = [reader.sample(now)]
            for pause in pauses:
                if not any(thread.running for thread in glimpses[-1]):
                    break
                time.sleep(pause)
                glimpses.append(reader.glimpse())
        except Gone:
            return
        self._chased = {self._line_of(thread) for thread in glimpses[-1] if thread.running}
        self._catch(glimpses, 0.0)

    def see_burst(self, glimpses: Glimpses, seconds: float) -> bool:
        """They stand for ``seconds`` of the job. False if it has had no fault since the last."""
        before, self._faults_at_burst = self._faults_at_burst, [t.page_faults for t in glimpses[-1]]
        if before != self._faults_at_burst:
            self._catch(glimpses, seconds / max(len(glimpses) - 1, 1))
        return before != self._faults_at_burst

    def _catch(self, glimpses: Glimpses, a_gap_stands_for: float) -> None:
        for earlier, later in pairwise(glimpses):
            for first, second in zip(earlier, later, strict=False):
                gap = second.taken_at - first.taken_at
                if first.thread != second.thread or not (first.stack and second.stack and gap > 0):
                    continue
                size = (second.page_faults - first.page_faults) * procfs.PAGE_BYTES
                if size > 0:  # a huge page is one fault
                    size = max(size, second.rss_bytes - first.rss_bytes)
                ends = [(t, all_) for t, all_ in ((first, earlier), (second, later)) if t.running]
                for thread, threads in ends:
                    line = self._line_of(thread) or self._waiting_line(threads)
                    likely = self.catches.add(line, size / len(ends), gap)
                    if line and likely:
                        self._holdings.lines[line].touched += likely / gap * a_gap_stands_for

    def _line_of(self, thread: ThreadSample) -> Frame | None:
        paths = self.python.paths if self.python else None
        own = () if paths is None else paths[thread.stack].own
        return next((frame for frame in reversed(own) if frame.own), None)

    def _waiting_line(self, threads: Sequence[ThreadSample]) -> Frame | None:
        """That of the main thread, if it waits while others work for it."""
        main = next((thread for thread in threads if thread.cpu_seconds is None), None)
        return self._line_of(main) if main and not main.running else None

    def _caller(self) -> Frame | None:
        above = self.parent
        while above and not (above.python and above.python.ran_own_code):
            above = above.parent
        try:
            reader = above.python.reader if above and above.python else None
            return above._waiting_line(reader.glimpse()) if above and reader else None
        except Gone:
            return None

    def row(self, gone_by: float | None = None) -> HolderRow:
        layers = self.layers
        line = layers.rising_line or layers.group.script_line
        return HolderRow(
            pid=self.process.pid,
            name=self.program[0],
            most_bytes=round(layers.most),
            last_bytes=round(max(layers.bytes, 0)),
            last_rss_bytes=self.pages.rss,
            gone_by_seconds=gone_by and round(gone_by, 3),
            file=line.file if line else None,
            line=line.line if line else None,
            limit=self.pages.limit,
        )
