"""What the supervisor does for line profiling before the job starts."""

from __future__ import annotations

import enum
import os
from _thread import allocate_lock, start_new_thread
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hpcprof import probe
from hpcprof.agent.profile.survey import Survey
from hpcprof.agent.stacks.access import Access
from hpcprof.record.profilers import Profiler, profiler_named
from hpcprof.record.settings import Recording

_BOOT = os.path.join("hpcprof", "probe", "boot")
_VARIABLES = ("SPOOL", "PROFILER", "INCLUDE", "TRACE_FOR", "PYTHONPATH", "EMPTY_PATH", "PROBE")
_PATIENCE_SECONDS = 2.0
_GUARD_IT = "Write it as PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}FOLDER."


class _ProbeNeed(enum.IntEnum):
    """How much the probe matters, against the risk of changing what a script does."""

    NONE = 0
    HELPFUL = 1  # it may add lines, or serve marks that the survey could not rule out
    ASKED = 2
    VITAL = 3  # the job would fail without it


class JobEnvironment(NamedTuple):
    variables: dict[str, str]
    note: str | None = None  # for the report
    warning: str | None = None  # for the job's standard error


def job_environment(
    environ: Mapping[str, str],
    recording: Recording,
    spool: str,
    survey: Survey,
    access: Access,
) -> JobEnvironment:
    """The job's variables, with the probe on PYTHONPATH only where something needs it."""
    environ = _without_probe(environ)
    boot = os.path.join(os.path.dirname(os.path.abspath(probe.__file__)), "boot")
    profiler = profiler_named(recording.profiler)
    for_code = _need_for_code(profiler, survey)
    need = max(for_code, _need_for_access(profiler, survey, access, environ))
    environ.update(HPCPROF_SPOOL=spool, HPCPROF_PROFILER=profiler.name)
    # The probe loads nothing from outside its own folder, so it is told what the table says.
    environ["HPCPROF_TRACES"] = profiler.traces
    environ.update(HPCPROF_PYTHONPATH=boot, HPCPROF_ACCESS=access.name)
    if recording.include:
        environ["HPCPROF_INCLUDE"] = " ".join(recording.include)
    if recording.trace_for is not None:
        environ["HPCPROF_TRACE_FOR"] = repr(recording.trace_for)
    if not need:
        return JobEnvironment(environ)
    wanted = environ | {"HPCPROF_PROBE": "code" if for_code else "access"}
    if environ.get("PYTHONPATH"):
        return JobEnvironment(wanted | {"PYTHONPATH": boot + os.pathsep + environ["PYTHONPATH"]})
    use = survey.pythonpath
    if use.adds_probe and (use.tested_in or use.joined_in):
        return JobEnvironment(wanted)
    script = use.tested_in or (use.joined_in if need is _ProbeNeed.HELPFUL else None)
    if script and need is not _ProbeNeed.VITAL:
        return JobEnvironment(environ, _why_left_out(script, need, access))
    # PYTHONPATH was empty and now is not. Tell the probe how the script uses it, so that it can
    # restore the search path that the job would have had.
    seen = use.guarded or use.adds_probe or use.tested_in
    emptiness = "joined" if use.joined_in and not seen else "guarded" if seen else "unseen"
    warning = script and (
        f"{_name(script)} tests PYTHONPATH, which hpcprof must set for the bare @profile marks, so "
        f"the test may go the other way. {_GUARD_IT}"
    )
    wanted.update(PYTHONPATH=boot, HPCPROF_EMPTY_PATH=emptiness)
    return JobEnvironment(wanted, warning, warning)


def survey_job(command: Sequence[str], environ: Mapping[str, str]) -> Survey:
    """Read the job's files, in a thread that is given up after a while.

    A script may name a folder on a dead file server that the job itself never touches.
    """
    survey, done = Survey(os.curdir, _without_probe(environ)), allocate_lock()

    def read() -> None:
        try:
            survey.read_command(command)
        except Exception:
            survey.incomplete = True
        done.release()

    done.acquire()
    try:
        start_new_thread(read, ())
    except RuntimeError:
        read()
    if not done.acquire(timeout=_PATIENCE_SECONDS):
        survey.incomplete = True
    return survey


def _need_for_code(profiler: Profiler, survey: Survey) -> _ProbeNeed:
    if survey.has_bare_marks and not survey.calls_kernprof:
        return _ProbeNeed.VITAL
    if profiler.always_traces or (survey.calls_kernprof and profiler.samples):
        return _ProbeNeed.ASKED
    if survey.marked and profiler.traces == "marked-lines":
        return _ProbeNeed.ASKED
    return _ProbeNeed.HELPFUL if survey.incomplete or survey.has_bare_marks else _ProbeNeed.NONE


def _need_for_access(
    profiler: Profiler, survey: Survey, access: Access, environ: Mapping[str, str]
) -> _ProbeNeed:
    if not profiler.samples:
        return _ProbeNeed.NONE
    if profiler.program:  # it is not an ancestor of the job, so the probe must let it in
        return _ProbeNeed.ASKED
    if access is Access.NONE:
        return _ProbeNeed.HELPFUL
    # Slurm's tasks are nobody's descendants, so only they have to name their reader.
    several = any(environ.get(f"SLURM_{name}", "1") != "1" for name in ("NTASKS", "JOB_NUM_NODES"))
    has_tasks = "SLURM_JOB_ID" in environ and (several or survey.launches_tasks)
    return _ProbeNeed.HELPFUL if access is Access.DESCENDANTS and has_tasks else _ProbeNeed.NONE


def _why_left_out(script: str, need: _ProbeNeed, access: Access) -> str | None:
    if need is _ProbeNeed.ASKED:
        lost = "there are no hit counts or function profiles"
    elif access is Access.OWN:
        return None
    else:
        lost = (
            "srun's tasks have no lines" if access is Access.DESCENDANTS else "there are no lines"
        )
    return (
        f"{_name(script)} depends on PYTHONPATH being empty, so hpcprof left it alone, and {lost}. "
        + _GUARD_IT
    )


def _name(script: str) -> str:
    name = os.path.basename(script)
    return {"slurm_script": "The job's script", "the command": "The command"}.get(name, name)


def _without_probe(environ: Mapping[str, str]) -> dict[str, str]:
    """Without the probe's variables, which a job inherits if a profiled job submitted it."""
    ours = {f"HPCPROF_{name}" for name in _VARIABLES}
    clean = {name: value for name, value in environ.items() if name not in ours}
    entries = clean.get("PYTHONPATH", "").split(os.pathsep)
    kept = [entry for entry in entries if not entry.endswith(_BOOT)]
    if not kept:
        del clean["PYTHONPATH"]
    elif kept != entries:
        clean["PYTHONPATH"] = os.pathsep.join(kept)
    return clean
