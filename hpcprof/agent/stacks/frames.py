"""Reads one thread's frames while the thread goes on calling and returning.

A call can begin or end between two reads. Throwing such a sample away would cheat the lines that
make short calls, so each reader keeps all that it can be sure of.
"""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.agent.stacks.code import CodeReader, Position
from hpcprof.agent.stacks.layouts import Layout
from hpcprof.agent.stacks.memory import Memory, StructFields, Torn

MOST_FRAMES = 4096

_CHUNK_BYTES = 16 << 10
_CHUNK_HEADER = 24  # a thread's first chunk leaves one more word unused
_ROOM_FOR_NEW_CALLS = 2048
_IN_GENERATOR = 1
_FIRST_SHIM_OWNER = 3  # from this owner on, a frame marks a call from C and has no line
_WITHOUT_TAG = ~3
# Up to 3.13, a frame that is executing has -1 for its stack's height.
_EXECUTING, _EXECUTING_OFFSET = b"\xff" * 4, 64
_RETURN_OPCODES = {11: (75, 83), 12: (75, 83, 121), 13: (35, 36, 103), 14: (34, 35), 15: (32, 33)}

_RawFrame = tuple[int, ...]  # caller, code, instruction, globals, and then what a version adds


class LinkedFrames:
    """Before 3.11, each frame is an object of its own that points to its caller."""

    def __init__(self, memory: Memory, layout: Layout, codes: CodeReader) -> None:
        self._memory, self._layout, self._codes = memory, layout, codes
        self._frame = StructFields(
            *((layout.frame_caller, "Q"), (layout.frame_code, "Q")),
            *((layout.frame_position, "i"), (layout.frame_globals, "Q")),
        )
        self._last: dict[int, tuple[Sequence[_RawFrame], list[Position]]] = {}
        self._roots: dict[int, int] = {}

    def forget(self) -> None:
        self._codes.forget()
        self._last.clear()

    def stack(self, thread: int, chunk: int) -> list[Position]:
        memory, read = self._memory, self._frame.read
        found: dict[int, _RawFrame] = {}
        address = memory.word(thread + self._layout.thread_frame)
        while address and len(found) < MOST_FRAMES:
            if address in found:
                raise Torn
            found[address] = frame = read(memory, address)
            address = frame[0]
        frames = [*reversed(found.values())]
        if frames and not address:
            self._confirm_root(thread, frames[0][1])
        before, positions = self._last.get(thread, ((), []))
        # The callers seldom move. The innermost frame is read anew even if it has not.
        kept, most = 0, min(len(frames) - 1, len(before))
        while kept < most and frames[kept] == before[kept]:
            kept += 1
        scale = 2 if self._layout.minor == 10 else 1
        positions = positions[:kept] + [
            (self._codes.read(code, namespace)[0], scale * instruction)
            for _, code, instruction, namespace in frames[kept:]
        ]
        self._last[thread] = frames, positions
        return positions

    def _confirm_root(self, thread: int, code: int) -> None:
        """A frame that has just ended or yielded has no caller, and could be taken for the root."""
        if len(self._roots) > MOST_FRAMES:
            self._roots.clear()
        before = self._last.get(thread, ((), []))[0]
        suspected, self._roots[thread] = self._roots.get(thread), code
        if code != suspected and not (before and before[0][1] == code):
            raise Torn


