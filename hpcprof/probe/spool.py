"""The node-local folder through which probes reach the agent and one another."""

from __future__ import annotations

import marshal
import os

# Bound now, since gevent and test doubles replace what is in os.
from posix import O_APPEND, O_CLOEXEC, O_WRONLY, getpid, listdir, readlink, symlink

from .invocation import read_source
from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .message import Message

THREAD_NAME = b"hpcprof"  # the logger leaves a thread of this name out of its evidence
RECORDS = "records"
AGENT = "agent"  # a link to the logger's pid and its pid namespace
MARKED = "marked"  # published once any process meets a @profile mark
MAGIC = b"\xffhpc"  # then four bytes of length, then that much marshal data
HEADER_BYTES = len(MAGIC) + 4

_MARSHAL_VERSION = 4  # the same in every Python 3 that is supported
_MAX_BACKLOG_BYTES = 1 << 20
_MAX_UNREAD_BYTES = 64 << 20


def create_folder(folder: str) -> None:
    """May be called again. What is in the folder is trusted, so it must be the user's alone."""
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        if os.path.islink(folder) or os.lstat(folder).st_uid != os.getuid():
            raise


def pid_namespace() -> str:
    """In a container with one of its own, a pid means another process than it does outside."""
    try:
        return readlink("/proc/self/ns/pid")
    except OSError:
        return "unknown"


def identity(own_pid: int, stat: bytes) -> str:
    """A name for a process that is the same inside and outside a container: pid and start."""
    return f"{own_pid}.{int(stat.rpartition(b') ')[2].split()[19]) if stat else 0}"


def own_identity() -> str:
    return identity(getpid(), read_source("/proc/self/stat"))


class Spool:
    """Holds no descriptor between calls: programs close, count and inherit theirs."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.abandoned = False
        self._backlog = b""

    def queue(self, record: Message) -> None:
        data = marshal.dumps(record, _MARSHAL_VERSION)  # type: ignore[arg-type]  # it is a dict
        if len(self._backlog) < _MAX_BACKLOG_BYTES:
            self._backlog += MAGIC + len(data).to_bytes(4, "little") + data

    def forget(self) -> None:
        self._backlog = b""

    def send(self) -> None:
        """What cannot be sent waits: on other nodes the agent may start after the job."""
        if not self._backlog or self.abandoned:
            return
        written, length = _append(f"{self.folder}/{RECORDS}", self._backlog)
        if written > 0:
            self._backlog = b""
            self.abandoned = length > _MAX_UNREAD_BYTES  # a live agent keeps the file short

    def publish(self, name: str, value: str = "yes") -> str:
        """Tell the node's other probes a fact. Returns the value that was published first."""
        path = f"{self.folder}/{name}"
        try:
            try:
                symlink(value, path)
            except FileExistsError:
                return readlink(path)
        except OSError:
            pass
        return value

    def published(self) -> list[str]:
        try:
            return listdir(self.folder)
        except OSError:
            return []


def _opener(path: str, _: int) -> int:
    return os.open(path, O_WRONLY | O_APPEND)


def _append(path: str, data: bytes) -> tuple[int, int]:
    """Returns how much was written, and the file's length then.

    A program may close every descriptor and open its own under the same numbers. So this one lives
    within a single call of iterators and C functions, during which no other thread can run.
    """
    from itertools import tee

    try:
        from .libc import function
    except ImportError:  # a Python that was built without ctypes
        with Quietly(), open(path, "wb", buffering=0, opener=_opener) as file:
            return file.write(data), file.tell()
        return 0, 0
    calls: Any = map(function, ("open", "write", "lseek", "close"))
    open_file, write, seek, close = calls
    opened = tee(map(open_file, [os.fsencode(path)], [O_WRONLY | O_APPEND | O_CLOEXEC]), 3)
    steps = map(write, opened[0], [data], [len(data)]), map(seek, opened[1], [0], [os.SEEK_CUR])
    written, length, _ = next(zip(*steps, map(close, opened[2])))
    return written, length
