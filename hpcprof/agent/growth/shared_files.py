"""Memory that counts against the job and is in no process, such as its files in /dev/shm."""

from __future__ import annotations

from collections.abc import Collection

from hpcprof.agent.growth.holdings import Group, Holdings
from hpcprof.agent.growth.layers import Layers
from hpcprof.agent.growth.watched import Watched
from hpcprof.agent.node import NodeRecord
from hpcprof.record.memory_files import SHARED_FILES
from hpcprof.record.profile_files import Frame


class SharedFiles:
    def __init__(self, holdings: Holdings) -> None:
        self._layers = Layers(holdings, Group(SHARED_FILES))
        self._written: dict[int, int] = {}
        # By script line, what was written in the last interval and in the one before.
        self._writers: tuple[dict[Frame | None, int], ...] = ({}, {})

    def read(self, record: NodeRecord, everyone: Collection[Watched], now: float) -> None:
        """A rise goes to the script line whose processes wrote at least half as much."""
        before, self._written = self._written, record.written_bytes()
        writers: dict[Frame | None, int] = {}
        for watched in everyone:
            pid, line = watched.process.pid, watched.layers.group.script_line
            if (gained := self._written.get(pid, 0) - before.get(pid, 0)) > 0:
                writers[line] = writers.get(line, 0) + gained
        self._writers = (writers, self._writers[0])
        level = max(record.shared_bytes - sum(each.pages.own_shared for each in everyone), 0)
        if (rise := level - self._layers.bytes) > 0:
            enough = (line for each in self._writers for line in each if each[line] >= rise / 2)
            self._layers.rise({next(enough, None): rise}, now)
        elif rise:
            self._layers.fall(-rise)
