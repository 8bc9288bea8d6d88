"""What `hpcprof attach` must know of a running job, from the controller."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass

from hpcprof import __version__
from hpcprof.agent.grant import Grant, parse_grant
from hpcprof.agent.launch import slurm_output
from hpcprof.cpulist import parse_cpu_list
from hpcprof.hostlist import expand_hostlist
from hpcprof.masking import masked_text
from hpcprof.record import layout
from hpcprof.record.job_files import JobRow, Manifest, NodeRow, RecordingRow, RequestRow, WindowRow
from hpcprof.record.settings import Recording
from hpcprof.slurm import client
from hpcprof.slurm.job_rows import CONTROLLER_SECONDS, Row

_CPU_IDS = r"(?m)^ +Nodes=(\S+) CPU_IDs=(\S+)"


@dataclass(frozen=True)
class RunningJob:
    row: Row
    cpus: dict[str, int]  # by node, with the script's node first
    grant: Grant
    script: str

    @property
    def script_path(self) -> str | None:
        """Slurm gives the script's path with its arguments after it."""
        command = self.row["Command"]
        choices = (command, command.partition(" ")[0]) if command.startswith("/") else ()
        return next((path for path in choices if os.path.isfile(path)), None)

    def manifest(self, age: float, limit: float | None, recording: Recording) -> Manifest:
        row, shares = self.row, self.grant.nodes
        array, _, task = row["JobID"].partition("_")
        job = JobRow(
            id=row["JobID"],
            name=masked_text(row["JobName"]),
            started_at=round(time.time(), 3),
            command=tuple(filter(None, [self.script_path])),
            workdir=row["WorkDir"],
            user=row["User"],
            slurm_job_id=row["JobIDRaw"],
            batch=True,
            cluster=row["Cluster"],
            account=None if row["Account"] == "(null)" else row["Account"],
            partition=row["Partition"],
            array_job_id=array if task else None,
            array_task_id=int(task) if task else None,
            window=WindowRow(job_age_seconds=age),
        )
        tasks, per_task = (
            int(row[n]) if row[n].isdecimal() else 1 for n in ("Tasks", "CPUsPerTask")
        )
        request = RequestRow(
            cpus=tasks * per_task,
            cpus_per_task=per_task,
            tasks=tasks,
            time_limit_seconds=limit,
            gpus=shares[next(iter(self.cpus))].devices.get("gpu"),
        )
        nodes = [
            NodeRow(
                name=name,
                allocated_cpus=cpus,
                offered_cpus=cpus,
                memory_bytes=shares[name].memory_bytes,
            )
            for name, cpus in self.cpus.items()
        ]
        return Manifest(
            format_version=layout.FORMAT_VERSION,
            hpcprof_version=__version__,
            job=job,
            request=request,
            nodes=nodes,
            recording=RecordingRow(
                profiler=recording.profiler, interval_seconds=recording.interval
            ),
        )


def describe(row: Row) -> RunningJob:
    number = row["JobIDRaw"]
    command = ("scontrol", "--details", "show", "job", number)
    listing = client.call(*command, timeout=CONTROLLER_SECONDS).stdout
    records = re.split(r"(?m)^(?=JobId=)", listing)
    record = next((each for each in records if each.startswith(f"JobId={number} ")), "")
    listed = {
        name: len(parse_cpu_list(ids))
        for names, ids in re.findall(_CPU_IDS, record)
        for name in expand_hostlist(names)
    }
    if not listed:
        raise client.Refused(
            f"job {row['JobID']} has just ended, so there is nothing to attach to."
        )
    # Where a node's CPUs are its cores, the ids still name every hardware thread.
    grant = parse_grant(listing, number)
    scale = (grant.cpus or sum(listed.values())) / sum(listed.values())
    order = sorted(listed, key=lambda name: name != row["BatchHost"])
    cpus = {name: max(round(listed[name] * scale), 1) for name in order}
    script = slurm_output(["scontrol", "write", "batch_script", number, "-"], os.environ)
    return RunningJob(row, cpus, grant, os.fsdecode(script))
