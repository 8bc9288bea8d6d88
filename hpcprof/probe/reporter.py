"""The thread that sends a tracer's counts, or the fallback's samples, to the agent.

A process has it only if it needs one of those.
"""

from __future__ import annotations

import gc
import sys
from _signal import SIGKILL, SIGTERM  # type: ignore[import-not-found]
from _thread import RLock, get_ident
from posix import getpid
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID, clock_gettime

from .background import Background
from .handshake import Handshake
from .invocation import is_embedded
from .positions import thread_positions
from .spool import own_identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .message import Message
    from .ownership import Ownership
    from .positions import Threads
    from .sampler import InsideSampler
    from .spool import Spool

_PERIOD = 0.0125
_MAX_COST = 0.01  # of one core
_LONGEST_REST = 2.0
_REST_PER_STILLNESS = 1 / 8  # the end of a wait is seen at most this share of its length late
_LONGEST_TRACED_REST = 0.04  # a pool waits this long for each traced worker that it ends
_IDLE_CORES = 0.01
_SHORTEST_SEND_PERIOD = 0.05
_LONGEST_SEND_PERIOD = 1.0
_GOLDEN_RATIO = 0.6180339887
_OBJECTS_A_TICK = 100
_MOST_TICKS_PUT_OFF = 3


class Instrument:
    """The line tracer or a function profiler, as the reporter drives it."""

    depth: int | None = None  # how much of each stack `observe` needs

    def __init__(self, reporter: Reporter, spool: Spool, ownership: Ownership) -> None:
        self._reporter, self._spool, self._ownership = reporter, spool, ownership
        self._handshake = Handshake(spool)

    def observe(self, cpu: float, interpreting: bool, threads: Threads) -> None:
        """Called with each tick."""

    def attend(self, now: float) -> bool:
        """Called with each tick. True when another process is waiting for the figures."""
        return self._handshake.is_asked()

    def collect(self, exact: bool) -> Message:
        """What has been counted since the last call. Unless ``exact``, it may be put off."""
        raise NotImplementedError

    def after_fork(self) -> None:
        raise NotImplementedError

    def answer(self) -> None:
        self._handshake.answer()

    def finish(self) -> None:
        self._handshake.withdraw()

    def _report_before_end(self, event: str, args: tuple[Any, ...]) -> None:
        """For the audit events os.exec and os.kill, which lose a process's unsent figures."""
        if event == "os.exec" or (args[1] in (SIGTERM, SIGKILL) and args[0] == getpid()):
            self._reporter.flush()
        elif args[1] in (SIGTERM, SIGKILL):
            self._handshake.ask(args[0])


