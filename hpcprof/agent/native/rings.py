"""Empties the rings in time, from a thread that sleeps until one is half full.

The logger's own wait cannot do it: the kernel reports a ring as ready only once, and the logger
may be held up by a slow disk.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import select
import signal
import time
from collections.abc import Callable

from hpcprof.agent.native.events import Ring

_WAKE_AT_BYTES, _MOST_BYTES = 64 << 10, 1 << 20
_LOOK_SECONDS = 0.03


class Rings:
    def __init__(self, has_news: Callable[[], bool]) -> None:
        """``bell`` turns readable when records pile up, or, during a watch, on ``has_news``."""
        self.locked_bytes = 0
        self._has_news, self._watch_until = has_news, 0.0
        self._rings: dict[int, Ring] = {}
        self._taken: list[tuple[Ring, bytes]] = []
        self._taken_bytes, self._has_lost = 0, False
        self._lock, self._epoll = _thread.allocate_lock(), select.epoll()
        flags = os.EFD_CLOEXEC | os.EFD_NONBLOCK
        self.bell, self._nudge = os.eventfd(0, flags), os.eventfd(0, flags)
        self._epoll.register(self._nudge, select.EPOLLIN)
        self._is_open = True
        # A thread starts with its maker's mask, and signals must keep going to the main one.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with contextlib.suppress(RuntimeError):  # without it, rings are emptied at each tick
            _thread.start_new_thread(self._keep_emptying, ())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def add(self, ring: Ring) -> Ring:
        with self._lock:
            self._rings[ring.descriptor] = ring
            # By edge, or the ring of a thread that has ended would be ready for ever.
            self._epoll.register(ring.descriptor, select.EPOLLIN | select.EPOLLET)
        self.locked_bytes += ring.locked_bytes
        return ring

    def remove(self, ring: Ring) -> None:
        with self._lock:
            self._empty(ring)
            self._epoll.unregister(ring.descriptor)
            self._rings.pop(ring.descriptor).close()
        self.locked_bytes -= ring.locked_bytes

    def watch(self, seconds: float) -> None:
        self._watch_until = time.monotonic() + seconds
        os.eventfd_write(self._nudge, 1)

    def take(self) -> tuple[list[tuple[Ring, bytes]], bool]:
        """All new records, and whether some are missing."""
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.bell)
        with self._lock:
            for ring in self._rings.values():
                self._empty(ring)
            taken = self._taken, self._has_lost
            self._taken, self._taken_bytes, self._has_lost = [], 0, False
        return taken

    def forget(self, tids: list[int]) -> None:
        for ring in self._rings.values():
            for tid in ring.event_of.keys() & tids:
                del ring.event_of[tid]

    def close(self) -> None:
        for ring in list(self._rings.values()):
            self.remove(ring)
        self._is_open = False
        os.eventfd_write(self._nudge, 1)

    def _empty(self, ring: Ring) -> None:
        if records := ring.take():
            is_full = self._taken_bytes > _MOST_BYTES
            self._has_lost |= is_full or ring.overflowed
            if ring.overflowed:
                ring.overflowed, ring.event_of = False, {}  # some threads' ends were not seen
            if not is_full:
                self._taken.append((ring, records))
                self._taken_bytes += len(records)

    def _keep_emptying(self) -> None:
        while self._is_open:
            is_watching = time.monotonic() < self._watch_until
            for descriptor, _ in self._epoll.poll(_LOOK_SECONDS if is_watching else None):
                with self._lock:
                    if ring := self._rings.get(descriptor):
                        self._empty(ring)
                    elif descriptor == self._nudge:
                        os.eventfd_read(descriptor)
            if self._taken_bytes > _WAKE_AT_BYTES or (is_watching and self._has_news()):
                os.eventfd_write(self.bell, 1)
