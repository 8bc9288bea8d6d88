"""One look at a thread: what it is waiting for at this moment."""

from __future__ import annotations

import os
from typing import NamedTuple

from hpcprof.agent import procfs
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.waits import calls, channels
from hpcprof.agent.waits.pipes import End, Pipes, target_of
from hpcprof.record import wait_files as kinds

_BY_CALL = {
    "file": kinds.STORAGE,
    "lock": kinds.LOCK,
    "flock": kinds.FILE_LOCK,
    "child": kinds.CHILD,
    "timer": kinds.TIMER,
    "signal": kinds.SIGNAL,
    "poll": kinds.POLL,
    "select": kinds.POLL,
    "epoll": kinds.POLL,
}
_PIPES = (kinds.PIPE, kinds.PIPE_READ, kinds.PIPE_WRITE)
_ON_DESCRIPTORS = (None, kinds.POLL, *_PIPES)
_MOST_DESCRIPTORS = 16
_SOME_QUEUE = frozenset([End("", writes=False)])
_PROTOCOLS = {b"UNI": kinds.LOCAL_SOCKET, b"TCP": kinds.NETWORK, b"UDP": kinds.NETWORK}


class Wait(NamedTuple):
    kind: str
    peer: str | None = None
    # The pipes by which its parent would hand it work, if it may be waiting on those.
    work_queues: frozenset[End] = frozenset()
    is_hidden: bool = False  # the kernel told nothing of it


def look(process: TrackedProcess, tid: int, pipes: Pipes) -> Wait | None:
    """None if it is running, or has ended."""
    folder = f"/proc/{process.pid}/task/{tid}"
    state = _state(folder)
    if state in b"RZX":
        return None
    if state in b"Tt":
        return Wait(kinds.STOPPED)
    channel = procfs.read(folder + "/wchan") or b"0"
    kind = channels.kind_of(channel)
    if kind not in _ON_DESCRIPTORS:
        return Wait(str(kind))
    call = calls.current(folder)
    # It may have woken between the reads, which would then describe different waits.
    if (procfs.read(folder + "/wchan") or b"0") != channel or _state(folder) != state:
        return None
    if call is None and channel == b"0":
        return _without_details(folder, state)
    if call and call.name == "open" and state == b"D":
        return Wait(kinds.STORAGE)
    kind = kind or (_BY_CALL.get(call.name) if call else None)
    if call and kind in _ON_DESCRIPTORS:
        watched = calls.descriptors(folder, call)
        if watched is not None and len(watched) <= _MOST_DESCRIPTORS:
            return _on_descriptors(process, watched, kind, state == b"D", pipes)
    return _without_descriptor(process, kind or kinds.UNKNOWN, pipes)


def _without_details(folder: str, state: bytes) -> Wait | None:
    """From Linux 6.12, a thread that has just gone to sleep may stay in its CPU's queue for a
    while, and until it leaves the kernel tells only its state."""
    if state == b"D":
        return Wait(kinds.STORAGE)
    is_queued = (procfs.read(folder + "/syscall") or b"").startswith(b"running")
    return None if is_queued else Wait(kinds.UNKNOWN, is_hidden=True)


def _state(folder: str) -> bytes:
    content = procfs.read(folder + "/stat") or b""
    return content.rpartition(b") ")[2][:1] or b"X"


def _on_descriptors(
    process: TrackedProcess,
    watched: list[tuple[int, bool]],
    kind: str | None,
    is_blocked: bool,
    pipes: Pipes,
) -> Wait:
    found, ends = set(), []
    for descriptor, writes in watched:
        target = target_of(process.pid, descriptor)
        if kind in _PIPES or target.startswith("pipe:"):
            found.add(kinds.PIPE_WRITE if writes else kinds.PIPE_READ)
            ends.append(End(target, writes))
        elif target.startswith("socket:"):
            found.add(_kind_of_socket(process.pid, descriptor))
        elif is_blocked and target.startswith("/") and not target.startswith("/dev/"):
            found.add(kinds.STORAGE)
        else:
            found.add(kinds.UNKNOWN)
    if len(found) > 1 or kinds.UNKNOWN in found:
        return Wait(kind or kinds.UNKNOWN, None, _work_queues(process, ends, pipes))
    # Polling nothing is how many programs sleep.
    return _on_pipes(process, found.pop(), ends, pipes) if found else Wait(kinds.TIMER)


def _kind_of_socket(pid: int, descriptor: int) -> str:
    try:
        protocol = os.getxattr(f"/proc/{pid}/fd/{descriptor}", "system.sockprotoname")
    except OSError:
        return kinds.UNKNOWN
    return _PROTOCOLS.get(protocol[:3], kinds.UNKNOWN)


def _without_descriptor(process: TrackedProcess, kind: str, pipes: Pipes) -> Wait:
    if kind in (*_PIPES, kinds.POLL) and pipes.is_in_large_pool(process):
        return Wait(kind, None, frozenset() if kind == kinds.PIPE_WRITE else _SOME_QUEUE)
    if kind in (kinds.PIPE_READ, kinds.PIPE_WRITE):
        ends = pipes.possible_ends(process, writes=kind == kinds.PIPE_WRITE)
        return _on_pipes(process, kind, ends, pipes)
    if kind in (kinds.PIPE, kinds.POLL):
        ends = pipes.possible_ends(process, writes=False)
        return Wait(kind, None, _work_queues(process, ends, pipes))
    return Wait(kind)


def _on_pipes(process: TrackedProcess, kind: str, ends: list[End], pipes: Pipes) -> Wait:
    """The peer is named only if it is the same whichever of these pipes is the one."""
    names: set[str | None] = set()
    for end in ends:
        names |= {peer.stat.name for peer in pipes.peers(process, end)} or {None}
    return Wait(kind, names.pop() if len(names) == 1 else None, _work_queues(process, ends, pipes))


def _work_queues(process: TrackedProcess, ends: list[End], pipes: Pipes) -> frozenset[End]:
    return frozenset(end for end in ends if pipes.is_fed_by_parent(process, end))
