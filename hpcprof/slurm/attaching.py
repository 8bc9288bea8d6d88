"""Records a window into a running job, through a step that overlaps the job's own."""

from __future__ import annotations

import contextlib
import itertools
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from hpcprof.agent.placement import concurrent_steps
from hpcprof.agent.plan import Plan, Scope
from hpcprof.agent.remote_loggers import RemoteLoggers
from hpcprof.agent.sources import SourceBundle
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic, known_folders, layout
from hpcprof.record.job_files import End, Manifest
from hpcprof.record.settings import Recording
from hpcprof.slurm.job_rows import from_controller
from hpcprof.slurm.running_job import Component, RunningJob

# Beyond the window: for Slurm to start the step, and for Python to start from a slow disk.
_PATIENCE_SECONDS = 180.0
_LOOK_SECONDS = 0.1
_SETTLING_PAUSES = (0.0, 0.5, 1.0, 2.0)
# Slurm may kill the loggers when the job ends, and a spool in a node's /tmp would stay there.
_SPOOLS = "spool"
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def record_window(
    job: RunningJob, manifest: Manifest, recording: Recording, seconds: float
) -> Path:
    """Returns the run folder. An interruption or a failure leaves nothing behind."""
    with _interruptible(), _new_folder(Path(recording.results), job.id) as folder:
        atomic.replace_file(str(folder / layout.MANIFEST), manifest.to_json(indent=1))
        problem = _log(job, folder, recording, seconds)
        if not any(folder.glob(f"{layout.NODES}/*/{layout.CPU_LOG}")):
            reason = problem or "its loggers did not start. It has ended, or its nodes are stuck."
            raise HpcprofError(f"cannot attach to job {job.id}: {reason}")
        end = End(state=_state_now(job), peer_problem=problem)  # its length is that of its logs
        atomic.replace_file(str(folder / layout.END), end.to_json())
    known_folders.remember(recording.results)
    return folder


def _state_now(job: RunningJob) -> str:
    """A job that has just ended is COMPLETING for a moment, which does not say how."""
    number, state = job.row["JobIDRaw"], "RUNNING"
    with contextlib.suppress(HpcprofError):
        for pause in _SETTLING_PAUSES:
            time.sleep(pause)
            same = (
                each for each in from_controller([number], None) if each.job["JobIDRaw"] == number
            )
            if (state := next((each.state for each in same), state)) != "COMPLETING":
                break
    return state


def _plan(job: RunningJob, part: Component, folder: Path, recording: Recording) -> Plan:
    plan = Plan([], recording._replace(script=job.script_path))
    # This shell may itself be in a job, whose variables are not those of the one to be watched.
    plan.environ = {
        name: value
        for name, value in plan.environ.items()
        if name.startswith("SLURM_CONF") or not name.startswith(("SLURM_", "SLURMD_"))
    }
    plan.environ |= {
        "SLURM_JOB_ID": job.row["JobIDRaw"],
        "SLURMD_NODENAME": next(iter(part.cpus)),
        "SLURM_CPUS_PER_TASK": part.row["CPUsPerTask"],
    }
    plan.component = part.row["JobID"].partition("+")[2]
    plan.folder, plan.scope, plan.workdir = str(folder), Scope.BATCH_JOB, job.row["WorkDir"]
    plan.concurrent_steps = concurrent_steps(job.script) if len(part.cpus) > 1 else []
    plan.spool = str(folder / _SPOOLS / "node")
    return plan


def _log(job: RunningJob, folder: Path, recording: Recording, seconds: float) -> str | None:
    """Returns why any node's logger failed."""
    sources = SourceBundle(str(folder / layout.SOURCES))
    steps: list[RemoteLoggers] = []
    (folder / _SPOOLS).mkdir()
    try:
        for part in job.components:
            plan = _plan(job, part, folder, recording)
            plan.window_seconds = seconds
            steps.append(RemoteLoggers(plan, list(part.cpus), part.grant))
        deadline, have_ended = time.monotonic() + seconds + _PATIENCE_SECONDS, False
        while not have_ended and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            for step in steps:
                step.retry_if_refused()
            have_ended = all(step.have_ended() for step in steps)
            sources.add({path for step in steps for path in step.source_paths()}, {})
    finally:
        with _uninterrupted():
            for step in steps:
                step.ask_to_finish()
            for step in steps:
                step.wait()
            shutil.rmtree(folder / _SPOOLS, ignore_errors=True)
    problem = next(filter(None, (step.problem() or step.first_complaint() for step in steps)), None)
    return problem and problem.removeprefix("hpcprof: ")


@contextlib.contextmanager
def _new_folder(results: Path, job_id: str) -> Iterator[Path]:
    results = results.absolute()
    made = [folder for folder in (results, *results.parents) if not folder.exists()]
    try:
        results.mkdir(parents=True, exist_ok=True)
        for repeat in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (folder := results / layout.window_name(job_id, repeat)).mkdir()
                break
    except OSError as error:
        raise HpcprofError(
            f"cannot write to {results} ({error.strerror}). Give --results a folder of yours that "
            "the compute nodes share."
        ) from None
    try:
        yield folder
    except BaseException:
        with _uninterrupted(), contextlib.suppress(OSError):
            shutil.rmtree(folder)
            for each in made:
                each.rmdir()
        raise


@contextlib.contextmanager
def _handling(handler: object) -> Iterator[None]:
    """A signal that was ignored, as under nohup, stays so."""
    before = {number: signal.getsignal(number) for number in _INTERRUPTS}
    for number in _INTERRUPTS:
        if before[number] is not signal.SIG_IGN:
            signal.signal(number, handler)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for number, usual in before.items():
            signal.signal(number, usual)


def _interruptible() -> contextlib.AbstractContextManager[None]:
    """A lost terminal or a kill tidies up as Ctrl-C does."""
    return _handling(signal.default_int_handler)


def _uninterrupted() -> contextlib.AbstractContextManager[None]:
    return _handling(signal.SIG_IGN)