class StackedFrames:
    """From 3.11, frames lie side by side in a chunk, so one read shows them all at one instant.

    Only generators, calls from C and the frames of older chunks have to be reached by their links.
    """

    def __init__(self, memory: Memory, layout: Layout, codes: CodeReader) -> None:
        self._memory, self._layout, self._codes = memory, layout, codes
        self._frame = StructFields(
            *((layout.frame_caller, "Q"), (layout.frame_code, "Q")),
            *((layout.frame_position, "Q"), (layout.frame_globals, "Q")),
            (layout.frame_owner or 0, "b"),
            *([(layout.frame_copy, "i")] if layout.frame_copy else []),
        )
        self._callers: dict[_RawFrame, tuple[Position, int]] = {}
        self._anchors: dict[int, int] = {}  # the frame in the chunk that last ran each generator
        self._extent = 0  # the furthest into a chunk that a frame has been

    def forget(self) -> None:
        self._codes.forget()
        self._callers.clear()
        self._anchors.clear()

    def stack(self, thread: int, chunk: int) -> list[Position]:
        memory, layout = self._memory, self._layout
        # This is read first, because a read blocks while the program maps memory, and that would
        # bias the moment of the sample.
        size = min(self._extent + _ROOM_FOR_NEW_CALLS, _CHUNK_BYTES)
        block = memory.read(chunk, size) if chunk else b""
        top = memory.word(thread + layout.thread_frame)
        if top and layout.c_frame_frame is not None:
            top = memory.word(top + layout.c_frame_frame)
        if not (top and chunk):
            return self._positions(self._outside_chunk(top, 0)[0])
        try:
            inner, anchor = self._outside_chunk(top, chunk)
        except Torn:
            # Up to 3.12 the way to the top leads over the C stack, which a call from C soon leaves.
            executing = block.rfind(_EXECUTING) - _EXECUTING_OFFSET
            if top in self._anchors:
                inner, anchor = [], self._anchors[top]
            elif layout.c_frame_frame is not None and executing > 0:
                inner, anchor = [], chunk + executing
            else:
                raise
        if not anchor:
            return self._positions(inner)
        if inner:
            self._anchors[top] = anchor
        self._extent = max(self._extent, (anchor - chunk) % _CHUNK_BYTES)
        if not 0 <= anchor - chunk <= size - self._frame.size:
            raise Torn
        positions, innermost = self._in_chunk(block, chunk, anchor)
        return positions + self._positions(inner) if inner and innermost == anchor else positions

    def _outside_chunk(self, address: int, chunk: int) -> tuple[list[_RawFrame], int]:
        """The frames from ``address`` down to one in the chunk, and that one's address, or 0."""
        found: dict[int, _RawFrame] = {}
        while address and not 0 <= address - chunk < _CHUNK_BYTES:
            if address in found:
                raise Torn
            if len(found) == MOST_FRAMES:
                return [*found.values()], 0
            found[address] = frame = self._frame.read(self._memory, address)
            address = frame[0]
            if not address and frame[4] == _IN_GENERATOR:
                raise Torn  # it has just yielded, and lost its caller
        return [*found.values()], address

    def _positions(self, frames: list[_RawFrame]) -> list[Position]:
        shown = (frame for frame in reversed(frames) if frame[4] < _FIRST_SHIM_OWNER)
        return [(self._callers.get(frame) or self._resolve(frame))[0] for frame in shown]

    def _in_chunk(self, block: bytes, chunk: int, anchor: int) -> tuple[list[Position], int]:
        """``anchor`` was the innermost just after ``block`` was read. Returns that of the block."""
        size, is_first = self._frame.size, not any(block[:8])
        # From 3.14 a frame loses its code as it ends. Before, all that it held stays behind.
        forgets_code = self._layout.minor >= 14
        executing = -1 if forgets_code else block.rfind(_EXECUTING) - _EXECUTING_OFFSET
        last = len(block) - size if forgets_code else max(executing, anchor - chunk)
        positions: list[Position] = []
        at, below = _CHUNK_HEADER + 8 * is_first, 0
        while at <= min(last, len(block) - size):
            frame = self._frame.unpack(block, at)
            is_caller = at < anchor - chunk
            try:
                position, length = (is_caller and self._callers.get(frame)) or self._resolve(frame)
                if at > executing and self._has_returned(frame, is_caller):
                    break
            except Torn:
                if at <= executing or not below:
                    raise
                break
            if frame[0] != below:
                positions += self._between(frame[0], chunk, below)
            if is_caller:
                self._callers[frame] = position, length
            positions.append(position)
            at, below = at + length, chunk + at
        return positions, below

    def _has_returned(self, frame: _RawFrame, is_caller: bool) -> bool:
        if is_caller and frame in self._callers:
            return False
        return self._memory.read(frame[2], 1)[0] in _RETURN_OPCODES[self._layout.minor]

    def _between(self, caller: int, chunk: int, below: int) -> list[Position]:
        """These are read later than the chunk. If they have gone, the rest still holds."""
        try:
            frames, reached = self._outside_chunk(caller, chunk)
            return self._positions(frames) if reached == below else []
        except Torn:
            if below:
                return []
            raise

    def _resolve(self, frame: _RawFrame) -> tuple[Position, int]:
        """Also gives the frame's length."""
        layout, address = self._layout, frame[1] & _WITHOUT_TAG
        if not address:
            raise Torn
        code, instruction_bytes, value_bytes = self._codes.read(address, frame[3])
        start = address + (layout.code_instructions or 0)
        if layout.code_copies and frame[5]:
            start = self._memory.word(
                self._memory.word(address + layout.code_copies) + 8 + 8 * frame[5]
            )
        if not (-2 <= frame[2] - start < instruction_bytes and value_bytes >= 0):
            raise Torn
        return (code, frame[2] - start), layout.frame_locals + value_bytes
