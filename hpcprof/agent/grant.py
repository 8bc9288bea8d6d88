"""What Slurm gave the job on each node, for the requests whose variables do not say."""

from __future__ import annotations

import re
import select
from collections.abc import Mapping
from typing import NamedTuple

from hpcprof.hostlist import expand_hostlist
from hpcprof.units import MIB

_PATIENCE_SECONDS = 15.0
_LAST_SECONDS = 1.0  # the wait once the job has ended, since the job cannot exit before the logger
_CHARGED_CPUS = r"(?m)^ +(?:Alloc)?TRES=cpu=(\d+)"
_NODES = r"(?m)^ +Nodes=(\S+) CPU_IDs=\S+ Mem=(\d+) GRES(?:_IDX)?=(\S*)"
_DEVICES = r"(?:^|,)(gpu|shard|mps)(?::[^:(,]+)?(?::|\(CNT:)(\d+)(?=[(),]|$)"


class NodeShare(NamedTuple):
    memory_bytes: int | None
    devices: Mapping[str, int]  # gpu, shard or mps


class Grant(NamedTuple):
    cpus: int | None  # as charged, over all nodes
    nodes: Mapping[str, NodeShare]


UNKNOWN = Grant(None, {})


def ask_slurm(environ: Mapping[str, str], end_pipe: int) -> Grant:
    """One call to the controller. ``end_pipe`` becomes readable when the job ends."""
    import subprocess

    try:
        scontrol = subprocess.Popen(
            ["scontrol", "--details", "show", "job", environ["SLURM_JOB_ID"]],
            env={name: v for name, v in environ.items() if not name.startswith("SCONTROL_")},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return UNKNOWN
    try:
        select.select([scontrol.stdout or end_pipe, end_pipe], [], [], _PATIENCE_SECONDS)
        listing = scontrol.communicate(timeout=_LAST_SECONDS)[0]
        return parse_grant(listing.decode(errors="replace"), environ["SLURM_JOB_ID"])
    except (subprocess.TimeoutExpired, ValueError):
        scontrol.kill()
        return UNKNOWN


def record_in(listing: str, job_id: str) -> str:
    """Picks this job's record from scontrol's listing.

    For an array's last task, or a heterogeneous job's first part, scontrol lists the others too.
    """
    records = re.split(r"(?m)^(?=JobId=)", listing)
    return next((each for each in records if each.startswith(f"JobId={job_id} ")), "")


def parse_grant(listing: str, job_id: str) -> Grant:
    record = record_in(listing, job_id)
    nodes = {}
    for names, mebibytes, gres in re.findall(_NODES, record):
        devices: dict[str, int] = {}
        for kind, count in re.findall(_DEVICES, gres):
            devices[kind] = devices.get(kind, 0) + int(count)
        share = NodeShare(int(mebibytes) * MIB or None, devices)
        nodes.update(dict.fromkeys(expand_hostlist(names), share))
    cpus = re.search(_CHARGED_CPUS, record)
    return Grant(int(cpus[1]) if cpus else None, nodes)
