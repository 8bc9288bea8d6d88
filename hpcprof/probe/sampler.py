"""Samples every thread's line and the process's CPU time, and sends them to the agent."""

from __future__ import annotations

import sys
from _thread import RLock, get_ident
from gc import get_threshold, set_threshold
from os import environ
from posix import getpid, getppid
from sys import _current_frames
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime

from .background import Background
from .pacing import Pace, SwitchInterval
from .ranks import count_local_ranks, find_rank
from .slices import Slicer
from .stacks import StackReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from .functions.base import FunctionProfiler
    from .ownership import Ownership
    from .spool import Spool
    from .stacks import Stack
    from .tracer import Tracer

_EDGES_PER_SECOND = 30  # over all the ranks of a node
_SHORTEST_SEND_PERIOD = 0.05
_LONGEST_SEND_PERIOD = 1.0


class Sampler:
    def __init__(self, spool: Spool, ownership: Ownership, worker: bool) -> None:
        self.lock = RLock()
        self.tracer: Tracer | FunctionProfiler | None = None
        self._spool = spool
        self._reader = StackReader(ownership)
        self._switch = SwitchInterval()
        self._rank = find_rank(environ, "SLURM_STEP_ID" in environ)
        self._edge_rate = max(1.0, _EDGES_PER_SECOND / count_local_ranks(environ))
        self._begin(worker)

    def _begin(self, worker: bool) -> None:
        """A worker works for another process, whose line answers for the cores."""
        self._worker = worker
        self._pid, self._main = getpid(), get_ident()
        self._started = self._sent = now = clock_gettime(CLOCK_MONOTONIC)
        cpu = clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
        self._slicer = Slicer(now, cpu, 0 if worker else self._edge_rate)
        self._pace = Pace()
        self._thread: Background | None = None
        self._finished = self._in_own_code = False
        self._positions: dict[int, tuple[int, int]] = {}
        self._thread_cpu: dict[int, float] = {}
        self._notes: list[str] = []

    def note(self, sentence: str) -> None:
        self._notes.append(sentence)

    def resume(self) -> None:
        if self._thread is None and not self._finished:
            try:
                self._thread = Background(self._run)
            except RuntimeError as error:
                self.note(f"A process was not sampled, since it could not start a thread: {error}.")

    def pause(self) -> None:
        thread, self._thread = self._thread, None
        if thread and self._pid == getpid():
            thread.stop()

    def after_fork(self, frame: FrameType | None) -> None:
        """Start afresh in the child, without its parent's samples."""
        self._spool.forget()
        self._switch.restore()
        self._begin(self._worker or bool(frame and self._reader.read(frame, main=False)))
        self._reader.cut_at(frame)
        if self.tracer:
            self.tracer.after_fork()

    def flush(self) -> None:
        """From one of the program's threads, when the process may be about to go."""
        if self._pid == getpid() and self.lock.acquire(True, 2):
            try:
                self._sample(clock_gettime(CLOCK_MONOTONIC), skip=0)
                self._queue(exact=True)
                self._spool.send()
            finally:
                self.lock.release()

    def finish(self) -> None:
        self._finished = True
        self.flush()
        if self.tracer:
            self.tracer.finish()

    def _run(self, thread: Background) -> None:
        try:
            while not (self._finished or self._spool.abandoned):
                due = clock_gettime(CLOCK_MONOTONIC) + self._pace.pause
                if not thread.rest(self._pace.pause):
                    return
                self.lock.acquire()  # `with` would allocate, and so could start a collection
                try:
                    self._tick(due)
                finally:
                    self.lock.release()
        except Exception as error:
            self.note(f"Sampling stopped early in a process, on {error!r}.")
        finally:
            self._switch.restore()

    def _tick(self, due: float) -> None:
        now, tracer = clock_gettime(CLOCK_MONOTONIC), self.tracer
        asked = tracer is not None and tracer.attend(now)
        # A collection that began in this thread would run the program's finalizers here, and in
        # Python 3.11 it can deadlock inside _current_frames.
        threshold = get_threshold()[0]
        set_threshold(0)
        try:
            was_working = self._in_own_code
            edge, moving = self._sample(now, skip=get_ident())
            self._switch.update(now - due, competing=moving > 1)
            send = asked or self._is_time_to_send(now, was_working and not self._in_own_code)
            if send:
                self._queue(exact=asked)
            # A traced worker must stay quick to answer, since its pool waits for it.
            dormant = self._worker and not (self._in_own_code or tracer)
            self._pace.update(moving > 0, dormant)
        finally:
            if get_threshold()[0] == 0:
                set_threshold(threshold)
        if edge:
            self._spool.ping(edge)
        if send:
            self._spool.send()
        if tracer and asked:
            tracer.answer()

    def _is_time_to_send(self, now: float, went_idle: bool) -> bool:
        """Early and often at first, since a kill gives no warning and pools end in one."""
        period = 0 if went_idle else min((now - self._started) / 8, _LONGEST_SEND_PERIOD)
        return now - self._sent >= max(period, _SHORTEST_SEND_PERIOD)

    def _sample(self, now: float, skip: int) -> tuple[float, int]:
        """Returns when a phase changed, if one did, and how many threads have moved."""
        cpu = clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
        stacks, moving = self._read_stacks(skip)
        main = stacks.pop(self._main, ())
        if not main and stacks:  # as when a library runs the user's code in a thread
            main = stacks.pop(next(reversed(stacks)))
        self._in_own_code = bool(main)
        if self.tracer:
            self.tracer.observe(cpu, interpreting=moving > 0)
        threads = self._with_cpu(stacks) if stacks or self._thread_cpu else []
        return self._slicer.add(now, cpu, self._pace.pause, main, threads), moving

    def _read_stacks(self, skip: int) -> tuple[dict[int, Stack], int]:
        """Frames go no further than this, since holding one keeps its variables alive."""
        frames = _current_frames()
        frames.pop(skip, None)
        stacks, positions = {}, {}
        while frames:
            ident, frame = frames.popitem()
            positions[ident] = (id(frame.f_code), frame.f_lasti)
            stack = self._reader.read(frame, ident == self._main)
            if stack:
                stacks[ident] = stack
        moving = len(positions.items() - self._positions.items())
        self._positions = positions
        return stacks, moving

    def _with_cpu(self, stacks: dict[int, Stack]) -> list[tuple[Stack, float]]:
        before, self._thread_cpu = self._thread_cpu, {}
        threads = []
        for ident, stack in stacks.items():
            self._thread_cpu[ident] = cpu = _thread_cpu_seconds(ident)
            threads.append((stack, max(0.0, cpu - before.get(ident, cpu))))
        return threads

    def _queue(self, exact: bool) -> None:
        self._sent = clock_gettime(CLOCK_MONOTONIC)
        slices = self._slicer.take()
        record: dict[str, object] = self.tracer.collect(exact) if self.tracer else {}
        if self._slicer.has_data:
            record["slices"] = slices
            # A program reports even when idle, since the agent waits to hear from it.
            self._slicer.has_data = not self._worker
        if self._notes:
            record["notes"], self._notes = self._notes, []
        if record:
            record["process"] = (self._pid, self._started, getppid(), self._rank, self._worker)
            self._spool.queue(record)


def _thread_cpu_seconds(ident: int) -> float:
    """By the kernel's clock id, since pthread_getcpuclockid crashes on a thread that has ended."""
    try:
        native_id = sys.modules["threading"]._active[ident]._native_id
        return clock_gettime((~native_id << 3) | 6)
    except (KeyError, AttributeError, TypeError, OSError):
        return 0.0
