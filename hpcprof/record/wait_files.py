"""The fields of waits.json."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.record.row import Row


class WaitsFile(Row):
    notes: Sequence[str] = ()
