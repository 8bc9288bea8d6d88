"""``hpcprof report --follow``: wait for a job, and show it until it ends."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.loading import Subject, load_subject
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.collect.locate import ArrayFolders, NothingRecorded, Target, locate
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


def follow(words: Sequence[str], results: Path, stream: IO[str] | None) -> Target:
    """Returns the job once it has ended. Progress goes to ``stream``, or with none to stderr."""
    queue = _Queue()
    with live_view(stream or sys.stderr) as view:
        target = _wait_for_record(words, results, queue, view.waiting)
        while True:
            began = time.process_time()
            subject = load_subject(target, ask_slurm=False)
            if not _is_unfinished(subject, queue):
                return target
            view.show(progress(subject))
            time.sleep(max(_REFRESH_SECONDS, _REST_FACTOR * (time.process_time() - began)))
            if isinstance(target, ArrayFolders):
                target = locate([target.array_job_id], target.paths[0].parent)


class _Queue:
    """What Slurm says of a job with no record, asked less often as time passes."""

    def __init__(self) -> None:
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
            self._tasks = watch.live_tasks(Submitted(job_id))
        except HpcprofError:
            return before
        # A job that has just ended counts as live once more, so that its last files are read.
        return self._tasks or before or []


def _wait_for_record(
    words: Sequence[str], results: Path, queue: _Queue, say: Callable[[str], None]
) -> Target:
    name = Path(words[0]).name if words else ""
    while True:
        try:
            return locate(words, results)
        except NothingRecorded as error:
            if not _JOB_ID.fullmatch(name):
                say(f"Waiting for a job to start in {words[0] if words else results}.")
            elif (tasks := queue.tasks(name)) is None:
                say(f"Waiting for job {name} to start; Slurm cannot be asked about it from here.")
            elif tasks:
                say(f"Job {name} is {watch.describe(tasks)}, with no record yet.")
            else:
                raise HpcprofError(
                    f"job {name} is not in the queue and has no record here. If it ran, run this "
                    "in the folder that you submitted from, or give --results."
                ) from error
        time.sleep(_REFRESH_SECONDS)


def _is_unfinished(subject: Subject, queue: _Queue) -> bool:
    if isinstance(subject, Summary):
        return subject.run.job.state == "RUNNING"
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
