"""The runs that `tune` sizes a script over."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcprof.accounting import sizing
from hpcprof.accounting.asking import waiting_tasks
from hpcprof.accounting.figures import measure
from hpcprof.accounting.lookup import Found, Record, Unrecorded, find
from hpcprof.analysis.array import digest_task
from hpcprof.analysis.history import PastJob
from hpcprof.analysis.sizing import Need
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.cli.messages import with_progress
from hpcprof.collect.locate import ArrayFolders, RunFolder, job_of
from hpcprof.collect.run import read_run
from hpcprof.collect.sources import read_sources
from hpcprof.errors import HpcprofError
from hpcprof.masking import masked_text
from hpcprof.record.job_files import JobRow
from hpcprof.slurm.accounts import Accounts
from hpcprof.text import listed

# Of an array's tasks. With more of them unknown, the most demanding may be among those.
_MOST_UNKNOWN = 0.1


@dataclass
class Evidence:
    """What one job, or the tasks of one array, showed."""

    job_id: str
    completed: list[Need] = field(default_factory=list)
    others: list[Need] = field(default_factory=list)
    tasks: int = 1
    is_recorded: bool = True
    name: str | None = None  # of a job with no record, which is all that ties it to a script
    script: str | None = None
    script_text: str | None = None
    unreadable: str | None = None

    def add(self, need: Need, state: str | None) -> None:
        is_whole = state == "COMPLETED" and not need.out_of_memory
        (self.completed if is_whole else self.others).append(need)

    @property
    def killed(self) -> list[Need]:
        return [need for need in self.others if need.out_of_memory or need.timed_out]

    @property
    def doubt(self) -> str | None:
        unknown = self.tasks - len(self.completed)
        if self.tasks > 1 and unknown > _MOST_UNKNOWN * self.tasks:
            return f"{unknown:,} of the {self.tasks:,} tasks of {self.job_id} have not completed"
        return None


def named_jobs(words: Sequence[str], results: Path, limits: Thresholds) -> list[Evidence]:
    found: list[Found] = []
    for word in dict.fromkeys(words):
        these, problems = find([word], results)
        if problems:
            raise HpcprofError(problems[0])
        found += these
    accounts, jobs = Accounts(), []
    for each in found:
        if isinstance(each, Unrecorded):
            jobs.append(_unrecorded(each))
        elif isinstance(each, Record) and job_of(each).batch:
            jobs.append(_recorded(each, limits, accounts))
        else:
            raise HpcprofError(
                "only a batch job shows what a script needs, and not `hpcprof run`, a study or a "
                "profile file. Name job ids or their run folders."
            )
        if not jobs[-1].completed + jobs[-1].others:
            raise HpcprofError(jobs[-1].unreadable or f"job {jobs[-1].job_id} has not run yet.")
    return jobs


def jobs_of_script(
    script: Path, name: str, past: Sequence[PastJob], limits: Thresholds
) -> list[Evidence]:
    """Newest first. ``name`` is the one that the script gives its jobs."""
    own = [each for each in past if _is_of(each, script, name)]
    accounts = Accounts()
    accounts.ask_at_once([each.job.array_job_id or each.job.slurm_job_id or "" for each in own])
    return [_recorded(each.record, limits, accounts) for each in with_progress(own, "Reading runs")]


def none_completed(script: Path, jobs: Sequence[Evidence]) -> HpcprofError:
    if jobs:
        ids = listed([job.job_id for job in jobs])
        problem = f"no recorded run of {script} has completed ({ids}). Wait for one"
    else:
        problem = f"there is no recorded run of {script}. Submit it with `hpcprof sbatch`"
    return HpcprofError(f"{problem}, or name a job, recorded or not: hpcprof tune {script} JOBID")


def _is_of(past: PastJob, script: Path, name: str) -> bool:
    job = past.job
    if job.window or not job.batch:
        return False
    # A project that was moved has taken its records along, with the old paths in them.
    if job.script:
        return os.path.realpath(job.script) == os.path.realpath(script) or (
            _has_moved(past, script) and os.path.basename(job.script) == script.name
        )
    is_near = os.path.realpath(job.workdir or "/") in (os.getcwd(), str(script.resolve().parent))
    return job.name == name and is_near and not _ran_another_script(past.record, script)


def _has_moved(past: PastJob, script: Path) -> bool:
    is_beside = _first_folder(past.record).parent.parent == script.resolve().parent
    return is_beside and not os.path.isdir(past.job.workdir or "/")


def _ran_another_script(record: Record, script: Path) -> bool:
    """Where the manifest names no script, the sources may: several scripts can share a job name."""
    try:
        sources = read_sources(_first_folder(record), [])
    except HpcprofError:
        return False
    batch = [os.path.basename(path) for path, text in sources.items() if "\n#SBATCH" in text]
    return bool(batch) and not {script.name, "slurm_script", "<job script>"}.intersection(batch)


def _first_folder(record: Record) -> Path:
    return record.path if isinstance(record, RunFolder) else record.paths[0]


def _recorded(record: Record, limits: Thresholds, accounts: Accounts) -> Evidence:
    job: JobRow = job_of(record)
    if isinstance(record, ArrayFolders):
        evidence, folders = Evidence(record.array_job_id), record.paths
        evidence.tasks = job.array_task_count or len(folders)
    else:
        evidence, folders = Evidence(job.id or record.path.name), (record.path,)
    evidence.script = job.script
    for folder in folders:
        try:
            run = read_run(folder, accounts)
        except (HpcprofError, OSError) as error:  # one damaged record must not hide the others
            evidence.unreadable = str(error)
            continue
        evidence.script_text = run.sources.get(job.script or "")
        if need := digest_task(run, limits).need:
            evidence.add(need, run.job.state)
    return evidence


def _unrecorded(found: Unrecorded) -> Evidence:
    jobs = measure(found.rows)
    evidence = Evidence(found.job_id, is_recorded=False)
    evidence.name = masked_text(jobs[0].rows.job["JobName"])
    # One row stands for all of an array's waiting tasks.
    evidence.tasks = sum(
        len(waiting_tasks(job.rows.id)) if "[" in job.rows.id else 1 for job in jobs
    )
    for job in (job for job in jobs if job.has_started):
        evidence.add(sizing.need_of(job), job.state)
    return evidence
