"""Asks Slurm's accounting for jobs."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client

# A job's name may hold | and line breaks, so JobName comes after the job's figures, where it cannot
# shift them. It is not last, so that a row that it breaks in two is seen to lack a column.
FIELDS = (
    "JobID,User,Account,Partition,QOS,Cluster,State,Submit,Start,Elapsed,Timelimit,"
    "AllocCPUS,NNodes,NTasks,AllocTRES,ReqMem,TotalCPU,MaxRSS,AdminComment,JobName,TRESUsageInTot"
)
DUMP_COMMAND = f"sacct -a -D -P -S now-7days --format={FIELDS} > jobs.txt"

SLICE = timedelta(days=1)
_MOST_SLICES = 400
_IDS_PER_CALL = 5000
_TIMEOUT_SECONDS = 600


def time_slices(since: datetime, until: datetime) -> list[tuple[datetime, datetime]]:
    """Periods short enough to spare the database and to pass a site's MaxQueryTimeRange."""
    step = SLICE * -(-(until - since) // (SLICE * _MOST_SLICES)) or SLICE
    count = max(-(-(until - since) // step), 1)
    return [(since + i * step, min(since + (i + 1) * step, until)) for i in range(count)]


def job_ids(since: datetime, until: datetime, filters: Sequence[str]) -> set[int]:
    """Slurm's own numbers for the jobs that waited or ran in this period."""
    period = [f"--starttime={since:%Y-%m-%dT%H:%M:%S}", f"--endtime={until:%Y-%m-%dT%H:%M:%S}"]
    listed = _sacct("--allocations", "--noheader", "--format=JobIDRaw", *period, *filters)
    return {int(word) for word in listed.split() if word.isdecimal()}


def dumps(ids: Sequence[int | str], clusters: Sequence[str] = ()) -> Iterator[bytes]:
    """Asks by id, since a query by period leaves out the steps beyond it and their CPU time."""
    # sacct escapes nothing. With a delimiter that nobody knows, no job's name can pass for a row.
    delimiter = "|" + "".join(secrets.choice("!#%&*@^~") for _ in range(7))
    options = (f"--format={FIELDS}", f"--delimiter={delimiter}", "--noconvert", *clusters)
    for start in range(0, len(ids), _IDS_PER_CALL):
        jobs = ",".join(map(str, ids[start : start + _IDS_PER_CALL]))
        yield _sacct(f"--jobs={jobs}", *options).encode()


def _sacct(*options: str) -> str:
    if not shutil.which("sacct"):
        raise HpcprofError(
            "sacct is not on PATH. Run this on the cluster, or name a dump made there with:\n"
            f"  {DUMP_COMMAND}"
        )
    command = ("sacct", "--allusers", "--duplicates", "--parsable2", *options)
    try:
        return client.call(*command, timeout=_TIMEOUT_SECONDS).stdout
    except HpcprofError as error:
        raise type(error)(f"sacct failed: {str(error).removeprefix('sacct: error: ')}") from None
