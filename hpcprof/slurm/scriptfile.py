"""A batch script as a file: what sbatch refuses before it reads any directive."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from hpcprof.slurm.problem import Problem
from hpcprof.textfile import read_limited, wide_text

# Slurm's own limit is 4 MiB unless a site raises it.
_MAX_BYTES = 16 << 20
_MENDED = "`hpcprof submit --from` mends this in its own copy."


def read_script(path: Path) -> tuple[str, list[Problem]]:
    """The text with a Windows editor's marks removed, and a problem for each kind of mark.

    ``to_bytes`` gives back every other byte as it was, valid UTF-8 or not.
    """
    content = sys.stdin.buffer.read() if str(path) == "-" else read_limited(path, _MAX_BYTES)
    problems = []
    text = wide_text(content)
    if text is not None:
        message = "The file is saved as UTF-16, which sbatch refuses."
        problems.append(Problem("encoding", "error", 1, message, f"Save it as UTF-8. {_MENDED}"))
    else:
        text = content.decode(errors="surrogateescape")
    if text.startswith("\ufeff"):
        text = text.lstrip("\ufeff")
        message = "The file starts with a byte order mark (BOM), which sbatch refuses."
        problems.append(Problem("bom", "error", 1, message, f"Save it without one. {_MENDED}"))
    if "\r" in text and "\n" not in text:
        text = text.replace("\r", "\r\n")
    if "\r\n" in text:
        line = line_at(text, text.index("\r\n"))
        text = re.sub("\r+\n", "\n", text)
        message = "The file has Windows line ends (CRLF), which sbatch refuses."
        problems.append(Problem("crlf", "error", line, message, f"Run dos2unix on it. {_MENDED}"))
    return text, problems


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
