"""Walks an interpreter's list of threads while it runs."""

from __future__ import annotations

from typing import NamedTuple

from hpcprof.agent.stacks.code import CodeReader, Position
from hpcprof.agent.stacks.frames import LinkedFrames, StackedFrames
from hpcprof.agent.stacks.memory import Memory, StructFields, Torn
from hpcprof.agent.stacks.runtime import PythonRuntime

_MOST_THREADS = 4096
_MOST_INTERPRETERS = 256
_TRIES = 6
_LISTINGS_BETWEEN_FORGETTING = 128


class ThreadState(NamedTuple):
    address: int
    handle: int  # the pthread_t
    native_id: int  # 0 before 3.11
    chunk: int


class Interpreter:
    """Every read may raise Torn or Gone."""

    def __init__(self, memory: Memory, runtime: PythonRuntime) -> None:
        self.memory, self.runtime = memory, runtime
        self._layout = layout = runtime.layout
        self._interpreter = StructFields((layout.next_interpreter, "Q"), (layout.first_thread, "Q"))
        # A field that a version lacks is read from elsewhere, and its value is not used.
        spare = (layout.thread_handle, "Q")
        self._thread = StructFields(
            *((offset, "Q") for offset in (layout.next_thread, layout.thread_interpreter)),
            spare,
            (layout.thread_id, "Q") if layout.thread_id else spare,
            (layout.thread_frame, "Q"),
            (layout.thread_chunk, "Q") if layout.thread_chunk else spare,
        )
        reader = StackedFrames if layout.thread_chunk else LinkedFrames
        self._frames = reader(memory, layout, CodeReader(memory, layout, runtime.types))
        self._listings = 0

    def threads(self) -> list[ThreadState]:
        """Those that are running Python, oldest first, over all of the process's interpreters."""
        memory, layout = self.memory, self._layout
        self._listings += 1
        if self._listings % _LISTINGS_BETWEEN_FORGETTING == 0:
            self._frames.forget()
        found: list[ThreadState] = []
        interpreter = memory.word(self.runtime.address + layout.first_interpreter)
        visited = 0
        for _ in range(_MOST_INTERPRETERS):
            if not interpreter:
                found.reverse()
                return found
            following, address = self._interpreter.read(memory, interpreter)
            while address:
                after, owner, handle, native_id, frame, chunk = self._thread.read(memory, address)
                visited += 1
                if owner != interpreter or visited > _MOST_THREADS:
                    raise Torn
                if frame:
                    native_id = native_id if layout.thread_id else 0
                    chunk = chunk if layout.thread_chunk else 0
                    found.append(ThreadState(address, handle, native_id, chunk))
                address = after
            interpreter = following
        raise Torn

    def stack(self, thread: ThreadState) -> list[Position]:
        """Outermost first. A torn read is tried again, or short calls would be missed."""
        for _ in range(_TRIES - 1):
            try:
                return self._frames.stack(thread.address, thread.chunk)
            except Torn:
                continue
        return self._frames.stack(thread.address, thread.chunk)
