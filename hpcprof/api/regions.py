"""Named phases of a profiled job. A job imports this, so it imports next to nothing."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpcprof.api.decorating import Function
    from hpcprof.probe.regions import RegionWriter


def _regions_of_job() -> RegionWriter | None:
    environ = os.environ
    # A job that a profiled job submits inherits its variables.
    in_job = environ.get("HPCPROF_JOB") == (environ.get("SLURM_JOB_ID") or "local")
    if not in_job or environ.get("HPCPROF_PROFILER", "none") == "none":
        return None
    from hpcprof.probe.regions import RegionWriter

    return RegionWriter(
        f"{environ.get('HPCPROF_SPOOL')}-{environ.get('SLURMD_NODENAME') or 'local'}"
    )


_regions = _regions_of_job()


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
        if _regions:
            _regions.enter(self._name)

    def __exit__(self, *_: object) -> None:
        if _regions:
            _regions.leave(self._name)

    def __call__(self, function: Function) -> Function:
        if not _regions:
            return function
        from hpcprof.api.decorating import within

        return within(lambda: self, function)
