"""The file that says who was written to, when, and about what."""

from __future__ import annotations

import fcntl
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from hpcprof.audit.model import Mark, Scope
from hpcprof.audit.resources import JUDGED
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic

FORMAT_VERSION = 1
_KEPT_FOR_A_USER = 10


@dataclass(frozen=True)
class Noted:
    """One resource that a note asked about."""

    wasted_hours: float
    held_hours: float


@dataclass(frozen=True)
class Entry:
    """One note."""

    written: datetime  # with its time zone
    last_job: Mark  # the jobs after this one show what came of the note
    run_hours: float  # the lengths of the jobs that it covered, added up
    wastes: Mapping[str, Noted]
    scope: Scope  # of its audit; a file may leave out an empty one


History = Mapping[str, Sequence[Entry]]  # by user, the latest note last


def read_history(path: Path) -> History:
    """A file that is absent or empty has no notes yet. One that is not a history is refused."""
    if not path.resolve().parent.is_dir():
        raise HpcprofError(f"cannot keep a history in {path}: its folder does not exist.")
    try:
        content = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise HpcprofError(f"cannot read {path}: {error.strerror}.") from None
    if not content.strip():
        return {}
    try:
        stored = json.loads(content)
        if stored["format_version"] > FORMAT_VERSION:
            raise HpcprofError(f"{path} is from a newer hpcprof. Upgrade this one.")
        return {user: list(map(_entry, notes)) for user, notes in stored["users"].items() if notes}
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise HpcprofError(
            f"{path} is not an audit's history, or is damaged. It was left as it is. "
            "Restore it, or give --history a new name."
        ) from None


def _entry(stored: Any) -> Entry:
    wastes = {
        resource: Noted(_hours(noted["wasted_hours"]), _hours(noted["held_hours"]))
        for resource, noted in stored["wastes"].items()
    }
    if not wastes.keys() <= set(JUDGED):
        raise ValueError("an unknown resource")
    mark = Mark(int(stored["last_job"]["start"]), str(stored["last_job"]["job_id"]))
    written = datetime.fromisoformat(stored["written"]).astimezone()
    scope = {field: tuple(names) for field, names in stored.get("scope", {}).items()}
    return Entry(written, mark, _hours(stored["run_hours"]), wastes, scope)


def _hours(stored: Any) -> float:
    if not 0 < stored < math.inf:
        raise ValueError(stored)
    return float(stored)


def save_history(path: Path, history: History) -> None:
    """Only inside ``locked``."""
    users = {
        user: [asdict(it) | {"written": it.written.isoformat()} for it in notes[-_KEPT_FOR_A_USER:]]
        for user, notes in sorted(history.items())
    }
    content = json.dumps({"format_version": FORMAT_VERSION, "users": users}, indent=1) + "\n"
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
    try:
        atomic.replace_file(os.path.realpath(path), content.encode(), mode)
    except OSError as error:
        raise HpcprofError(
            f"cannot write {path}: {error.strerror}. The notes are not in it, so do not send them."
        ) from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for any other audit. The lock is a file of its own, since the history is replaced."""
    try:
        lock = open(f"{os.path.realpath(path)}.lock", "ab")  # noqa: SIM115
    except OSError as error:
        raise HpcprofError(f"cannot write beside {path}: {error.strerror}.") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
