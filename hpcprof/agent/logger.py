"""The logger's loop on one node: when to read and when to write."""

from __future__ import annotations

import contextlib
import math
import os
import select
import time
from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Protocol

from hpcprof.agent import clock, messages
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.notices import SignalNotices
from hpcprof.agent.observer import Observer
from hpcprof.agent.steps import StepWatch
from hpcprof.record import atomic
from hpcprof.record.node_files import NodeState

if TYPE_CHECKING:
    from hpcprof.agent.profile.recorder import ProfileRecorder

FLUSH_SECONDS = 5.0


class Role(Protocol):
    """What differs between the logger on the first node and those on the others."""

    def about_job(self, now: float) -> NodeState: ...
    def keep_sources(self, paths: set[str], texts: Mapping[str, bytes]) -> None: ...
    def warn(self, problem: str) -> None: ...


class Logger:
    def __init__(
        self,
        record: NodeRecord,
        role: Role,
        notices: SignalNotices,
        interval: float,
        *,
        in_slurm: bool,
    ) -> None:
        self.record = record
        self._role, self._notices = role, notices
        self._profile: ProfileRecorder | None = None
        self._observers: list[Observer] = []
        record.after_quick_reading = lambda now: self._after_reading("follow", now)
        self._period = min(interval, FLUSH_SECONDS)
        self._poll = select.poll()
        self._steps = StepWatch(record, self._poll, self._period) if in_slurm else None
        self._flush_at = 0.0
        self._is_writing = self._flushed_for_term = False

    def record_lines(self, start: Callable[[], ProfileRecorder]) -> None:
        try:
            self._profile = start()
            self._profile.after_burst = lambda it: self._each_observer(methodcaller("see", it))
        except Exception as error:
            self._give_up_lines(error)

    def observe(self, kind: type[Observer]) -> None:
        try:
            self._observers.append(kind(self.record, self._poll))
        except Exception as error:
            self.record.notes.append(f"{kind.subject} were not recorded: {messages.cause(error)}.")

    def run_until_readable(self, end_pipe: int) -> None:
        notices, steps = self._notices, self._steps
        clock.watch(lambda since: notices.was_suspended(since, was_writing=self._is_writing))
        # Early readings catch a job that is over within one interval.
        tick_at = clock.now() + min(self._period, 0.25)
        for descriptor in {end_pipe, notices.pipe or end_pipe}:
            self._poll.register(descriptor, select.POLLIN)
        while True:
            look_at = steps.next_look() if steps else math.inf
            self._sample_until(min(tick_at, look_at))
            ready, now = {descriptor for descriptor, _ in self._poll.poll(0)}, clock.now()
            if end_pipe in ready:
                return
            if notices.pipe in ready:
                notices.read()
            if ready:
                self._each_observer(methodcaller("wake", now, ready))
            # After a TERM, write at once, because a KILL may follow.
            is_urgent = notices.terminated and not self._flushed_for_term
            if now < tick_at and not is_urgent:
                if steps and (ready or now >= look_at):
                    steps.look(now, ready)
                continue
            self.record.ledger.read(now)
            self._after_reading("tick", now)
            self.record.tick(now)
            if steps:
                steps.follow(now, ready)
            tick_at = now + self._period - (now - self.record.origin + 0.01) % self._period + 0.01
            if now >= self._flush_at or is_urgent or self.record.nears_memory_limit:
                # Sooner at first, or a job that is killed young would leave next to nothing.
                pause = min(max((now - self.record.origin) / 3, 1.0), FLUSH_SECONDS)
                self._flush_at = now + pause - min(self._period, pause) / 2
                self._flushed_for_term |= is_urgent
                self._flush(now, complete=False)

    def finish(
        self,
        now: float,
        *,
        complete: bool,
        reaped: tuple[float, float] | None = None,
        largest_rss: int = 0,
    ) -> None:
        self.record.ledger.read(now, reaped)
        self._after_reading("tick", now)
        self.record.tick(now, last=True, largest_rss=largest_rss)
        self._flush(now, complete=complete)

    def _after_reading(self, method: str, now: float) -> None:
        """The observers come second, since they use each new process's line."""
        try:
            if self._profile:
                self._profile.follow_scripts(now)
        except Exception as error:
            self._give_up_lines(error)
        self._each_observer(methodcaller(method, now))

    def _sample_until(self, until: float) -> None:
        if not self._profile:
            self._wait(until)
            return
        try:
            self._profile.sample(until, self._wait)
        except Exception as error:
            self._give_up_lines(error)

    def _wait(self, until: float) -> bool:
        """Sleep until that time. True if woken early, as by the end of the job or of a task."""
        while True:
            look_at = min((observer.next_look for observer in self._observers), default=math.inf)
            timeout, began = max(min(until, look_at) - clock.now(), 0.0), time.thread_time()
            clock.expect_sleep(timeout)
            is_woken = bool(self._poll.poll(timeout * 1000))
            if look_at >= until and not is_woken:
                return False
            self.record.observed.own_cpu_seconds += time.thread_time() - began
            self._each_observer(partial(self._look, clock.now()))
            if is_woken:
                return True

    def _look(self, now: float, observer: Observer) -> None:
        observer.look(now)
        if observer.is_urgent:
            self._is_writing = True
            self._write_file_of(observer, final=False)
            clock.now()
            self._is_writing = False

    def _flush(self, now: float, *, complete: bool) -> None:
        """A disk that is full now may have room later, so a failed write is tried again."""
        self._is_writing = True
        self._each_observer(lambda observer: self._write_file_of(observer, final=complete))
        try:
            self._flush_lines(complete)
        except OSError as error:
            self._role.warn(f"cannot write the line profile ({messages.cause(error)})")
        except Exception as error:
            self._give_up_lines(error)
        try:
            self.record.write(self._role.about_job(now), complete=complete)
        except OSError as error:
            self._role.warn(f"cannot write to {self.record.folder} ({error.strerror})")
        # Read the clock while still writing, so that a hung disk is not taken for a suspension.
        clock.now()
        self._is_writing = False

    def _write_file_of(self, observer: Observer, *, final: bool) -> None:
        if (content := observer.to_file(final=final)) is not None:
            path = os.path.join(self.record.folder, observer.file)
            with contextlib.suppress(OSError):  # the state's write comes next, and warns of it
                atomic.replace_file(path, content.to_json(compact=True))

    def _each_observer(self, call: Callable[[Observer], None]) -> None:
        began = time.thread_time()
        for observer in list(self._observers):
            try:
                call(observer)
            except Exception as error:
                self._observers.remove(observer)
                observer.close()
                self.record.notes.append(f"{observer.subject} stop early: {messages.cause(error)}.")
        self.record.observed.own_cpu_seconds += time.thread_time() - began

    def _flush_lines(self, final: bool) -> None:
        if self._profile:
            urgent = self._notices.terminated or self.record.nears_memory_limit
            observed, paths = self.record.observed, self._profile.flush(final=final, urgent=urgent)
            paths.update(filter(os.path.isabs, observed.files))
            self._role.keep_sources(paths, observed.texts)

    def _give_up_lines(self, error: Exception) -> None:
        self._profile = None
        self.record.notes.append(f"Line profiling stopped early: {messages.cause(error)}.")
        self._role.warn(f"line profiling stopped ({messages.cause(error)})")
