"""What a user means by a job id, from any folder: its record, or else Slurm's rows."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.accounting import caveats, output_files
from hpcprof.accounting.asking import Answer, add_running_steps, ask
from hpcprof.accounting.figures import measure, unix_time
from hpcprof.accounting.summary import summarize_job, summarize_tasks
from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.job_list import ListedJob, listed_array, listed_run
from hpcprof.analysis.loading import Subject, load_subject
from hpcprof.analysis.model import Summary
from hpcprof.analysis.thresholds import thresholds_from
from hpcprof.collect.known_runs import results_folders
from hpcprof.collect.locate import (
    ArrayFolders,
    NothingRecorded,
    RunFolder,
    Target,
    by_job_id,
    job_of,
    locate,
)
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from hpcprof.groups import grouped
from hpcprof.record import layout
from hpcprof.slurm import states
from hpcprof.slurm.job_rows import JobRows
from hpcprof.text import listed

JOB_ID = re.compile(r"\d{1,18}(?:[_+]\d{1,9})?", re.ASCII)
_CLOCK_SLACK_SECONDS = 10.0

Record = RunFolder | ArrayFolders


@dataclass(frozen=True)
class Unrecorded:
    """One job, or the tasks of one array."""

    job_id: str
    rows: Sequence[JobRows]
    cluster: str | None
    notes: tuple[str, ...]
    has_controller: bool  # without it, the running steps cannot be asked


Found = Target | Unrecorded


def find(
    words: Sequence[str], results: Path, cluster: str | None = None
) -> tuple[list[Found], list[str]]:
    """Whatever the words name, and why each of the others is unknown. Slurm is asked once."""
    words, folders = as_job_ids(words, cluster)
    words = [
        word if JOB_ID.fullmatch(word) else _known_folder(word, results) or word for word in words
    ]
    if not words or not all(map(_is_job_word, words)):
        if len(words) > 1 and (odd := [w for w in words if not _is_job_word(w)]) != words:
            raise HpcprofError(f"{odd[0]} is not a job id. Give job ids, or profile files alone.")
        return [locate(words, results)], []
    named = {word: _named_here(word, results, cluster) for word in words}
    answer = ask([word for word, target in named.items() if not target], cluster)
    found: list[Found] = []
    problems = []
    for word, target in named.items():
        these = [target] if target else _by_slurms_word(word, answer, [results, *folders])
        found += these
        if not these:
            problems.append(f"there is no record of job {word}, and {answer.why_unknown()}")
    if not found:
        elsewhere = " For a record that was moved, give --results." * bool(answer.database_error)
        raise NothingRecorded(problems[0] + elsewhere)
    return found, problems


def find_one(words: Sequence[str], results: Path, cluster: str | None = None) -> Found:
    found, problems = find(words, results, cluster)
    if len(found) > 1 or problems:
        ids = [each.job_id for each in found if isinstance(each, Unrecorded)]
        such = f", such as {ids[0]}" if ids else ""
        raise HpcprofError(f"{' '.join(words)} is several jobs. Name one{such}.")
    return found[0]


def load_found(found: Found, most_processes: int = 1) -> Subject:
    if not isinstance(found, Unrecorded):
        return load_subject(found, most_processes)
    limits = thresholds_from(load_config().thresholds)
    if found.has_controller:
        add_running_steps(found.rows, found.cluster)
    jobs = measure(found.rows)
    if found.job_id.isdecimal() and "_" in jobs[0].rows.id:
        return summarize_tasks(found.job_id, jobs, limits, found.notes)
    return summarize_job(jobs[0], limits, found.notes)


def as_row(found: Found, most_processes: int = 1) -> ListedJob:
    subject = load_found(found, most_processes)
    if isinstance(subject, ArraySummary):
        results = found.paths[0].parent if isinstance(found, ArrayFolders) else None
        return listed_array(subject, results)
    if not isinstance(subject, Summary):
        raise HpcprofError("a scaling study cannot be reported beside other jobs. Name it alone.")
    return listed_run(subject)


def as_job_ids(words: Sequence[str], cluster: str | None = None) -> tuple[list[str], list[Path]]:
    """With a job's output file as its id, and 1,2 as two; and the folders that those files name."""
    plain, folders = [], []
    outputs = output_files.jobs_of_outputs(words, cluster)
    for word in words:
        if output := outputs.get(word):
            plain.append(output.job_id)
            folders += output.results
        elif all(map(JOB_ID.fullmatch, parts := word.strip().split(","))):
            plain += parts
        else:
            plain.append(word)
    return list(dict.fromkeys(plain)), folders


