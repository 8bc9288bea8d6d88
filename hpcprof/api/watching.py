"""Starts and stops the watcher of this process."""

from __future__ import annotations

import os
import select
import subprocess
import sys
from array import array
from contextlib import suppress
from pathlib import Path

import psutil

from hpcprof.api.watcher import COLUMNS

# The extra fork orphans the watcher, so the block's os.wait() and RUSAGE_CHILDREN never see it.
_PROGRAM = """\
import os, sys
if os.fork() == 0:
    os.setpgid(0, 0)  # out of reach of Ctrl-C
    sys.path += sys.argv[3:]
    from hpcprof.api.watcher import watch
    watch(int(sys.argv[1]), float(sys.argv[2]))
os._exit(0)
"""
_PATIENCE_SECONDS = 30.0


class Watching:
    """The watcher's process. If it fails, the samples are lost but the block is unharmed."""

    def __init__(self, interval: float) -> None:
        self.pid: int | None = None
        self._pipes: subprocess.Popen[bytes] | None = None
        homes = [Path(__file__).parents[2], Path(psutil.__file__).parents[1]]
        # -I -S keeps out the user's modules, and the probe of a job that is being profiled.
        command = [sys.executable, "-I", "-S", "-c", _PROGRAM, os.getpid(), interval, *homes]
        with suppress(OSError, ValueError):
            self._pipes = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            self._pipes.wait()
            self.pid = int(self._receive())

    def stop(self) -> list[tuple[float, ...]]:
        """The samples, each with the watcher's COLUMNS."""
        received = bytearray()
        if self._pipes and self._pipes.stdin:
            with suppress(OSError), self._pipes:
                # Stop it with a byte, not by closing the pipe, which a forked worker may hold open.
                os.write(self._pipes.stdin.fileno(), b"\n")
                while self.pid and (more := self._receive()):
                    received += more
        if self.pid and received:
            with suppress(ChildProcessError):
                # If we are process 1 of a container, the orphan is our child again.
                os.waitpid(self.pid, 0)
        values, width = array("d"), len(COLUMNS)
        values.frombytes(received[: len(received) - len(received) % (width * values.itemsize)])
        return [tuple(values[start : start + width]) for start in range(0, len(values), width)]

    def _receive(self) -> bytes:
        assert self._pipes and self._pipes.stdout
        poll = select.poll()  # select() fails in a program with over 1,024 open files
        poll.register(self._pipes.stdout, select.POLLIN)
        ready = poll.poll(1000 * _PATIENCE_SECONDS)
        return os.read(self._pipes.stdout.fileno(), 1 << 20) if ready else b""
