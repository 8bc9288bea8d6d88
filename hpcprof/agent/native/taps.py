"""Which events are open on which of the job's threads.

A thread is best followed by one event on each of its CPUs, which whatever it starts inherits. Where
that would cost too much, it gets a single event and a small ring to itself, which nothing inherits.
"""

from __future__ import annotations

import os
import resource
import select
from collections.abc import Collection

from hpcprof.agent.native import events
from hpcprof.agent.native.events import Ring
from hpcprof.agent.native.rings import Rings

_MOST_EVENTS, _MOST_LONE_RINGS = 2048, 512


class Taps:
    def __init__(self, rings: Rings, cpus: int, period: float) -> None:
        self.inherits = True
        self._rings, self._period, self._pages = rings, period, events.ring_pages(cpus)
        self._shared: dict[int, Ring] = {}  # by CPU
        self._events: set[int] = set()
        self._lone: dict[int, Ring] = {}  # by descriptor
        self._ended = select.poll()
        self._room = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8, _MOST_EVENTS)

    def follow_with_offspring(self, tid: int, cpus: Collection[int]) -> bool:
        if not self.inherits or len(self._events) + len(cpus) > self._room:
            return False
        opened = []
        try:
            # The rings come first, so that the events start as nearly together as they can.
            for cpu, ring in [(cpu, self._ring_of(cpu)) for cpu in cpus]:
                opened.append(events.open_sampler(tid, cpu, self._period))
                ring.receive_from(opened[-1])
        except OSError:
            for event in opened:
                os.close(event)
            return False
        self._events.update(opened)
        for event in opened:
            self._ended.register(event, select.POLLHUP)
        return bool(opened)

    def follow_alone(self, tid: int) -> bool:
        # Each ring holds two descriptors, since Python's mmap keeps a copy.
        if len(self._lone) >= min(_MOST_LONE_RINGS, self._room // 2):
            return False
        try:
            self._check_room(events.SMALLEST_RING_BYTES)
            ring = Ring(events.open_sampler(tid, events.ANY_CPU, self._period), 1)
        except OSError:
            return False
        self._lone[ring.descriptor] = self._rings.add(ring)
        self._ended.register(ring.descriptor, select.POLLHUP)
        return True

    def close_ended(self) -> None:
        """The kernel hangs an event up once its thread and all that inherited it have ended."""
        for event, state in self._ended.poll(0):
            if state & select.POLLHUP:
                self._close(event)

    def close_all(self) -> None:
        for event in [*self._events, *self._lone]:
            self._close(event)
        while self._shared:
            self._rings.remove(self._shared.popitem()[1])

    def _close(self, event: int) -> None:
        self._ended.unregister(event)
        if ring := self._lone.pop(event, None):
            self._rings.remove(ring)
        else:
            self._events.remove(event)
            os.close(event)

    def _ring_of(self, cpu: int) -> Ring:
        if cpu not in self._shared:
            self._check_room((1 + self._pages) * events.SMALLEST_RING_BYTES // 2)
            self._shared[cpu] = self._rings.add(Ring(events.open_holder(cpu), self._pages))
        return self._shared[cpu]

    def _check_room(self, size: int) -> None:
        if self._rings.locked_bytes + size > events.lockable_bytes():
            raise OSError("no memory left to lock")
