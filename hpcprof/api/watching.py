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
_TIMEOUT_SECONDS = 30.0


class WatcherProcess:
    """If it fails, the samples are lost but the block is unharmed."""

    def __init__(self, interval: float) -> None:
        self.pid: int | None = None
        self._launcher: subprocess.Popen[bytes] | None = None
        packages = [Path(__file__).parents[2], Path(psutil.__file__).parents[1]]
        # -I -S keeps out the user's modules, and the probe of a job that is being profiled.
        command = [sys.executable, "-I", "-S", "-c", _PROGRAM, os.getpid(), interval, *packages]
        with suppress(OSError, ValueError):
            self._launcher = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            self._launcher.wait()
            self.pid = int(self._receive())

    def stop(self) -> list[tuple[float, ...]]:
        """The samples, each with the watcher's COLUMNS."""
        received = bytearray()
        if self._launcher and self._launcher.stdin:
            with suppress(OSError), self._launcher:
                # Stop it with a byte, not by closing the pipe, which a forked worker may hold open.
                os.write(self._launcher.stdin.fileno(), b"\n")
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
        assert self._launcher and self._launcher.stdout
        poll = select.poll()  # select() fails in a program with over 1,024 open files
        poll.register(self._launcher.stdout, select.POLLIN)
        ready = poll.poll(1000 * _TIMEOUT_SECONDS)
        return os.read(self._launcher.stdout.fileno(), 1 << 20) if ready else b""
