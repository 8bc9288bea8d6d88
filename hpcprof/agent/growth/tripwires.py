"""Has the kernel wake the logger when a thread starts to touch new pages.

While every thread has one, a job whose memory is at rest needs no looking at.
"""

from __future__ import annotations

import select
from collections.abc import Collection

from hpcprof.agent.native import events

_MOST_THREADS = 32
_FAULTS = 8


class Tripwires:
    def __init__(self, poll: select.poll) -> None:
        self.covers_all = False
        self._poll = poll
        self._rings: dict[int, events.Ring] = {}  # by thread
        self._tripped: set[int] = set()
        self._is_allowed = events.find_refusal(_MOST_THREADS) is None

    def follow(self, threads: Collection[int]) -> None:
        wanted = set(threads if self._is_allowed and len(threads) <= _MOST_THREADS else ())
        for thread in self._rings.keys() - wanted:
            self._remove(thread)
        for thread in wanted - self._rings.keys():
            try:
                self._rings[thread] = ring = events.Ring(events.open_tripwire(thread, _FAULTS), 1)
            except ProcessLookupError:
                continue
            except OSError:
                self._is_allowed = False
                break
            self._poll.register(ring.descriptor, select.POLLIN)
            self._tripped.add(thread)
        self.covers_all = len(self._rings) == len(threads)

    def has_tripped(self) -> bool:
        """Whether any is off. One that has tripped stays off, and costs the job nothing."""
        self._tripped.update(thread for thread, ring in self._rings.items() if ring.take())
        return bool(self._tripped)

    def set_again(self) -> None:
        while self._tripped:
            self._rings[self._tripped.pop()].allow_one_record()

    def drop_ended(self, ready: set[int]) -> None:
        """That of an ended thread is ready for ever. A living thread gets a new one."""
        for thread in [thread for thread, ring in self._rings.items() if ring.descriptor in ready]:
            self._remove(thread)
            self.covers_all = False

    def _remove(self, thread: int) -> None:
        ring = self._rings.pop(thread)
        self._tripped.discard(thread)
        self._poll.unregister(ring.descriptor)
        ring.close()
