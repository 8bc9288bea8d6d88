"""Whose memory the kernel lets the agent read, and how the logger comes by it."""

from __future__ import annotations

import enum
import os
from contextlib import suppress

from hpcprof.agent import procfs
from hpcprof.agent.stacks.memory import Memory

PTRACE_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_PATIENCE_SECONDS = 2.0


class Access(enum.Enum):
    OWN = enum.auto()  # all of the user's processes
    DESCENDANTS = enum.auto()  # Yama 1: those, and a process that names its reader
    NONE = enum.auto()


def find_access() -> Access:
    """Finds out by trying, since SELinux, seccomp and sandboxes can refuse as well as Yama."""
    try:
        reading, writing = os.pipe()
        try:
            child = os.fork()
            if not child:
                os.close(writing)
                os.read(reading, 1)
                os._exit(0)
            readable = _can_read(child)
        finally:
            os.close(reading)
            os.close(writing)
    except OSError:
        return Access.OWN  # a job that cannot even fork must not be given a sampling thread
    with suppress(ChildProcessError):  # SIGCHLD is ignored
        os.waitpid(child, 0)
    if not readable:
        return Access.NONE
    return Access.DESCENDANTS if procfs.read(PTRACE_SCOPE) == b"1\n" else Access.OWN


def _can_read(child: int) -> bool:
    try:
        with open(f"/proc/{child}/mem", "rb", buffering=0) as memory:
            return bool(os.pread(memory.fileno(), 1, id(None)))
    except OSError:
        return False


def _open(pid: int) -> int:
    return os.open(f"/proc/{pid}/mem", os.O_RDONLY)


def open_memory(pid: int) -> Memory:
    return Memory(_open(pid))


class MemoryOpener:
    """Has the supervisor open its descendants' memory for the logger, which is only their sibling.

    It is made before the logger is forked. Yama 1 then needs nothing inside those processes.
    """

    def __init__(self) -> None:
        import socket

        self._serving, self._asking = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def serve(self) -> None:
        """In a thread, since opening waits for a process that hangs in exec()."""
        from _thread import start_new_thread

        self._asking.close()
        try:
            start_new_thread(self._answer, ())
        except RuntimeError:
            self._serving.close()

    def _answer(self) -> None:
        import contextlib
        import socket

        with contextlib.suppress(OSError), self._serving:
            while request := self._serving.recv(32):
                try:
                    descriptors = [_open(int(request))]
                except OSError:
                    descriptors = []
                socket.send_fds(self._serving, [request], descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)

    def open_memory(self, pid: int) -> Memory:
        import contextlib
        import socket

        self._serving.close()
        self._asking.settimeout(_PATIENCE_SECONDS)
        with contextlib.suppress(OSError):
            self._asking.send(request := b"%d" % pid)
            while True:
                answer, descriptors, _, _ = socket.recv_fds(self._asking, 32, 1)
                if answer == request and descriptors:
                    os.set_inheritable(descriptors[0], False)
                    return Memory(descriptors[0])
                for late in descriptors:
                    os.close(late)
                if answer in (request, b""):
                    break
        return open_memory(pid)