def record_of(job_id: str, rows: Sequence[JobRows], folders: Sequence[Path]) -> Record | None:
    """The record of the job that has these rows."""
    # A heterogeneous job records itself under its plain number.
    names = {job_id, rows[0].job["JobIDRaw"]} if "+" in job_id else {job_id}
    records = (record for name in names for record in records_of(name, folders))
    return _best([record for record in records if _is_of(record, rows)])


def records_of(job_id: str, folders: Sequence[Path]) -> Iterator[Record]:
    """In any of the user's results folders, whichever cluster's job had that id."""
    for folder in results_folders(folders):
        with contextlib.suppress(OSError):
            if record := by_job_id(job_id, folder, by_plain_id=False):
                yield record


def _known_folder(word: str, results: Path) -> str | None:
    """A run that `list` shows by its folder's name, such as one from outside Slurm."""
    if os.sep in word or os.path.lexists(word):
        return None
    folders = (folder / word for folder in results_folders([results]))
    return next((str(path) for path in folders if os.path.exists(path / layout.MANIFEST)), None)


def _is_job_word(word: str) -> bool:
    return bool(JOB_ID.fullmatch(word) or os.path.exists(Path(word, layout.MANIFEST)))


def _named_here(word: str, results: Path, cluster: str | None) -> Target | None:
    """A record in the folder that the user is in, or named, is taken without asking Slurm."""
    if not JOB_ID.fullmatch(word):
        return locate([word], results)
    try:
        target = locate([word], results)
    except HpcprofError:
        return None
    if not isinstance(target, Record):
        return None if Path(word).is_file() else target
    job = job_of(target)
    return None if job.window or (cluster and job.cluster not in (None, cluster)) else target


def _by_slurms_word(job_id: str, answer: Answer, folders: Sequence[Path]) -> list[Found]:
    jobs = answer.named(job_id)
    if not jobs:
        records = [
            record
            for record in records_of(job_id, folders)
            if answer.cluster in (None, job_of(record).cluster)
        ]
        return [best] if (best := _best(records)) else []
    if len(clusters := sorted({job.job["Cluster"] for job in jobs})) > 1:
        raise HpcprofError(f"there is a job {job_id} on {listed(clusters)}. Choose one with -M.")
    if jobs[0].id.startswith(f"{job_id}_"):
        groups = {job_id: jobs}
    elif "[" in jobs[0].id:
        groups = {job_id: [JobRows(jobs[0].job | {"JobID": job_id}, [])]}
    else:
        groups = grouped(jobs, lambda job: job.id)
    return [_record_or_rows(name, rows, answer, folders) for name, rows in groups.items()]


def _record_or_rows(
    job_id: str, rows: Sequence[JobRows], answer: Answer, folders: Sequence[Path]
) -> Found:
    """A window shows more of a job while that runs, and accounting does once it has ended."""
    record, notes = record_of(job_id, rows, folders), list(caveats.of_answer(answer))
    if isinstance(record, RunFolder) and job_of(record).window:
        if rows[0].state in states.UNFINISHED:
            return record
        folder = shlex.quote(str(record.path))
        notes.append(f"`hpcprof attach` watched a part of it:\nhpcprof report {folder}")
    elif record:
        return record
    return Unrecorded(job_id, rows, answer.cluster, tuple(notes), not answer.controller_error)


def _best(records: Sequence[Record]) -> Record | None:
    """The newest whole record, or else the newest window."""
    jobs = {record: job_of(record) for record in records}
    return max(jobs, key=lambda r: (not jobs[r].window, jobs[r].started_at or 0.0), default=None)


def _is_of(record: Record, rows: Sequence[JobRows]) -> bool:
    """Clusters share a home, and job ids start again, so the number alone proves nothing."""
    job = job_of(record)
    submitted = min(unix_time(each.job["Submit"]) or 0.0 for each in rows)
    is_same_cluster = job.cluster in (None, rows[0].job["Cluster"])
    return is_same_cluster and (job.started_at or 0.0) >= submitted - _CLOCK_SLACK_SECONDS
