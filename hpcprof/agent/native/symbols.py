"""Has symbol tables read by another process, which lives only while there is something to read."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Iterable
from importlib.machinery import PathFinder

import hpcprof
from hpcprof.agent.native import symbol_reader
from hpcprof.agent.native.binaries import Binary
from hpcprof.agent.native.symbol_reader import HEADER

# A job loads its libraries one after another, and starting the reader is most of its cost.
_LINGER_SECONDS = 1.5
_PATIENCE_SECONDS, _EXIT_SECONDS = 30.0, 0.02
_MOST_BYTES, _MOST_ASKED = 4 << 20, 12


class Symbols:
    def __init__(self, poll: select.poll) -> None:
        self._poll = poll
        self._asked: deque[Binary] = deque()
        self._pid, self._questions, self.answers = 0, -1, -1
        self._ending: list[int] = []
        self._received, self._kept_bytes = bytearray(), 0
        self._used_at, self.starts = 0.0, 0

    @property
    def is_running(self) -> bool:
        return bool(self._pid)

    @property
    def is_busy(self) -> bool:
        return bool(self._asked)

    def ask(self, binaries: Iterable[Binary]) -> None:
        # The questions are few, so that they fit in the pipe and writing never waits.
        for binary in binaries:
            if binary in self._asked or len(self._asked) >= _MOST_ASKED:
                continue
            if not (path := binary.find_file()):
                binary.is_read = True
                continue
            self._asked.append(binary)
            self._used_at = time.monotonic()
            try:
                if not self._pid:
                    self._start()
                os.write(self._questions, os.fsencode(path).hex().encode() + b"\n")
            except OSError:
                self._give_up()

    def receive(self, patience: float = 0.0) -> None:
        deadline, waiting = time.monotonic() + patience, select.poll()
        if self._pid:
            waiting.register(self.answers, select.POLLIN)
        while self._pid:
            left = max(deadline - time.monotonic(), 0.0) if self._asked else 0.0
            if not waiting.poll(left * 1000):
                break
            if data := os.read(self.answers, 1 << 16):
                self._received += data
                self._hand_over()
            else:
                self._give_up()
        quiet = time.monotonic() - self._used_at
        if self._pid and quiet > (_PATIENCE_SECONDS if self._asked else _LINGER_SECONDS):
            self._give_up()
        self._ending = [pid for pid in self._ending if not _has_ended(pid)]

    def stop(self) -> None:
        self._asked.clear()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            self._ending.append(self._pid)
            self._poll.unregister(self.answers)
            os.close(self._questions)
            os.close(self.answers)
        self._pid, self._received = 0, bytearray()

    def finish(self, patience: float) -> None:
        """The reader is reaped here, or a cgroup would count its time as the job's."""
        self.receive(patience)
        self.stop()
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._ending and time.monotonic() < deadline:
            time.sleep(0.001)
            self.receive()

    def _give_up(self) -> None:
        """The file that it was at may be what ended it, so that one is not tried again."""
        if self._asked:
            self._asked[0].is_read = True
        self.stop()

    def _hand_over(self) -> None:
        while self._asked and len(self._received) >= HEADER.size:
            count, names_at, changed_at = HEADER.unpack_from(self._received)
            if len(self._received) < (end := HEADER.size + 12 * count):
                return
            binary, self._used_at = self._asked.popleft(), time.monotonic()
            # A runtime's functions tell waiting from work, so they have room of their own.
            has_room = self._kept_bytes + end <= _MOST_BYTES * (2 if binary.rules else 1)
            if has_room and changed_at == binary.changed_at:
                binary.learn(bytes(self._received[HEADER.size : end]), names_at)
                self._kept_bytes += end
            binary.is_read = True
            del self._received[:end]

    def _start(self) -> None:
        self.starts += 1
        if not ((spec := PathFinder.find_spec("elftools")) and spec.origin):
            raise OSError("pyelftools is not installed")
        folders = map(os.path.dirname, (hpcprof.__path__[0], os.path.dirname(spec.origin)))
        command = [sys.executable, "-I", "-S", symbol_reader.__file__, *folders]
        (its_input, questions), (answers, its_output) = os.pipe(), os.pipe()
        actions = [
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        try:
            # Signals that are meant for the job stay blocked. It ends when its input does.
            self._pid = os.posix_spawn(
                sys.executable,
                command,
                {**os.environ, "HPCPROF_AGENT": "1"},
                file_actions=actions,
                setsigmask=signal.valid_signals(),
            )
        finally:
            for descriptor in (its_input, its_output, *(() if self._pid else (questions, answers))):
                os.close(descriptor)
        self._questions, self.answers = questions, answers
        self._poll.register(answers, select.POLLIN)


def _has_ended(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        return bool(os.waitpid(pid, os.WNOHANG)[0])
    return True
