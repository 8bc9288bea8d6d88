"""The node-local folder through which probes reach the agent and one another."""

from __future__ import annotations

import marshal

# Bound now, since gevent and test doubles replace what is in os.
from posix import O_APPEND, O_NONBLOCK, O_WRONLY, close, listdir, lseek, readlink, symlink, write
from posix import open as open_fd

RECORDS = "records"
PINGS = "pings"
MARKED = "marked"  # published once any process meets a @profile mark
MAGIC = b"\xffhpc"  # then four bytes of length, then that much marshal data
PING_BYTES = 8  # nanoseconds on the monotonic clock
HEADER_BYTES = len(MAGIC) + 4

_MARSHAL_VERSION = 4  # the same in every Python 3 that is supported
_MAX_BACKLOG_BYTES = 1 << 20
_MAX_UNREAD_BYTES = 64 << 20


class Spool:
    """Holds no descriptor between calls: programs close, count and inherit theirs."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.abandoned = False
        self._backlog = b""

    def queue(self, record: dict[str, object]) -> None:
        data = marshal.dumps(record, _MARSHAL_VERSION)
        if len(self._backlog) < _MAX_BACKLOG_BYTES:
            self._backlog += MAGIC + len(data).to_bytes(4, "little") + data

    def forget(self) -> None:
        self._backlog = b""

    def send(self) -> None:
        """What cannot be sent waits: on other nodes the agent may start after the job."""
        if not self._backlog or self.abandoned:
            return
        try:
            fd = open_fd(f"{self.folder}/{RECORDS}", O_WRONLY | O_APPEND)
            try:
                write(fd, self._backlog)
                self._backlog = b""
                # A live agent keeps the file short.
                self.abandoned = lseek(fd, 0, 1) > _MAX_UNREAD_BYTES
            finally:
                close(fd)
        except OSError:
            pass

    def ping(self, edge: float) -> None:
        """Ask the agent to read the whole job's CPU time, for a phase that changed at ``edge``."""
        try:
            fd = open_fd(f"{self.folder}/{PINGS}", O_WRONLY | O_NONBLOCK)
            try:
                write(fd, int(edge * 1e9).to_bytes(PING_BYTES, "little"))
            finally:
                close(fd)
        except OSError:
            pass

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
