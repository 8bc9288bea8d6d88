"""Puts together what Slurm knows of some jobs, asking no more of it than is needed."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client, job_rows, sstat, states
from hpcprof.slurm.job_rows import JobRows
from hpcprof.text import printable

# The database hears of a job's end a moment after the controller.
_CATCH_UP_PAUSES = (0.2, 0.5, 1.0, 2.0)
# sstat calls the controller and a node for each job, which is too much for a large array.
_MOST_ASKED_LIVE = 50
_LIVE_COLUMNS = "NTasks,MaxRSS,TRESUsageInTot"
_RECORD_NEXT_TIME = "Submit with `hpcprof sbatch` in place of `sbatch` to record a job."


@dataclass
class Answer:
    cluster: str | None
    jobs: list[JobRows] = field(default_factory=list)
    database_error: HpcprofError | None = None
    controller_error: HpcprofError | None = None

    def named(self, job_id: str) -> list[JobRows]:
        """The job, or all the tasks or components that go by its number."""
        return [job for job in self.jobs if _goes_by(job, job_id)]

    def why_unknown(self) -> str:
        """Why it has no such job, worded to follow "and"."""
        database, controller = self.database_error, self.controller_error
        if isinstance(controller, client.Refused) and "No cluster" in str(controller):
            return f"Slurm knows no cluster '{self.cluster}'. `sacctmgr list clusters` names them."
        if "not on PATH" in str(controller):
            return "Slurm's commands are not on PATH. Run this on the cluster."
        if controller:
            return (
                f"Slurm's controller cannot be reached ({reason_of(controller)}). "
                "Try again later; `hpcprof doctor` says more."
            )
        if isinstance(database, job_rows.NoAccounting):
            return (
                "it is not in the queue. This cluster keeps no accounting, so Slurm forgets a job "
                f"minutes after its end. {_RECORD_NEXT_TIME}"
            )
        if database:
            return (
                "it is not in the queue. Slurm's accounting database cannot be reached "
                f"({reason_of(database)}). Try again later."
            )
        where = f"on {self.cluster}" if self.cluster else "here"
        return (
            f"Slurm knows no such job {where}. `sacct -X -S now-7days` lists your recent jobs"
            + ("." if self.cluster else "; for another cluster's, add -M CLUSTER.")
        )


def reason_of(error: HpcprofError) -> str:
    """Slurm's last line is the one that says most."""
    return printable(str(error).splitlines()[-1].rpartition("error: ")[2]).rstrip(".")


def ask(ids: Sequence[str], cluster: str | None) -> Answer:
    answer, ids = Answer(cluster), list(filter(_can_be_slurms, ids))
    if not ids:
        return answer
    _ask_database(ids, answer)
    unsettled = [
        job_id
        for job_id in ids
        if {job.state in states.ENDED for job in answer.named(job_id)} != {True}
    ]
    if not unsettled:
        return answer
    try:
        queued = job_rows.from_controller(unsettled, cluster)
    except HpcprofError as error:
        answer.controller_error = error
        return answer
    for pause in () if answer.database_error else _CATCH_UP_PAUSES:
        if not _lags(answer.jobs, queued):
            break
        time.sleep(pause)
        _ask_database(ids, answer)
    answer.jobs = _joined(answer.jobs, queued)
    return answer


def ask_controller(job_id: str) -> Answer:
    """Of this cluster's job. srun ignores SLURM_CLUSTERS, and would enter another of that id."""
    named = os.environ.get("SLURM_CLUSTERS")
    if named and named != sstat.local_cluster():
        raise HpcprofError(
            f"SLURM_CLUSTERS is {printable(named)}, and only this cluster's jobs can be attached "
            "to. Log in to the job's cluster, and there run: "
            f"env -u SLURM_CLUSTERS hpcprof attach {job_id}"
        )
    answer = Answer(None)
    try:
        answer.jobs = job_rows.from_controller([job_id], None) if _can_be_slurms(job_id) else []
    except HpcprofError as error:
        answer.controller_error = error
    return answer


def _can_be_slurms(job_id: str) -> bool:
    """To sacct, 0 means every job, and a larger number wraps round to another."""
    return 0 < int(re.split("[_+]", job_id)[0]) < 2**32


def add_running_steps(jobs: Sequence[JobRows], cluster: str | None) -> None:
    """Fills in the use of the steps that still run, which the database learns only at their end."""
    running = {job.job["JobIDRaw"]: job for job in jobs if job.state in ("RUNNING", "SUSPENDED")}
    # sstat cannot be sent to another cluster, and would answer for this one's job of that number.
    if running and (cluster or os.environ.get("SLURM_CLUSTERS")):
        here = sstat.local_cluster()
        running = {number: job for number, job in running.items() if job.job["Cluster"] == here}
    allowed = sstat.may_read([job.job["User"] for job in running.values()])
    running = dict(compress(running.items(), allowed))
    if not 0 < len(running) <= _MOST_ASKED_LIVE:
        return
    with contextlib.suppress(HpcprofError):
        for raw_id, use in sstat.running_steps(list(running), _LIVE_COLUMNS).items():
            number, _, name = raw_id.partition(".")
            if (job := running.get(number)) and use["TRESUsageInTot"]:
                step = next((step for step in job.steps if step["JobIDRaw"] == raw_id), None)
                if step is None:
                    job.steps.append(step := {"JobID": f"{job.id}.{name}", "State": "RUNNING"})
                step.update(use)


def _ask_database(ids: Sequence[str], answer: Answer) -> None:
    try:
        answer.jobs = job_rows.from_database(ids, answer.cluster)
    except HpcprofError as error:
        answer.database_error = error


def _goes_by(job: JobRows, job_id: str) -> bool:
    number = job.id.replace("+", "_").partition("_")[0]
    if job_id in (job.id, job.job["JobIDRaw"], number):
        return True
    array, _, task = job_id.partition("_")
    return array == number and task.isdecimal() and int(task) in waiting_tasks(job.id)


def waiting_tasks(job_id: str) -> list[int]:
    """Of an id such as ``7_[1-5,9-21:4%2]``, which stands for the tasks that have not started."""
    tasks: list[int] = []
    for part in job_id.partition("_[")[2].rstrip("]").partition("%")[0].split(","):
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        with contextlib.suppress(ValueError):
            tasks += range(int(first), int(last or first) + 1, int(step or 1))
    return tasks


def _key(job: JobRows) -> tuple[str, str]:
    return job.job["Cluster"], job.job["JobIDRaw"]


def _lags(stored: Sequence[JobRows], queued: Sequence[JobRows]) -> bool:
    ended = {_key(job) for job in stored if job.state in states.ENDED}
    return any(job.state in states.ENDED and _key(job) not in ended for job in queued)


def _joined(stored: Sequence[JobRows], queued: Sequence[JobRows]) -> list[JobRows]:
    """The controller is the more recent, and the database has the use."""
    jobs = {_key(job): job for job in stored}
    for job in queued:
        known = jobs.get(_key(job))
        # With a different submission, the database's is an earlier attempt, or an earlier job.
        if known is None or known.job["Submit"] != job.job["Submit"]:
            jobs[_key(job)] = job
        elif known.state not in states.ENDED:
            known.job.update(job.job)
    return list(jobs.values())
