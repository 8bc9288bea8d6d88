"""How this interpreter was started, found out before its program runs."""

from __future__ import annotations

import os
import sys

# Programs whose work is to run other code. Their own lines are of no interest.
_LAUNCHERS = frozenset(
    (
        *("accelerate", "deepspeed", "horovod", "mpi4py", "submitit", "torch"),
        *("dask", "distributed", "joblib", "loky", "ray"),
        *("IPython", "ipykernel", "ipykernel_launcher", "jupyter_core", "nbconvert", "papermill"),
        *("_pytest", "coverage", "hpcprof", "kernprof", "pyinstrument", "pytest"),
        *("conda", "hatch", "mamba", "pdm", "pip", "pipenv", "poetry"),
    )
)
_WORKER_SIGNS = (b"from multiprocessing.", b"loky.backend")
_MAX_SOURCE_BYTES = 4 << 20
_MAX_STUB_BYTES = 1000
_INSTALLERS_STUB = b"sys.argv[0] ="


def read_source(path: str) -> bytes:
    """Empty for anything but a plain file: reading a pipe would take the program from Python."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_MAX_SOURCE_BYTES)
    except OSError:
        pass
    return b""


class Entry:
    def __init__(self) -> None:
        first = getattr(sys, "argv", [""])[0]
        self.source = b""
        self.script: str | None = None  # as its code object names it, but for a leading folder
        module = ""
        if first in ("-c", "-m"):
            word = _word_before_arguments()
            self.worker = any(sign in word for sign in _WORKER_SIGNS)
            if first == "-m":
                joined = word.startswith(b"-")  # as in -umpackage
                module = os.fsdecode(word.partition(b"m")[2] if joined else word)
            elif not self.worker:
                self.source, self.script = word, "<string>"
        else:
            self.worker = False
            self.source = read_source(first)
            module = _module_behind_stub(first, self.source)
            if not module or _INSTALLERS_STUB not in self.source:
                self.script = "<stdin>" if first in ("", "-") else first
        self.program = module.partition(".")[0]
        self.package = "" if self.program in _LAUNCHERS else self.program


def _word_before_arguments() -> bytes:
    """The value of -c or -m, which sys.argv leaves out."""
    words = read_source("/proc/self/cmdline").split(b"\0")[:-1]
    return words[-len(sys.argv)] if len(words) >= len(sys.argv) else b""


def _module_behind_stub(path: str, source: bytes) -> str:
    """The module that a console script hands over to: it ends by calling what it imported."""
    if len(source) > _MAX_STUB_BYTES or path.endswith(".py"):
        return ""
    last = source.rstrip().rpartition(b"\n")[2].rpartition(b": ")[2].strip()
    called = last.rpartition(b"xit(")[2].partition(b"(")[0].partition(b".")[0]
    for line in source.splitlines():
        words = line.split()
        if words[:1] == [b"from"] and words[2:] == [b"import", called]:
            return os.fsdecode(words[1])
    return ""
