"""Native samples."""

from __future__ import annotations

from hpcprof.agent.observer import Observer
from hpcprof.record import layout
from hpcprof.record.native_files import NativeFile


class NativeObserver(Observer):
    subject, file = "Native samples", layout.NATIVE

    def tick(self, now: float) -> None:
        pass

    def to_file(self, *, final: bool) -> NativeFile | None:
        return None
