"""``hpcprof report --follow``: wait for a job, and show it until it ends."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from hpcprof.accounting.lookup import Found, Unrecorded, as_job_ids, find_one, records_of
from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.loading import Subject, load_subject
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.collect.locate import ArrayFolders, NothingRecorded, RunFolder, Target, job_of, locate
from hpcprof.errors import HpcprofError
from hpcprof.report.render.live import live_view
from hpcprof.report.subjects.jobs import progress
from hpcprof.slurm import watch
from hpcprof.slurm.client import Submitted

_JOB_ID = re.compile(r"\d+(_\d+)?")
_REFRESH_SECONDS = 1.0
# A login node is shared: rest this many times as long as the reading took.
_REST_FACTOR = 5
_LONGEST_QUEUE_PAUSE_SECONDS = 30.0


def follow(
    words: Sequence[str], results: Path, cluster: str | None, stream: IO[str] | None
) -> Found:
    """Returns the job once it has ended. Progress goes to ``stream``, or with none to stderr."""
    queue, (words, folders) = _Queue(cluster), as_job_ids(words, cluster)
    if len(words) > 1 and all(map(_JOB_ID.fullmatch, words)):
        raise HpcprofError("--follow watches one job. Name one, or leave --follow out.")
    place = Path(words[0] if len(words) == 1 else "")
    with live_view(stream or sys.stderr) as view:
        if _JOB_ID.fullmatch(place.name) and not place.exists():
            folder = [*folders, results][0] if place.parent == Path() else place.parent
            target = _wait_for_job(place.name, folder, queue, view.waiting)
        else:
            target = _wait_for_folder(words, results, view.waiting)
        if isinstance(target, Unrecorded):
            return _if_it_ran(target)
        while True:
            began = time.process_time()
            subject = load_subject(target, ask_slurm=False)
            if not _is_unfinished(subject, queue):
                return target
            view.show(progress(subject))
            time.sleep(max(_REFRESH_SECONDS, _REST_FACTOR * (time.process_time() - began)))
            if isinstance(target, ArrayFolders):
                target = locate([target.array_job_id], target.paths[0].parent)


def _if_it_ran(job: Unrecorded) -> Unrecorded:
    if not any(rows.has_started for rows in job.rows):
        raise HpcprofError(
            f"job {job.job_id} is not in the queue and has no record: it ended before it started."
        )
    return job


class _Queue:
    """What Slurm says of a job with no record, asked less often as time passes."""

    def __init__(self, cluster: str | None) -> None:
        self.cluster = cluster
        self._began = time.monotonic()
        self._next_due = 0.0
        self._tasks: list[watch.QueueRow] | None = None

    def tasks(self, job_id: str) -> list[watch.QueueRow] | None:
        """Empty once the job has ended; None where Slurm cannot be asked."""
        now = time.monotonic()
        if now < self._next_due:
            return self._tasks
        self._next_due = now + min((now - self._began) / 5, _LONGEST_QUEUE_PAUSE_SECONDS)
        before = self._tasks
        try:
            self._tasks = watch.live_tasks(Submitted(job_id, self.cluster))
        except HpcprofError:
            return before
        # A job that has just ended counts as live once more, so that its last files are read.
        return self._tasks or before or []


def _wait_for_folder(words: Sequence[str], results: Path, say: Callable[[str], None]) -> Target:
    while True:
        try:
            return locate(words, results)
        except NothingRecorded:
            say(f"Waiting for a job to start in {words[0] if words else results}.")
        time.sleep(_REFRESH_SECONDS)


def _wait_for_job(job_id: str, results: Path, queue: _Queue, say: Callable[[str], None]) -> Found:
    """Until it has a record, or has ended without one."""
    refused: set[Target] = set()
    while True:
        tasks = queue.tasks(job_id)
        # Slurm is asked whether a record is this job's only when a new one turns up.
        records = {r for r in records_of(job_id, [results]) if not job_of(r).window} - refused
        if records or tasks == []:
            try:
                found = find_one([job_id], results, queue.cluster)
            except NothingRecorded:
                if tasks == []:
                    raise
            else:
                if tasks == [] or not (isinstance(found, Unrecorded) or _is_window(found)):
                    return found
            refused |= records
        if tasks is None:
            say(f"Waiting for job {job_id} to start; Slurm cannot be asked about it from here.")
        else:
            say(f"Job {job_id} is {watch.describe(tasks)}, with no record yet.")
        time.sleep(_REFRESH_SECONDS)


def _is_window(target: Target) -> bool:
    return isinstance(target, RunFolder) and bool(job_of(target).window)


def _is_unfinished(subject: Subject, queue: _Queue) -> bool:
    if isinstance(subject, Summary):
        return subject.run.job.state == "RUNNING" and not subject.run.job.window
    if isinstance(subject, ArraySummary):
        # Only Slurm can tell a task that is still queued from one that was cancelled there.
        return "RUNNING" in subject.states or bool(
            subject.missing_tasks != 0 and queue.tasks(subject.array_job_id)
        )
    if isinstance(subject, Study):
        if any(run.state == "RUNNING" for run in subject.runs):
            return True
        waiting = [run.job_id or "" for run in subject.runs if run.state == "PENDING"]
        if waiting and all(map(_JOB_ID.fullmatch, waiting)):
            return bool(queue.tasks(",".join(waiting)))
        return bool(waiting)
    return False
