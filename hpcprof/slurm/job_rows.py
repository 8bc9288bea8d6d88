"""What Slurm says of particular jobs, from its database and its controller.

Every answer comes as rows with sacct's column names, so that one reader serves both.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.slurm import client, sacct

Row = dict[str, str]

# A busy cluster takes seconds to answer. One that is down says so at once.
_DATABASE_SECONDS, CONTROLLER_SECONDS = 20.0, 30.0
_SINCE_21_08 = "SubmitLine"
_MORE_FIELDS = f"{_SINCE_21_08},WorkDir,ReqCPUS,SystemCPU,NodeList,Reason,End,ExitCode,JobIDRaw"
# squeue's names for sacct's columns, and for a few that only the controller has.
_QUEUE_FIELDS = {
    "JobID": "JobArrayID",
    "JobName": "Name",
    "User": "UserName",
    "Account": "Account",
    "Partition": "Partition",
    "Cluster": "Cluster",
    "State": "State",
    "Reason": "Reason",
    "Submit": "SubmitTime",
    "Start": "StartTime",
    "Elapsed": "TimeUsed",
    "Timelimit": "TimeLimit",
    "AllocCPUS": "NumCPUs",
    "NNodes": "NumNodes",
    "AllocTRES": "tres-alloc",
    "NodeList": "NodeList",
    "WorkDir": "WorkDir",
    "Command": "Command",
    "WaitStatus": "exit_code",
    "UID": "UserID",
    "Tasks": "NumTasks",
    "CPUsPerTask": "cpus-per-task",
    "BatchFlag": "BatchFlag",
    "BatchHost": "BatchHost",
    "JobIDRaw": "JobID",
}


class NoAccounting(client.Refused):
    """The cluster keeps no database of jobs."""


class JobRows(NamedTuple):
    job: Row
    steps: list[Row]

    @property
    def id(self) -> str:
        return self.job["JobID"]

    @property
    def state(self) -> str:
        return self.job["State"].partition(" ")[0]  # as in "CANCELLED by 1000"

    @property
    def has_started(self) -> bool:
        return self.state != "PENDING" and self.job["NodeList"] not in ("", "None assigned")


def from_database(ids: Sequence[str], cluster: str | None) -> list[JobRows]:
    """The latest job with each id, with all of an array's tasks."""
    fields = list(dict.fromkeys(f"{sacct.FIELDS},{_MORE_FIELDS}".split(",")))
    try:
        rows = _sacct(ids, cluster, fields)
    except client.Refused as error:
        if "storage is disabled" in str(error):
            raise NoAccounting(str(error)) from None
        if _SINCE_21_08 not in str(error):
            raise
        rows = _sacct(ids, cluster, [name for name in fields if name != _SINCE_21_08])
    jobs: list[JobRows] = []
    for row in rows:
        if "." not in row["JobID"]:
            jobs.append(JobRows(row, []))
        elif jobs:
            jobs[-1].steps.append(row)
    return jobs


def from_controller(ids: Sequence[str], cluster: str | None) -> list[JobRows]:
    """It knows a job from its submission until a few minutes after its end, and none of its use."""
    _check_controller(cluster)
    delimiter = _new_delimiter()
    columns = ",".join(f"{name}:0{delimiter}" for name in _QUEUE_FIELDS.values())
    options = ("--noheader", "--states=all", f"--Format={columns.removesuffix(delimiter)}")
    try:
        listing = _call("squeue", ids, cluster, *options, timeout=CONTROLLER_SECONDS)
    except client.Refused as error:
        if "Invalid job id" in str(error):
            return []
        raise
    listing = re.sub(r"(?m)^CLUSTER: \S+$\n?", "", listing)
    return [JobRows(row, []) for row in _rows(listing, list(_QUEUE_FIELDS), delimiter)]


def _check_controller(cluster: str | None) -> None:
    """Every other command tries a dead controller again and again, for 18 s or more."""
    command = ("scontrol", *[f"--clusters={cluster}"] * bool(cluster), "ping")
    try:
        said = client.call(*command, timeout=CONTROLLER_SECONDS).stdout
    except client.Refused as error:
        said = str(error)
    if " is DOWN" in said and " is UP" not in said:
        raise client.Unreachable("`scontrol ping` says that it is down")


def _sacct(ids: Sequence[str], cluster: str | None, fields: list[str]) -> list[Row]:
    delimiter = _new_delimiter()
    options = ("--allusers", "--noheader", "--parsable2", "--noconvert", f"--delimiter={delimiter}")
    columns = f"--format={','.join(fields)}"
    listing = _call("sacct", ids, cluster, *options, columns, timeout=_DATABASE_SECONDS)
    return _rows(listing, fields, delimiter)


def _call(
    program: str, ids: Sequence[str], cluster: str | None, *options: str, timeout: float
) -> str:
    command = (program, f"--jobs={','.join(ids)}", *[f"--clusters={cluster}"] * bool(cluster))
    return client.call(*command, *options, timeout=timeout, unix_times=True).stdout


def _new_delimiter() -> str:
    """Slurm escapes nothing. With one that nobody knows, no job's name can pass for a row."""
    return "|" + "".join(secrets.choice("!#&*@^~") for _ in range(7))


def _rows(listing: str, names: list[str], delimiter: str) -> list[Row]:
    """A name or a command may hold line breaks, so a row ends only once it has all its cells."""
    rows, text = [], ""
    for line in listing.split("\n"):
        text += line
        if text.count(delimiter) < len(names) - 1:
            text += "\n"
            continue
        rows.append(dict(zip(names, text.split(delimiter), strict=False)))
        text = ""
    return rows
