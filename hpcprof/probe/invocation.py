"""What a Python was started to run. The probe and the logger share this, so that they agree."""

from __future__ import annotations

import os
import sys

# Programs whose work is to run other code. Their own lines are of no interest.
LAUNCHERS = frozenset(
    (
        *("accelerate", "deepspeed", "horovod", "mpi4py", "submitit", "torch"),
        *("dask", "distributed", "joblib", "loky", "ray"),
        *("IPython", "ipykernel", "ipykernel_launcher", "jupyter_core", "nbconvert", "papermill"),
        *("jupyter", "nbclient", "snakemake"),
        *("_pytest", "coverage", "hpcprof", "kernprof", "pyinstrument", "pytest"),
        *("conda", "hatch", "mamba", "pdm", "pip", "pipenv", "poetry"),
    )
)
_WORKER_SIGNS = ("from multiprocessing.", "loky.backend")
_OPTIONS_WITH_VALUES = "cmWX"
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


class Invocation:
    def __init__(self, arguments: list[str] | None, workdir: str, root: str = "") -> None:
        """``arguments`` follow the interpreter's name, and are None for an embedded one.

        ``root`` leads to the process's own view of the files.
        """
        option, word = ("c", "") if arguments is None else program_of(arguments)
        self.workdir = workdir
        self.worker = bool(option) and any(sign in word for sign in _WORKER_SIGNS)
        self.source = b""
        self.script: str | None = None  # as its code object names it, but for a leading folder
        module = word if option == "m" else ""
        if option == "c" and not self.worker:
            self.source, self.script = os.fsencode(word), "<string>"
        elif not option and word in ("", "-"):
            self.script = "<stdin>"
        elif not option:
            self.source = read_source(root + os.path.join(workdir, word))
            module = module_behind_stub(word, self.source)
            if not module or _INSTALLERS_STUB not in self.source:
                self.script = word
        self.program = module.partition(".")[0]
        self.package = "" if self.program in LAUNCHERS else self.program


def program_of(arguments: list[str]) -> tuple[str, str]:
    """The option "c" or "m" with its value, or else "" with the script's name."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            break
        if word == "-" or not word.startswith("-"):
            return "", word
        if word.startswith("--"):
            if word == "--check-hash-based-pycs":
                next(words, "")
            continue
        for at, letter in enumerate(word):
            if letter in _OPTIONS_WITH_VALUES:
                value = word[at + 1 :] or next(words, "")
                if letter in "cm":
                    return letter, value
                break
    return "", next(words, "")


def is_embedded(process: str) -> bool:
    """Whether the program of this entry of /proc is something other than a Python."""
    try:
        return "python" not in os.path.basename(os.readlink(f"/proc/{process}/exe"))
    except OSError:
        return False


def own_invocation() -> Invocation:
    try:
        workdir = os.getcwd()
    except OSError:
        workdir = "/"
    words = os.fsdecode(read_source("/proc/self/cmdline")).split("\0")[:-1]
    words = getattr(sys, "orig_argv", None) or words or ["python", *getattr(sys, "argv", ())]
    return Invocation(words[1:] if words[1:] or not is_embedded("self") else None, workdir)


def module_behind_stub(path: str, source: bytes) -> str:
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
