"""The few lines that hpcprof adds to a job's standard error."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

# The logger's exit status when it has already given the job's one warning.
WARNED = 3


def say(message: str) -> None:
    from hpcprof.text import printable

    if sys.stderr is None:  # it was closed, so descriptor 2 may now be a file of our own
        return
    with suppress(OSError):
        os.write(2, f"hpcprof: {printable(message)}\n".encode())


def end_line() -> None:
    """Ends a last line that the job left open in its error file, so that ours start their own."""
    with suppress(OSError):
        if sys.stderr and os.path.isfile("/proc/self/fd/2"):
            with open("/proc/self/fd/2", "rb") as errors:
                errors.seek(-1, os.SEEK_END)
                if errors.read(1) != b"\n":
                    os.write(2, b"\n")


def warn_incomplete(problem: str) -> None:
    say(f"warning: {problem}, so the record is incomplete. The job is unaffected.")


def cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}".removesuffix(": ")
