"""A batch script as a file: what sbatch refuses before it reads any directive."""

from __future__ import annotations

import codecs
import re
import sys
from pathlib import Path

import webencodings

from hpcprof.errors import HpcprofError
from hpcprof.slurm.problem import Problem
from hpcprof.textfile import read_limited

# Slurm's own limit is 4 MiB unless a site raises it.
_MAX_BYTES = 16 << 20
_MENDED = "`hpcprof submit --from` mends this in its own copy."


def read_script(path: Path) -> tuple[str, list[Problem]]:
    """The text with a Windows editor's marks removed, and a problem for each kind of mark.

    ``to_bytes`` gives back every other byte as it was, valid UTF-8 or not.
    """
    content = sys.stdin.buffer.read() if str(path) == "-" else read_limited(path, _MAX_BYTES)
    try:
        text, encoding = webencodings.decode(content, "utf-8", "surrogateescape")
    except UnicodeDecodeError:
        raise HpcprofError(f"{path} is UTF-16, and is damaged. Save it again as UTF-8.") from None
    problems = []
    if encoding.name != "utf-8":
        message = "The file is saved as UTF-16, which sbatch refuses."
        problems.append(Problem("encoding", "error", 1, message, f"Save it as UTF-8. {_MENDED}"))
    elif content.startswith(codecs.BOM_UTF8):
        message = "The file starts with a byte order mark (BOM), which sbatch refuses."
        problems.append(Problem("bom", "error", 1, message, f"Save it without one. {_MENDED}"))
    text = text.lstrip("\ufeff")  # a file that was converted twice has a second mark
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
