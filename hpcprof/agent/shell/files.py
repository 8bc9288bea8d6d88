"""Which shell scripts are the user's own, and their text as the user wrote it."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Sequence
from itertools import islice

from hpcprof.record.settings import Recording

BARE_START = "# hpcprof starts the shell bare, and then once more as this line asks:\n"
_PROLOGUE = re.compile(r"(?ms)^# >>> hpcprof\b.*?^# <<< hpcprof$")
UNNAMED = "<job script>"
_LARGEST_BYTES = 256 << 10
_MOST_ENTRIES = 2000
_SHELL = re.compile(r"-?(ba|da|z|a|k|mk)?sh(-?[\d.]+)?")
_TAKES_A_VALUE = re.compile(r"[-+]\w*[oO]|--rcfile|--init-file")
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/etc/", "/opt/", "/nix/", "/cvmfs/")
_TEMPORARY = ("/tmp/", "/var/tmp/", "/dev/")
_INSTALL_FOLDERS = ("site-packages", "dist-packages", "node_modules")
_INSTALL_MARKS = ("conda-meta", "pyvenv.cfg", ".spack", "easybuild")


def is_shell(argv: Sequence[str]) -> bool:
    return bool(argv and _SHELL.fullmatch(os.path.basename(argv[0])))


def script_argument(argv: Sequence[str]) -> int | None:
    """Where a shell's command line names its script. None for other programs, and for -c."""
    if not is_shell(argv):
        return None
    at = 1
    while at < len(argv) and argv[at].startswith(("-", "+")):
        if re.match(r"-\w*[cs]", argv[at]):
            return None
        at += 2 if _TAKES_A_VALUE.fullmatch(argv[at]) else 1
    return at if at < len(argv) else None


def read_script(path: str) -> str | None:
    """One character a byte. A pipe is left alone, since it is the job's input."""
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_BYTES:
            with open(path, "rb") as file:
                return file.read().decode("latin-1")
    except (OSError, ValueError):
        pass
    return None


def added_lines(text: str, flag_lines: Sequence[int] = ()) -> set[int]:
    """The numbers of hpcprof's lines. ``flag_lines`` are numbered as if there were no others."""
    added = {1, 2} if text.partition("\n")[2].startswith(BARE_START) else set()
    if found := _PROLOGUE.search(text):
        first = text.count("\n", 0, found.start()) + 1
        added.update(range(first, first + found[0].count("\n") + 1))
    others = [number for number in range(1, text.count("\n") + 2) if number not in added]
    return added | {others[line - 1] for line in flag_lines if 0 < line <= len(others)}


def without_lines(text: str, numbers: set[int]) -> str:
    return "\n".join(line for at, line in enumerate(text.split("\n"), 1) if at not in numbers)


def checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def job_script_name(path: str, text: str, recording: Recording) -> str | None:
    """The user's file for the script at ``path``. None if all of it is hpcprof's."""
    if checksum(without_lines(text, added_lines(text)).encode("latin-1")) == recording.generated:
        return None
    if recording.script:
        return recording.script
    if os.path.basename(path) != "slurm_script":
        return os.path.realpath(path)
    return _original_of(text, os.environ.get("SLURM_SUBMIT_DIR") or ".") or UNNAMED


def _original_of(text: str, folder: str) -> str | None:
    """Slurm runs a copy, and does not tell the job of what."""
    try:
        names = [entry.name for entry in islice(os.scandir(folder), _MOST_ENTRIES)]
    except OSError:
        return None
    scripts = (name for name in names if name.endswith((".sbatch", ".sh", ".slurm", ".job")))
    for name in (os.environ.get("SLURM_JOB_NAME", ""), *islice(scripts, 50)):
        path = os.path.abspath(os.path.join(folder, name))
        if (
            os.path.isfile(path)
            and os.path.getsize(path) == len(text)
            and read_script(path) == text
        ):
            return path
    return None


def temporary_folders(path: str) -> list[str]:
    folders = (*_TEMPORARY, os.path.join(os.environ.get("TMPDIR") or "/tmp", ""))
    return [folder for folder in folders if path.startswith(folder)]


def is_users(path: str, homes: Sequence[str]) -> bool:
    """False for what is installed, and for a launcher's temporary script.

    ``homes`` are the folders that the job runs in and was submitted from.
    """
    shared = max((os.path.commonpath([path, home]) for home in homes), key=len, default="/")
    below = os.path.relpath(path, shared).split(os.sep)
    if any(name.startswith(".") or name in _INSTALL_FOLDERS for name in below):
        return False
    # In a temporary folder, the user's files are those in a folder that the job has there.
    if any(not shared.startswith(folder) for folder in temporary_folders(path)):
        return False
    if path.startswith(_SYSTEM) and not (shared in homes and shared.count("/") > 1):
        return False
    prefixes = [os.path.join(shared, *below[:depth]) for depth in range(1, len(below))]
    if any(os.path.exists(f"{prefix}/{mark}") for prefix in prefixes for mark in _INSTALL_MARKS):
        return False
    try:
        owner = os.stat(path).st_uid
    except OSError:
        return False
    # A colleague's script counts, but not what somebody installed for all.
    is_installed = owner == 0 or not {"bin", "libexec", "init", "etc"}.isdisjoint(below)
    return owner == os.getuid() or shared in homes or not is_installed
