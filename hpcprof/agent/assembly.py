"""Puts a node's logger together from a plan."""

from __future__ import annotations

import contextlib
import resource
from typing import TYPE_CHECKING

from hpcprof import rundir
from hpcprof.agent import cpus, procfs
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.discovery import Discovery, slurm_claim
from hpcprof.agent.ledger import Ledger, Tracked
from hpcprof.agent.logger import Logger, Role
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.plan import Plan, Scope

if TYPE_CHECKING:
    from hpcprof.agent.profile.recorder import ProfileRecorder
    from hpcprof.agent.stacks.memory import Memory

_MOST_FILES = 16384


def build_logger(
    plan: Plan,
    role: Role,
    supervisor: int | None = None,
    reaped_before: tuple[float, float] = (0.0, 0.0),
) -> Logger:
    _allow_more_files()
    whole_job = plan.scope is Scope.BATCH_JOB
    in_slurm = "SLURM_JOB_ID" in plan.environ and "SLURMD_NODENAME" in plan.environ
    claim = slurm_claim(plan.environ, None if whole_job else plan.folder) if in_slurm else None
    folder = rundir.node_folder(plan.folder, plan.node)
    record = NodeRecord(
        folder,
        Ledger(Discovery(supervisor, claim), supervisor, reaped_before),
        plan.origin,
        plan.recording.interval,
        JobCgroup(plan.environ["SLURM_JOB_ID"]) if whole_job else None,
    )
    logger = Logger(record, role, plan.recording.interval, expect_steps=in_slurm)

    def open_memory(process: Tracked) -> Memory:
        from hpcprof.agent.stacks import access

        opener = plan.ancestor if plan.ancestor and not process.outside else access
        return opener.open_memory(process.pid)

    def start_lines() -> ProfileRecorder:
        from hpcprof.agent.profile.environment import create_spool, spool_folder
        from hpcprof.agent.profile.recorder import ProfileRecorder

        cpus.wake_promptly()
        create_spool(plan.spool, plan.spool_node)
        spool = spool_folder(plan.spool, plan.spool_node)
        recorder = ProfileRecorder(
            spool, record, plan.recording, len(cpus.usable_cpus()), open_memory
        )
        if plan.probe_note:
            recorder.tables.add_note(plan.probe_note)
        return recorder

    if plan.recording.profiler != "none":
        logger.record_lines(start_lines)
    return logger


def _allow_more_files() -> None:
    """The logger keeps a few open for each of the job's processes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        wanted = max(soft, min(hard, _MOST_FILES) if hard > 0 else _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    procfs.KeptFile.room = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _MOST_FILES) // 4
