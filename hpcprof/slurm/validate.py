"""Option values that sbatch refuses on any cluster, each with its fix."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection

from hpcprof.slurm import values
from hpcprof.slurm.options import MEMORY_OPTIONS, TAKES_VALUE, OptionError, UnfamiliarValue
from hpcprof.text import listed
from hpcprof.units import UNIT_SECONDS

_COUNTS = """
    cpus-per-gpu cpus-per-task mincpus ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node
    ntasks-per-socket
"""
_MAIL = "none|begin|end|fail|requeue|all|invalid_depend|stage_out|time_limit(_[589]0)?|array_tasks"
_SIGNALS = "hup|int|quit|abrt|kill|alrm|term|usr[12]|urg|cont|stop|tstp|tt(in|ou)|xcpu|chld|pipe"
_LAYOUT = r"(block|cyclic|arbitrary|plane|pack|nopack|\*)"

# What each value must match in full, in any case, and how to say so.
_PATTERNS = {
    **dict.fromkeys(_COUNTS.split(), (r"\s*\+?0*[1-9]\d*", "a whole number, 1 or more")),
    "array": (r"\[?\d+(-\d+(:\d+)?)?(,\d+(-\d+(:\d+)?)?)*,?\]?(%\d*)?", "indexes such as 0-9%2"),
    "distribution": (rf"{_LAYOUT}([:,=].*)?", "block, cyclic, plane=N or arbitrary"),
    "exclusive": (
        "|user|mcs|topo|allocation|exclusive|oversubscribe",
        "--exclusive alone, or =user",
    ),
    "mail-type": (rf"(.*,)?({_MAIL})(,.*)?", "events such as END,FAIL"),
    "nodes": (r"\+?\d+[km]?([-,:]\d+[km]?)*", "a count such as 2, or a range such as 2-4"),
    "open-mode": ("[at].*", "append or truncate"),
    "profile": (r".*(all|none|energy|task|lustre|network).*", "task or all, or use --profiler"),
    "signal": (rf"([RB]{{1,2}}:)?(\d+|(sig)?({_SIGNALS}))(@\d*)?", "a signal such as B:USR1@60"),
}
# New releases of Slurm add values to these options.
_OPEN_ENDED = ("distribution", "exclusive", "mail-type", "open-mode", "signal")


def check_for_any_release(name: str, value: str | None) -> None:
    """Raise OptionError only if no release of sbatch could take this value."""
    with contextlib.suppress(UnfamiliarValue):
        check_value(name, value)


def check_value(name: str, value: str | None) -> None:
    """Raise OptionError if sbatch would refuse this value."""
    if value is None or (name, value) == ("requeue", "expedite"):
        return
    if TAKES_VALUE.get(name) is False:
        raise UnfamiliarValue(f"--{name} takes no value.", f"Write --{name} alone.")
    if fix := _fix(name, value):
        is_open = name in _OPEN_ENDED and re.fullmatch(r"\w[\w:,@=-]*", value)
        raise (UnfamiliarValue if is_open else OptionError)(
            f"'{value}' is not a valid --{name}.", fix
        )


def check_memory_options(names: Collection[str]) -> None:
    given = [f"--{name}" for name in MEMORY_OPTIONS if name in names]
    if len(given) > 1:
        raise OptionError(f"{listed(given)} cannot be used together.", "Keep one of them.")


def _fix(name: str, value: str) -> str | None:
    if name in ("time", "time-min"):
        return None if _parses(values.parse_time_limit, value) else _time_fix(name, value)
    if name in (*MEMORY_OPTIONS, "tmp"):
        return None if _parses(values.parse_memory, value) else _memory_fix(name, value)
    pattern, wanted = _PATTERNS.get(name, ("(?s:.*)", ""))
    if not re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE):
        return f"Write {wanted}."
    if name in ("array", "nodes"):
        for low, high in re.findall(r"(\d+)-(\d+)(?![\dkmKM])", value):
            if int(low) > int(high):
                return f"Put the smaller number first: {high}-{low}."
    return None


def _parses(parse: Callable[[str], object], value: str) -> bool:
    try:
        parse(value)
    except ValueError:
        return False
    return True


def _time_fix(name: str, value: str) -> str:
    part = r"(\d{1,9}(?:\.\d+)?) ?(d|h|m|s)[a-z]* ?"
    if re.fullmatch(f"(?:{part})+", value.lower()):
        seconds = sum(float(n) * UNIT_SECONDS[unit] for n, unit in re.findall(part, value.lower()))
        return f"Write --{name}={values.format_time_limit(seconds)}."
    return "Write minutes, HH:MM:SS or D-HH:MM:SS."


def _memory_fix(name: str, value: str) -> str:
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMGT])I?B?", value.upper()):
        size = float(match[1]) * values.parse_memory(f"1024{match[2]}") / 1024
        return f"Write --{name}={values.format_memory(size)}."
    return "Write a whole number with K, M, G or T, such as 4G."