class Reporter:
    def __init__(self, spool: Spool) -> None:
        self.lock = RLock()
        self.tracer: Instrument | None = None
        self.sampler: InsideSampler | None = None
        self._spool = spool
        # A program that embeds Python may fork without telling it, and the child would then wait
        # for our thread for ever. So it gets no thread.
        self._is_embedded = is_embedded("self")
        self._begin()

    def _begin(self) -> None:
        self._pid, self._identity = getpid(), own_identity()
        self._started = self._sent = self._ticked = self._moved = clock_gettime(CLOCK_MONOTONIC)
        self._program_cpu = self._own_cpu = self._cost = self._jitter = self._due = 0.0
        self._put_off = 0
        self._threads: list[Background] = []  # one at most
        self._switching = RLock()
        self._finished = self._unsent = False
        self._places: dict[int, tuple[int, int]] = {}
        self._notes: list[str] = []

    def note(self, sentence: str) -> None:
        self._notes.append(sentence)

    def resume(self) -> None:
        with self._switching:
            if not (self._threads or self._finished or self._is_embedded):
                try:
                    self._threads.append(Background(self._step))
                except RuntimeError as error:
                    self.note(f"A process could not start the profiler's thread: {error}.")

    def pause(self) -> None:
        with self._switching:
            if self._threads:
                self._threads.pop().stop()

    def after_fork(self) -> None:
        """Start afresh in the child, without what its parent has yet to send."""
        self._spool.forget()
        self._begin()
        if self.sampler:
            self.sampler.after_fork()
        if self.tracer:
            self.tracer.after_fork()

    def flush(self) -> None:
        """From one of the program's threads, when the process may be about to go."""
        if self._pid == getpid() and self.lock.acquire(True, 2):
            try:
                if self.tracer:
                    self.tracer.observe(
                        clock_gettime(CLOCK_PROCESS_CPUTIME_ID), False, thread_positions()
                    )
                self._send(exact=True)
            finally:
                self.lock.release()

    def finish(self) -> None:
        self._finished = True
        self.flush()
        if self.tracer:
            self.tracer.finish()

    def _step(self) -> float | None:
        if self._finished or self._spool.abandoned:
            return None
        if _collection_is_near():
            # Let the program trigger the garbage collection, or its finalizers would run in this
            # thread.
            self._put_off += 1
            if self._put_off <= _MOST_TICKS_PUT_OFF:
                return _PERIOD
            if (3, 11) <= sys.version_info < (3, 11, 9):
                gc.collect(0)  # one that began inside sys._current_frames() could deadlock
        self._put_off = 0
        try:
            with self.lock:
                return self._tick(clock_gettime(CLOCK_MONOTONIC))
        except Exception as error:
            self.note(f"Profiling stopped early in a process, on {error!r}.")
            return None

    def _tick(self, now: float) -> float:
        tracer = self.tracer
        threads = thread_positions(tracer.depth if tracer and not self.sampler else None)
        threads.pop(get_ident(), None)
        places = {ident: (id(stack[0][0]), stack[0][1]) for ident, stack in threads.items()}
        moving, self._places = len(places.items() - self._places.items()), places
        own_cpu, cpu = map(clock_gettime, (CLOCK_THREAD_CPUTIME_ID, CLOCK_PROCESS_CPUTIME_ID))
        worked = cpu - own_cpu - self._program_cpu
        active = moving > 0 or worked > _IDLE_CORES * (now - self._ticked)
        if self.sampler and (active or self._unsent):
            if not self._unsent:
                # A move from one wait to another came at any time in the rest, so take its middle.
                since_move = worked if worked > _PERIOD else (now - self._ticked) / 2
                self.sampler.rested_until(now - since_move)
            self.sampler.add(now, threads)
        if self.sampler:
            self.sampler.switch.update(now - self._due, competing=moving > 1)
        asked = tracer is not None and tracer.attend(now)
        if tracer:
            tracer.observe(cpu, moving > 0, threads)
        # Send often at first, and whenever the process goes idle, because a pool kills its workers
        # without warning.
        went_idle = self._unsent and not active
        period = 0.0 if went_idle else min((now - self._started) / 8, _LONGEST_SEND_PERIOD)
        self._unsent = self._unsent or active
        if asked or now - self._sent >= max(period, _SHORTEST_SEND_PERIOD):
            self._send(exact=asked)
            self._unsent = active
        if tracer and asked:
            tracer.answer()
        self._cost += (min(max(own_cpu - self._own_cpu, 0.0), 0.002) - self._cost) / 16
        self._ticked, self._own_cpu, self._program_cpu = now, own_cpu, cpu - own_cpu
        self._moved = now if active else self._moved
        rest = self._rest(now)
        self._due = clock_gettime(CLOCK_MONOTONIC) + rest
        return rest

    def _rest(self, now: float) -> float:
        longest = _LONGEST_TRACED_REST if self.tracer else _LONGEST_REST
        period = max(_PERIOD, self._cost / _MAX_COST, (now - self._moved) * _REST_PER_STILLNESS)
        # Uneven, so as not to keep step with a loop.
        self._jitter = (self._jitter + _GOLDEN_RATIO) % 1
        return min(period, longest) * (0.75 + self._jitter / 2)

    def _send(self, exact: bool) -> None:
        self._sent = clock_gettime(CLOCK_MONOTONIC)
        record: Message = self.tracer.collect(exact) if self.tracer else {}
        if self.sampler and (samples := self.sampler.take()):
            record["samples"] = samples
        if self._notes:
            record["notes"], self._notes = self._notes, []
        if record:
            record["process"] = self._identity
            self._spool.queue(record)
        self._spool.send()


def _collection_is_near() -> bool:
    threshold = gc.get_threshold()[0]
    return gc.isenabled() and 0 < threshold < gc.get_count()[0] + _OBJECTS_A_TICK
