"""Each thread's sampled time, and how much of its work was in code that it alone ran."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import nlargest
from operator import attrgetter

from hpcprof.agent.native.binaries import Function
from hpcprof.record.native_files import ThreadRow

MOST_ROWS, MOST_LIVING = 512, 4096
# The claims of all processes together, and the fewest that one may have.
_MOST_CLAIMS, _FEWEST_CLAIMS = 16_000, 16
_SECONDS = attrgetter("seconds")


class Thread:
    __slots__ = ("alone_seconds", "is_main", "pid", "seconds", "spinning_seconds")

    def __init__(self, pid: int, tid: int) -> None:
        self.pid, self.is_main = pid, pid == tid
        self.seconds = self.spinning_seconds = self.alone_seconds = 0.0


class _Claim:
    """A process's work in one function. It has an owner until a second thread works there."""

    __slots__ = ("owner", "seconds")

    def __init__(self, owner: Thread) -> None:
        self.owner: Thread | None = owner
        self.seconds = 0.0


class Threads:
    def __init__(self) -> None:
        self.living: dict[int, Thread] = {}
        self._ended: list[Thread] = []
        self._claims: dict[int, dict[Function, _Claim]] = {}  # by process

    def start(self, pid: int, tid: int) -> Thread:
        if len(self.living) >= MOST_LIVING:
            # Not every end is reported, so the least busy are taken to have ended.
            idlest = sorted(self.living, key=lambda each: self.living[each].seconds)
            self._retire(idlest[: MOST_LIVING // 2])
            pids = {thread.pid for thread in self.living.values()}
            self._claims = {each: self._claims[each] for each in pids & self._claims.keys()}
        thread = self.living[tid] = Thread(pid, tid)
        return thread

    def worked(self, thread: Thread, function: Function, seconds: float) -> None:
        claims = self._claims.get(thread.pid)
        claim = (claims and claims.get(function)) or self._claim(thread, function)
        if claim.owner is thread:
            thread.alone_seconds += seconds
        elif claim.owner:
            claim.owner.alone_seconds -= claim.seconds
            claim.owner = None
        claim.seconds += seconds

    def end(self, tids: list[int]) -> None:
        self._retire(tids)
        for tid in tids:
            self._claims.pop(tid, None)  # a main thread has its process's number

    def rows(self) -> list[ThreadRow]:
        return [
            ThreadRow(
                each.pid,
                each.is_main,
                round(each.seconds, 3),
                round(each.spinning_seconds, 3),
                round(max(each.alone_seconds, 0.0), 3),
            )
            for each in nlargest(MOST_ROWS, [*self.living.values(), *self._ended], key=_SECONDS)
        ]

    def _claim(self, thread: Thread, function: Function) -> _Claim:
        claims = self._claims.setdefault(thread.pid, {})
        room = max(_MOST_CLAIMS // len(self._claims), _FEWEST_CLAIMS)
        if len(claims) >= room:
            # The time in the least used functions stays as it was counted.
            for each in sorted(claims, key=lambda each: -claims[each].seconds)[room // 2 :]:
                del claims[each]
        claim = claims[function] = _Claim(thread)
        return claim

    def _retire(self, tids: Iterable[int]) -> None:
        self._ended += [self.living.pop(tid) for tid in tids if tid in self.living]
        if len(self._ended) > 2 * MOST_ROWS:
            self._ended = nlargest(MOST_ROWS, self._ended, key=_SECONDS)
