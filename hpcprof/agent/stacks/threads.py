"""One sample of a Python process: each thread's stack, and whether it is running."""

from __future__ import annotations

import contextlib
import struct
import time
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.agent import procfs
from hpcprof.agent.stacks.code import Position
from hpcprof.agent.stacks.interpreter import Interpreter, ThreadState
from hpcprof.agent.stacks.memory import Gone, Torn

# Where a pthread_t keeps the kernel's id of its thread: glibc on x86-64 and elsewhere, then musl.
_ID_OFFSETS = (720, 208, 48, 32)
# A thread's CPU time lags by up to a clock tick, so one that wakes often must be read to be sure.
RESTING_SECONDS = 1.0


class ThreadSample(NamedTuple):
    thread: int  # the kernel's id, or any other that lasts
    stack: tuple[Position, ...]  # outermost first
    running: bool  # on a CPU or ready for one; otherwise it waits, perhaps for the GIL
    cpu_seconds: float | None  # since the thread began; None for the main thread
    fresh: bool = True  # False where an earlier sample has to serve again
    page_faults: int = 0  # the thread's, so far
    rss_bytes: int = 0  # the process's
    taken_at: float = 0.0  # by time.monotonic()


class _SampledThread:
    def __init__(self, pid: int, tid: int) -> None:
        self.tid = tid
        self.files = procfs.ThreadFiles(pid, tid)
        self.states: list[ThreadState] = []  # one for each interpreter that it has entered
        self.sample: ThreadSample | None = None
        self.resting: ThreadSample | None = None  # its last sample, while that still holds
        self.cpu_seconds: float | None = None
        self.ran_at = 0.0


class ThreadReader:
    def __init__(self, pid: int, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.settled = False  # the last sample was whole, so it holds until the process runs
        self.torn_at_first = 0  # samples that were torn before any was whole
        self._confirmed = False
        self._pid = pid
        self._states: list[ThreadState] = []
        self._threads: list[_SampledThread] = []
        self._outer_ids: dict[int, int] = {}
        self._in_container = len(procfs.nested_ids(f"/proc/{pid}")) > 1

    def sample(self, now: float) -> list[ThreadSample]:
        """The oldest thread first. One whose stack was torn has an empty stack."""
        self.settled = True
        # Stacks are read before the list of threads, so that no earlier read can bias the moment of
        # the sample.
        samples = [self._sample(thread, now) for thread in self._threads]
        try:
            states = self.interpreter.threads()
        except Torn:
            self._note_torn()
            return []
        if states == self._states:
            return samples
        taken = {
            tuple(thread.states): sample
            for thread, sample in zip(self._threads, samples, strict=True)
        }
        self._regroup(states)
        return [taken.get(tuple(each.states)) or self._sample(each, now) for each in self._threads]

    @property
    def at_work(self) -> int:
        return sum(not thread.resting for thread in self._threads)

    def glimpse(self) -> list[ThreadSample]:
        """Only the stacks and states, of the threads that the last sample found."""
        return [each.resting or self._read(each) for each in self._threads]

    def stacks_of(self, tids: Sequence[int]) -> dict[int, tuple[Position, ...]]:
        """Where these threads are now, between samples. Those that run no Python are left out."""
        try:
            if (states := self.interpreter.threads()) != self._states:
                self._regroup(states)
            return {each.tid: self._read(each).stack for each in self._threads if each.tid in tids}
        except (Torn, Gone):
            return {}

    def _sample(self, thread: _SampledThread, now: float) -> ThreadSample:
        thread.resting = None
        if len(self._threads) > 1 or thread.tid != self._pid:
            cpu = thread.files.cpu_seconds()
            if cpu is None or cpu != thread.cpu_seconds:
                thread.cpu_seconds, thread.ran_at = cpu, now
            elif thread.sample and now - thread.ran_at > RESTING_SECONDS:
                thread.resting = thread.sample
        return thread.resting or self._read(thread)

    def _read(self, thread: _SampledThread) -> ThreadSample:
        stack: list[Position] = []
        try:
            for state in thread.states:
                stack += self.interpreter.stack(state)
        except Torn:
            self._note_torn()
            stack = []
        if stack:
            self._confirmed, self.torn_at_first = True, 0
        cpu = None if thread.tid == self._pid else thread.cpu_seconds or 0.0
        running, faults, rss = thread.files.state()
        sample = ThreadSample(
            thread.tid, tuple(stack), running, cpu, True, faults, rss, time.monotonic()
        )
        thread.sample = sample if stack else None
        return sample

    def _note_torn(self) -> None:
        self.settled = False
        self.torn_at_first += not self._confirmed

    def _regroup(self, states: list[ThreadState]) -> None:
        """A state that a fork left behind has no thread in this process, and is passed over."""
        tids = procfs.thread_ids(self._pid)
        outer = self._by_inner_id(tids) if self._in_container else {tid: tid for tid in tids}
        before = {thread.tid: thread for thread in self._threads}
        grouped: dict[int, list[ThreadState]] = {}
        for state in states:
            if tid := outer.get(state.native_id) or self._id_in_handle(state.handle, outer):
                grouped.setdefault(tid, []).append(state)
        self._states = states
        self._threads = [before.get(tid) or _SampledThread(self._pid, tid) for tid in grouped]
        for thread in self._threads:
            thread.states = grouped[thread.tid]

    def _id_in_handle(self, handle: int, outer: dict[int, int]) -> int | None:
        for offset in _ID_OFFSETS:
            with contextlib.suppress(Torn):
                (inner,) = struct.unpack("i", self.interpreter.memory.read(handle + offset, 4))
                if inner in outer:
                    return outer[inner]
        return None

    def _by_inner_id(self, tids: list[int]) -> dict[int, int]:
        """A container with its own process ids knows its threads by other numbers."""
        inner = {outer: inner for inner, outer in self._outer_ids.items()}
        self._outer_ids = {
            inner.get(tid) or (procfs.nested_ids(f"/proc/{self._pid}/task/{tid}") or [0])[-1]: tid
            for tid in tids
        }
        self._outer_ids.pop(0, None)
        return self._outer_ids
