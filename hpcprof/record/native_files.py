"""The fields of native.json."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.record.row import Row


class NativeFile(Row):
    notes: Sequence[str] = ()
