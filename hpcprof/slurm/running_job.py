"""What `hpcprof attach` must know of a running job, from the controller."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof import __version__
from hpcprof.agent.grant import Grant, parse_grant, record_in
from hpcprof.agent.launch import slurm_output
from hpcprof.cpulist import parse_cpu_list
from hpcprof.errors import HpcprofError
from hpcprof.hostlist import expand_hostlist
from hpcprof.masking import masked_text
from hpcprof.record import layout
from hpcprof.record.job_files import (
    AttachedRow,
    JobRow,
    Manifest,
    NodeRow,
    RecordingRow,
    RequestRow,
)
from hpcprof.record.settings import Recording
from hpcprof.slurm import client
from hpcprof.slurm.job_rows import CONTROLLER_SECONDS, Row

_CPU_IDS = r"(?m)^ +Nodes=(\S+) CPU_IDs=(\S+)"


class Component(NamedTuple):
    """Only a heterogeneous job has more than one."""

    row: Row
    cpus: dict[str, int]  # by node, with the script's node first
    grant: Grant

    def count(self, column: str) -> int:
        return int(self.row[column]) if self.row[column].isdecimal() else 1


class RunningJob(NamedTuple):
    components: Sequence[Component]
    script: str

    @property
    def row(self) -> Row:
        return self.components[0].row

    @property
    def id(self) -> str:
        return self.row["JobID"].partition("+")[0]

    @property
    def nodes(self) -> list[str]:
        return [name for component in self.components for name in component.cpus]

    @property
    def script_path(self) -> str | None:
        """Slurm gives the script's path with its arguments after it."""
        command = self.row["Command"]
        choices = (command, command.partition(" ")[0]) if command.startswith("/") else ()
        return next((path for path in choices if os.path.isfile(path)), None)


def describe(rows: Sequence[Row]) -> RunningJob:
    """``rows`` has one for each component, in their order."""
    number = rows[0]["JobIDRaw"]
    command = ("scontrol", "--details", "show", "job", number)
    listing = client.call(*command, timeout=CONTROLLER_SECONDS).stdout
    script = slurm_output(["scontrol", "write", "batch_script", number, "-"], os.environ)
    job = RunningJob([_component(row, listing) for row in rows], os.fsdecode(script))
    if len(set(job.nodes)) < len(job.nodes):
        raise HpcprofError(
            f"the components of job {job.id} share a node, where a logger cannot tell them apart. "
            f"`hpcprof report {job.id}` shows what Slurm knows of each."
        )
    return job


def _component(row: Row, listing: str) -> Component:
    listed = {
        name: len(parse_cpu_list(ids))
        for names, ids in re.findall(_CPU_IDS, record_in(listing, row["JobIDRaw"]))
        for name in expand_hostlist(names)
    }
    if not listed:
        raise HpcprofError(f"job {row['JobID']} has just ended, so there is nothing to attach to.")
    # Where a node's CPUs are its cores, the ids still name every hardware thread.
    grant = parse_grant(listing, row["JobIDRaw"])
    scale = (grant.cpus or sum(listed.values())) / sum(listed.values())
    order = sorted(listed, key=lambda name: name != row["BatchHost"])
    return Component(row, {name: max(round(listed[name] * scale), 1) for name in order}, grant)


def window_manifest(
    job: RunningJob, age: float, time_limit: float | None, recording: Recording
) -> Manifest:
    first, parts = job.components[0], job.components
    request = RequestRow(
        cpus=sum(part.count("Tasks") * part.count("CPUsPerTask") for part in parts),
        cpus_per_task=first.count("CPUsPerTask"),
        tasks=sum(part.count("Tasks") for part in parts),
        time_limit_seconds=time_limit,
        gpus=first.grant.nodes[job.nodes[0]].devices.get("gpu"),
    )
    nodes = [
        NodeRow(
            name=name,
            allocated_cpus=cpus,
            offered_cpus=cpus,
            memory_bytes=part.grant.nodes[name].memory_bytes,
        )
        for part in parts
        for name, cpus in part.cpus.items()
    ]
    return Manifest(
        format_version=layout.FORMAT_VERSION,
        hpcprof_version=__version__,
        job=_job_row(job, age),
        request=request,
        nodes=nodes,
        recording=RecordingRow(profiler=recording.profiler, interval_seconds=recording.interval),
    )


def _job_row(job: RunningJob, age: float) -> JobRow:
    row, (array, _, task) = job.row, job.id.partition("_")
    return JobRow(
        id=job.id,
        name=masked_text(row["JobName"]),
        started_at=round(time.time(), 3),
        command=tuple(filter(None, [job.script_path])),
        workdir=row["WorkDir"],
        user=row["User"],
        slurm_job_id=row["JobIDRaw"],
        batch=True,
        cluster=row["Cluster"],
        account=None if row["Account"] == "(null)" else row["Account"],
        partition=row["Partition"],
        array_job_id=array if task else None,
        array_task_id=int(task) if task else None,
        window=AttachedRow(job_age_seconds=age),
    )
