"""Named phases of a profiled job. A job imports this, so it imports next to nothing."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpcprof.api.decorating import Function

# The probe is loaded under this name as a profiled job starts, and is absent anywhere else.
_RECORDER = "_hpcprof_probe.regions"


class region:
    """Name a phase of a job, which then has its own time and efficiency in every report.

    >>> with hpcprof.region("load"):
    ...     frames = read_frames()

    It is also a decorator. Regions may nest and repeat. Outside a profiled job it does nothing.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('a region needs a name, as in @hpcprof.region("load")')
        self._name = str(name)

    def __enter__(self) -> None:
        if recorder := sys.modules.get(_RECORDER):
            recorder.enter(self._name)

    def __exit__(self, *_: object) -> None:
        if recorder := sys.modules.get(_RECORDER):
            recorder.leave(self._name)

    def __call__(self, function: Function) -> Function:
        if _RECORDER not in sys.modules:
            return function
        from hpcprof.api.decorating import within

        return within(lambda: self, function)
