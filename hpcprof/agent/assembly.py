"""Puts a node's logger together from a plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcprof import rundir
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.discovery import Discovery, slurm_claim
from hpcprof.agent.ledger import Ledger
from hpcprof.agent.logger import Logger, Role
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.plan import Plan, Scope

if TYPE_CHECKING:
    from hpcprof.agent.profile.recorder import ProfileRecorder


def build_logger(
    plan: Plan,
    allocated_cpus: int,
    role: Role,
    supervisor: int | None = None,
    reaped_before: tuple[float, float] = (0.0, 0.0),
) -> Logger:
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

    def start_lines() -> ProfileRecorder:
        from hpcprof.agent.profile.environment import create_spool
        from hpcprof.agent.profile.recorder import ProfileRecorder

        create_spool(plan.spool, plan.spool_node)
        return ProfileRecorder(
            plan.spool, plan.spool_node, folder, plan.recording, allocated_cpus, plan.origin
        )

    if plan.recording.profiler != "none":
        logger.record_lines(start_lines)
    return logger
