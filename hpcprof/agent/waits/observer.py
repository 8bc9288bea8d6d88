"""Waits."""

from __future__ import annotations

from hpcprof.agent.observer import Observer
from hpcprof.record import layout
from hpcprof.record.wait_files import WaitsFile


class WaitObserver(Observer):
    subject, file = "Waits", layout.WAITS

    def tick(self, now: float) -> None:
        pass

    def to_file(self, *, final: bool) -> WaitsFile | None:
        return None
