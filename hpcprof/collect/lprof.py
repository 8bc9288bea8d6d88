"""Reads line_profiler's .lprof files and cProfile's .prof files."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpcprof.collect.files import LARGEST_FILE_BYTES
from hpcprof.collect.functions import merge_counted
from hpcprof.collect.loose_sources import SourceFinder
from hpcprof.collect.model import Job, Run
from hpcprof.collect.profile_model import CountedFunction, Profile, TracedFunction, TracedLine
from hpcprof.collect.rows import as_number
from hpcprof.collect.untrusted import Truncated, Unexpected, load_line_stats, load_marshal
from hpcprof.errors import HpcprofError
from hpcprof.textfile import read_limited

_MARSHAL_TABLE = (b"{", b"\xfb")


def read_profile_files(paths: Sequence[Path]) -> Run:
    """Bare profile files, merged. They say nothing of a job."""
    traced: list[TracedFunction] = []
    counted: list[CountedFunction] = []
    notes: list[str] = []
    finder = SourceFinder()
    for path in {path.resolve(): path for path in paths}.values():
        content = read_limited(path, LARGEST_FILE_BYTES)
        if path.suffix != ".lprof" and content.startswith(_MARSHAL_TABLE):
            counted += _parse_prof(content, path)
            continue
        functions = parse_lprof(content, path)
        if not any(function.lines for function in functions):
            notes.append(_why_no_lines(path, functions))
        finder.look_for(functions, path)
        traced += functions
    if notes and not counted and not any(function.lines for function in traced):
        raise HpcprofError(notes[0])
    profile = Profile(traced=merge_traced(traced), counted=merge_counted(counted))
    return Run(Job(), profile=profile, sources=finder.sources, notes=(*notes, *finder.notes))


def _why_no_lines(path: Path, functions: Sequence[TracedFunction]) -> str:
    if functions:
        return f"{path} is empty of timings: none of its @profile functions was called."
    return (
        f"{path} is empty of timings: kernprof records only functions marked with @profile. "
        "Mark some, or use `hpcprof run`, which needs no marks."
    )


def _cut_short(path: Path) -> HpcprofError:
    return HpcprofError(
        f"{path} is truncated: it was copied in part, or its job was killed while writing it. "
        "Copy it again, or rerun under hpcprof, which keeps a killed job's profile."
    )


def parse_lprof(content: bytes, path: Path) -> list[TracedFunction]:
    """``path`` is for messages."""
    _check_start(content, path)
    try:
        state = load_line_stats(content)
    except Truncated:
        raise _cut_short(path) from None
    except Unexpected as error:
        if "line_profiler." in str(error):
            raise _newer(path, f"it holds {error}") from None
        raise HpcprofError(
            f"{path} is not a line_profiler file: it holds {error}. Nothing in it was run, and "
            "it may be unsafe to open with other tools."
        ) from None
    unit, timings = as_number(state.get("unit")), state.get("timings")
    try:
        if not unit or not isinstance(timings, dict):
            raise ValueError
        # A small pickle can refer to one list many times, and so unpack to a huge table.
        if sum(map(len, timings.values())) > len(content):
            raise ValueError
        return [_traced_function(key, rows, unit) for key, rows in timings.items()]
    except (TypeError, ValueError):
        raise _newer(path, "its timings are laid out differently") from None


def _check_start(content: bytes, path: Path) -> None:
    if not content:
        raise HpcprofError(
            f"{path} is empty (0 bytes): its job was killed, or the disk was full, as it was "
            "written. Rerun under hpcprof, which keeps a killed job's profile."
        )
    if content.startswith(_MARSHAL_TABLE) and not content.lstrip(b"{ \r\n").startswith(b'"'):
        raise HpcprofError(
            f"{path} holds cProfile data, which kernprof writes when it is run without -l. "
            "Rename it to end in .prof for a table of functions, or rerun with `kernprof -l`."
        )
    if not content.startswith(pickle.PROTO):
        raise HpcprofError(
            f"{path} is not a line_profiler or cProfile file. Give the file that kernprof wrote, "
            "not its printed report; if it is compressed, unpack it first."
        )
    if content[1:2] > bytes([pickle.HIGHEST_PROTOCOL]):
        raise _newer(path, f"it uses pickle protocol {content[1]}")


def _newer(path: Path, sign: str) -> HpcprofError:
    return HpcprofError(
        f"{path} seems to be in a newer format than that of line_profiler 3.5 to 5.1: {sign}. "
        "Upgrade hpcprof, or view it with the line_profiler that wrote it."
    )


def _function_key(key: Any) -> tuple[str, int, str]:
    file, first_line, name = key
    if not (isinstance(file, str) and isinstance(name, str)):
        raise TypeError
    return file, _count(first_line), name


def _count(value: object) -> int:
    if not isinstance(value, int) or as_number(value) is None:
        raise ValueError
    return value


def _duration(value: Any) -> float:
    """A clock that steps back makes a small negative time."""
    if as_number(abs(value)) is None:
        raise ValueError
    return max(0.0, float(value))


def _traced_function(key: object, rows: Any, unit: float) -> TracedFunction:
    lines = (
        TracedLine(_count(line or 0), _count(hits), _duration(ticks) * unit)
        for line, hits, ticks in rows
        if line != -1  # an instruction that has no line
    )
    return TracedFunction(*_function_key(key), tuple(lines))


def merge_traced(functions: Iterable[TracedFunction]) -> tuple[TracedFunction, ...]:
    """From Python 3.11 a method's name includes its class, so the longer name stands for both."""
    names: dict[tuple[str, int, str], str] = {}
    merged: dict[tuple[str, int, str], dict[int, TracedLine]] = {}
    for function in functions:
        key = (function.file, function.first_line, function.name.rpartition(".")[2])
        names[key] = max(names.get(key, ""), function.name, key=len)
        lines = merged.setdefault(key, {})
        for line, hits, seconds in function.lines:
            _, hits_so_far, seconds_so_far = lines.get(line, (line, 0, 0.0))
            lines[line] = TracedLine(line, hits_so_far + hits, seconds_so_far + seconds)
    return tuple(
        TracedFunction(key[0], key[1], names[key], tuple(sorted(lines.values())))
        for key, lines in merged.items()
    )


def _parse_prof(content: bytes, path: Path) -> list[CountedFunction]:
    try:
        table: Any = load_marshal(content)
        functions = [
            CountedFunction(*_function_key(key), _count(calls), _duration(own), _duration(total))
            for key, (_, calls, own, total, _) in table.items()
        ]
    except Truncated:
        raise _cut_short(path) from None
    except (Unexpected, TypeError, ValueError):
        raise HpcprofError(
            f"{path} is not a cProfile file, or is damaged. "
            "Make one with `python -m cProfile -o FILE.prof script.py`."
        ) from None
    if not functions:
        raise HpcprofError(f"{path} is empty of timings: no function ran while it was recorded.")
    return functions
