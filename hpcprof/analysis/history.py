"""The user's recorded jobs, newest first, with an array's tasks as one job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.job_list import ListedJob, listed_array, listed_run
from hpcprof.analysis.loading import load_subject
from hpcprof.analysis.model import Summary
from hpcprof.collect.known_runs import known_jobs
from hpcprof.collect.locate import ArrayFolders, RunFolder
from hpcprof.errors import HpcprofError
from hpcprof.groups import grouped
from hpcprof.masking import masked_text
from hpcprof.record.job_files import JobRow
from hpcprof.slurm.accounts import Accounts


class PastJob(NamedTuple):
    record: RunFolder | ArrayFolders
    job: JobRow  # for an array, its newest task's

    @property
    def id(self) -> str:
        is_array = isinstance(self.record, ArrayFolders)
        return (self.job.array_job_id if is_array else self.job.id) or ""

    def is_named(self, pattern: str) -> bool:
        """By its name, with or without an ending such as .sbatch, or by a shell pattern."""
        name, wanted = self.job.name or "", (pattern, os.path.basename(pattern))
        return name in wanted or os.path.splitext(name)[0] in wanted or fnmatchcase(name, pattern)


def past_jobs(results: Path, *, only_there: bool = False) -> list[PastJob]:
    """A requeued job is its last attempt."""
    runs = known_jobs([results])
    if only_there:
        runs = {path: job for path, job in runs.items() if path.parent == results.resolve()}
    jobs = []
    for folders in grouped(runs, lambda path: _whole_job(path, runs[path])).values():
        newest = runs[folders[0]]
        if newest.array_job_id and newest.batch and not newest.window:
            tasks = {runs[path].array_task_id or 0: path for path in reversed(folders)}
            paths = tuple(tasks[task] for task in sorted(tasks))
            jobs.append(PastJob(ArrayFolders(newest.array_job_id, paths), newest))
        else:
            jobs.append(PastJob(RunFolder(folders[0]), newest))
    return jobs


def _whole_job(folder: Path, job: JobRow) -> object:
    """What the folders of one job have in common. A `.run2` is a job of its own."""
    if job.window or not job.batch:
        return folder
    return folder.parent, job.cluster, job.array_job_id or job.id, folder.name.partition(".run")[2]


def last_two(jobs: Sequence[PastJob]) -> tuple[PastJob, PastJob]:
    """Of the newest job's name, the earlier one first."""
    whole = [each for each in jobs if not each.job.window]
    if not whole:
        raise HpcprofError(
            "you have no recorded runs to compare. Submit with `hpcprof sbatch`, or name two "
            "job ids: hpcprof compare BEFORE AFTER"
        )
    newest = whole[0]
    earlier = next((each for each in whole[1:] if each.job.name == newest.job.name), None)
    if earlier is None:
        raise HpcprofError(
            f"the newest job, {newest.id}, is the only recorded run of {newest.job.name}. Run it "
            f"again, or name an earlier job, recorded or not: hpcprof compare JOBID {newest.id}"
        )
    return earlier, newest


def as_rows(jobs: Sequence[PastJob], most_processes: int = 1) -> list[ListedJob]:
    accounts = Accounts()
    in_slurm = (each.job for each in jobs if each.job.batch and not each.job.window)
    accounts.ask_at_once([job.array_job_id or job.slurm_job_id or "" for job in in_slurm])
    return [_row(each, most_processes, accounts) for each in jobs]


def _row(past: PastJob, most_processes: int, accounts: Accounts) -> ListedJob:
    record = past.record
    folder = record.path if isinstance(record, RunFolder) else record.paths[0].parent
    try:
        subject = load_subject(record, most_processes, accounts=accounts)
    except (HpcprofError, OSError) as error:  # one damaged record must not hide the others
        name, started = masked_text(past.job.name or ""), past.job.started_at
        return ListedJob(past.id, name, "UNREADABLE", str(error), True, False, started)
    if isinstance(subject, ArraySummary):
        return listed_array(subject, folder)
    assert isinstance(subject, Summary)
    return listed_run(subject)
