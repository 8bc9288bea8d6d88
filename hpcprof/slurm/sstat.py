"""Asks Slurm what running jobs have used so far, in two calls for many jobs."""

from __future__ import annotations

import os
import pwd
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcprof.agent.launch import slurm_output
from hpcprof.slurm import client
from hpcprof.slurm.job_rows import CONTROLLER_SECONDS, Row

# sstat asks each job's nodes in turn, and a job's length must not grow much meanwhile.
JOBS_PER_CALL = 500
_TIMEOUT_SECONDS = 300


class Step(NamedTuple):
    """One that runs. Its lists are empty where sstat had no answer."""

    name: str
    seconds: int
    tasks: int
    usage: str  # TRESUsageInTot: all tasks together, now
    peaks: str  # TRESUsageInMax: the largest task, at its highest


class RunningJob(NamedTuple):
    job_id: str  # as sacct shows it, such as 12_3
    cluster: str
    seconds: int
    ended_cpu_time: str  # TotalCPU, which covers the steps that have ended
    steps: list[Step]


def may_read(owners: Sequence[str | None]) -> list[bool]:
    """For each job's user. Asking for another's job would log a violation on its nodes."""
    uid = os.geteuid()
    try:
        me = pwd.getpwuid(uid).pw_name
    except KeyError:
        me = str(uid)
    own = [uid == 0 or owner == me for owner in owners]
    return own if all(own) or uid != _slurm_uid() else [True] * len(owners)


def local_cluster() -> str | None:
    """The only one that sstat, or an srun within a job, can reach."""
    return _local_setting("ClusterName") or None


def _slurm_uid() -> int | None:
    found = re.search(r"\((\d+)\)", _local_setting("SlurmUser"))
    return int(found[1]) if found else None


def _local_setting(name: str) -> str:
    environ = {key: value for key, value in os.environ.items() if key != "SLURM_CLUSTERS"}
    config = slurm_output(["scontrol", "show", "config"], environ, CONTROLLER_SECONDS)
    found = re.search(rf"(?m)^{name} *= *(\S+)", config.decode(errors="replace"))
    return found[1] if found else ""


def running_steps(
    raw_ids: Sequence[str], columns: str, timeout: float = CONTROLLER_SECONDS
) -> dict[str, Row]:
    """Each step's use so far, by its JobIDRaw. Only a job's owner may ask."""
    rows = _rows("sstat", "--allsteps", raw_ids, f"JobID,{columns}", timeout)
    names = ["JobIDRaw", *columns.split(",")]
    return {row[0]: dict(zip(names, row, strict=True)) for row in rows}


def running_jobs(ids: Sequence[str]) -> Iterator[RunningJob]:
    """Those of these jobs that still run on this cluster."""
    for start in range(0, len(ids), JOBS_PER_CALL):
        yield from _running_jobs(ids[start : start + JOBS_PER_CALL])


def _running_jobs(ids: Sequence[str]) -> Iterator[RunningJob]:
    # sstat knows a task of an array only by its own number, and knows no lengths.
    fields = "JobIDRaw,JobID,Cluster,State,ElapsedRaw,TotalCPU"
    rows = [row for row in _rows("sacct", "--allusers", ids, fields) if row[3] == "RUNNING"]
    jobs = [row for row in rows if row[0].isdecimal() and row[4].isdecimal()]
    if not jobs:
        return
    columns = "NTasks,TRESUsageInTot,TRESUsageInMax"
    answers = running_steps([job[0] for job in jobs], columns, _TIMEOUT_SECONDS)
    lengths = {row[0]: int(row[4]) for row in rows if "." in row[0] and row[4].isdecimal()}
    steps = defaultdict(list)
    for step in lengths | answers:
        number, _, name = step.partition(".")
        tasks, usage, peaks = (answers.get(step, {}).get(each, "") for each in columns.split(","))
        count = int(tasks) if tasks.isdecimal() else 1
        steps[number].append(Step(name, lengths.get(step, 0), count, usage, peaks))
    for number, job_id, cluster, _, seconds, cpu_time in jobs:
        yield RunningJob(job_id, cluster, int(seconds), cpu_time, steps[number])


def _rows(
    command: str, option: str, ids: Sequence[str], fields: str, timeout: float = _TIMEOUT_SECONDS
) -> list[list[str]]:
    options = ("--noheader", "--parsable2", "--noconvert", f"--format={fields}")
    done = client.call(command, option, f"--jobs={','.join(ids)}", *options, timeout=timeout)
    rows = (line.split("|") for line in done.stdout.splitlines())
    return [row for row in rows if len(row) == fields.count(",") + 1]
