"""The agent's end of the spool."""

from __future__ import annotations

import contextlib
import marshal
import os
from collections.abc import Container, Iterator

from hpcprof.agent import spool
from hpcprof.probe.message import Message
from hpcprof.probe.spool import HEADER_BYTES, MAGIC, RECORDS

_ROTATE_BYTES = 1 << 20


class Inbox:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = os.path.join(folder, RECORDS)
        self._files = [_RecordFile(self._path)]

    def read(self) -> Iterator[Message]:
        for file in self._files:
            yield from file.read()

    def reopen_if_removed(self) -> bool:
        """The job, or a cleaner of /tmp, may remove the spool. Probes then send to a new one."""
        if os.path.exists(self._path):
            return False
        spool.create_spool(self._folder)
        spool.name_agent(self._folder, os.getpid())
        self._files.append(_RecordFile(self._path))
        return True

    def tidy(self, living: Container[int]) -> None:
        """Keep the spool small: it is often in memory. Call it after ``read``, seconds apart."""
        while len(self._files) > 1:
            self._files.pop(0).close()
        with contextlib.suppress(OSError):
            if self._files[0].size > _ROTATE_BYTES:
                # The old file is read a while longer, for a probe that has just opened it.
                os.close(os.open(self._path + ".new", os.O_WRONLY | os.O_CREAT, 0o600))
                os.replace(self._path + ".new", self._path)
                self._files.append(_RecordFile(self._path))
            for name in os.listdir(self._folder):
                state, _, pid = name.partition("-")
                if state in ("traced", "asked") and not _exists(int(pid), living):
                    os.unlink(os.path.join(self._folder, name))


def _exists(pid: int, living: Container[int]) -> bool:
    return pid in living or os.path.exists(f"/proc/{pid}")


class _RecordFile:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._rest = b""
        self.size = 0

    def read(self) -> Iterator[Message]:
        while chunk := os.read(self._descriptor, _ROTATE_BYTES):
            self.size += len(chunk)
            yield from self._parse(self._rest + chunk)

    def _parse(self, data: bytes) -> Iterator[Message]:
        """A write that a kill or a full disk cut short costs only its own record."""
        at = 0
        while (start := data.find(MAGIC, at)) >= 0:
            body = start + HEADER_BYTES
            end = body + int.from_bytes(data[start + len(MAGIC) : body], "little")
            if end > len(data):
                self._rest = data[start:]
                return
            at = start + 1
            if MAGIC.startswith(data[end : end + len(MAGIC)]):
                with contextlib.suppress(EOFError, ValueError, TypeError):
                    record, at = marshal.loads(data[body:end]), end
                if at == end:
                    yield record
        self._rest = data[max(at, len(data) - len(MAGIC) + 1) :]

    def close(self) -> None:
        os.close(self._descriptor)
