"""The recorder for a job's profiler. A job that has no use for one loads none."""

from __future__ import annotations

from collections.abc import Callable

from hpcprof.agent.profile.functions.base import FunctionRecorder
from hpcprof.record.settings import Recording


def function_recorder(
    recording: Recording, spool_folder: str, node_folder: str, note: Callable[[str], None]
) -> FunctionRecorder | None:
    if recording.profiler == "cprofile":
        from hpcprof.agent.profile.functions.cprofile import CProfileRecorder

        return CProfileRecorder(spool_folder, node_folder, note)
    if recording.profiler == "pyinstrument":
        from hpcprof.agent.profile.functions.pyinstrument import PyinstrumentRecorder

        return PyinstrumentRecorder(spool_folder, node_folder, note)
    if recording.profiler == "py-spy":
        from hpcprof.agent.profile.functions.py_spy import PySpyRecorder

        return PySpyRecorder(spool_folder, node_folder, note, recording.native)
    return None
