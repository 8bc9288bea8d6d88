"""Where each 64-bit CPython keeps the few fields that a stack is read from."""

from __future__ import annotations

import struct
from typing import NamedTuple

from hpcprof.agent.stacks.memory import Memory, Torn

OLDEST, NEWEST = 8, 15


class UnknownBuild(Exception):
    """Its message completes "because ..."."""


class Layout(NamedTuple):
    """Offsets in bytes. None stands for a field that this version lacks."""

    minor: int
    first_interpreter: int
    next_interpreter: int
    first_thread: int
    thread_frame: int  # in 3.11 and 3.12 it leads to a C frame, which leads to the frame
    thread_handle: int
    frame_caller: int
    frame_code: int
    frame_position: int
    frame_globals: int
    code_file: int
    code_name: int
    code_first_line: int
    code_lines: int
    code_bytes: int  # sizeof, which the live type object must confirm
    text_bytes: int  # of the header of an ASCII string
    thread_id: int | None = None
    thread_chunk: int | None = None
    c_frame_frame: int | None = None
    frame_owner: int | None = None
    frame_locals: int = 0
    frame_copy: int | None = None  # which thread's copy of the bytecode a free-threaded frame runs
    code_copies: int | None = None
    code_instructions: int | None = None
    next_thread: int = 8
    thread_interpreter: int = 16
    object_type: int = 8
    text_kind_bit: int = 2

    @property
    def header(self) -> int:
        """The size of every object's header, which the type ends."""
        return self.object_type + 8


# From each version's include/internal. Patch releases do not move them.
_3_8 = Layout(
    minor=8,
    first_interpreter=32,
    next_interpreter=0,
    first_thread=8,
    thread_frame=24,
    thread_handle=176,
    frame_caller=24,
    frame_code=32,
    frame_position=104,
    frame_globals=48,
    code_file=104,
    code_name=112,
    code_first_line=40,
    code_lines=120,
    code_bytes=176,
    text_bytes=48,
)
_3_11 = Layout(
    minor=11,
    first_interpreter=40,
    next_interpreter=0,
    first_thread=16,
    thread_frame=56,
    thread_handle=152,
    thread_id=160,
    thread_chunk=296,
    c_frame_frame=8,
    frame_caller=48,
    frame_code=32,
    frame_position=56,
    frame_globals=8,
    frame_owner=69,
    frame_locals=72,
    code_file=112,
    code_name=128,
    code_first_line=72,
    code_lines=136,
    code_instructions=184,
    code_bytes=184,
    text_bytes=48,
)
_3_12 = _3_11._replace(
    minor=12,
    first_thread=72,
    thread_handle=136,
    thread_id=144,
    thread_chunk=232,
    c_frame_frame=0,
    frame_caller=8,
    frame_code=0,
    frame_globals=24,
    frame_owner=70,
    code_first_line=68,
    code_instructions=192,
    code_bytes=192,
    text_bytes=40,
)
_FIXED = {
    8: _3_8,
    9: _3_8._replace(minor=9),
    10: _3_8._replace(minor=10, frame_position=96),
    11: _3_11,
    12: _3_12,
}

# From 3.13 the runtime begins with a table of its offsets. These are the places in that table, in
# words, for 3.13, 3.14 and 3.15. None is an entry that the version lacks.
_COOKIE = b"xdebugpy"
_FREE_THREADED = 2
_PUBLISHED: dict[str, tuple[int | None, ...]] = {
    "first_interpreter": (5, 5, 5),
    "next_interpreter": (8, 8, 8),
    "first_thread": (9, 9, 9),
    "next_thread": (21, 24, 24),
    "thread_interpreter": (22, 25, 25),
    "thread_frame": (23, 26, 26),
    "thread_handle": (24, 27, 30),
    "thread_id": (25, 28, 31),
    "thread_chunk": (26, 29, 32),
    "frame_caller": (29, 32, 40),
    "frame_code": (30, 33, 41),
    "frame_position": (31, 34, 42),
    "frame_locals": (32, 35, 43),
    "frame_owner": (33, 36, 44),
    "frame_copy": (None, 38, 46),
    "code_copies": (None, 49, 57),
    "code_file": (35, 40, 48),
    "code_name": (37, 42, 50),
    "code_lines": (38, 43, 51),
    "code_first_line": (39, 44, 52),
    "code_instructions": (43, 48, 56),
    "object_type": (45, 51, 59),
    "text_bytes": (70, 80, 92),
}
_PUBLISHED_WORDS = 128
_LARGEST_OFFSET = 1 << 16
_GLOBALS_AFTER_CALLER = 16
_BASIC_SIZE_AFTER_HEADER = 16


def find_layout(memory: Memory, minor: int, runtime: int, code_type: int) -> Layout:
    """The layout of this version, once the live process has confirmed it."""
    layout = _FIXED.get(minor) or _published(memory, minor, runtime)
    if not confirms(memory, layout, code_type):
        raise UnknownBuild(f"its build of Python 3.{minor} has a layout of its own")
    return layout


def confirms(memory: Memory, layout: Layout, code_type: int) -> bool:
    try:
        size = memory.word(code_type + layout.header + _BASIC_SIZE_AFTER_HEADER)
    except Torn:
        return False
    return size == layout.code_bytes


def _published(memory: Memory, minor: int, runtime: int) -> Layout:
    table = memory.read(runtime, 8 * _PUBLISHED_WORDS)
    words = struct.unpack(f"{_PUBLISHED_WORDS}Q", table)
    places = {name: each[minor - 13] for name, each in _PUBLISHED.items()}
    offsets = {name: words[place] for name, place in places.items() if place is not None}
    if not table.startswith(_COOKIE) or max(offsets.values()) > _LARGEST_OFFSET:
        raise UnknownBuild(f"its build of Python 3.{minor} does not publish its layout")
    copies = minor >= 14 and words[_FREE_THREADED]
    if not copies:
        offsets.pop("frame_copy", None)
        offsets.pop("code_copies", None)
    return Layout(
        minor=minor,
        frame_globals=offsets["frame_caller"] + _GLOBALS_AFTER_CALLER,
        code_bytes=offsets["code_instructions"],
        # In builds with per-thread bytecode, the flag before a string's kind takes a whole byte.
        text_kind_bit=8 if copies else 2,
        **offsets,
    )
