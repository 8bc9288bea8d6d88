"""Puts a node's logger together from a plan."""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
import time
from typing import TYPE_CHECKING

from hpcprof.agent import cpus, procfs, spool
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.footprint import Footprint
from hpcprof.agent.gpu.meter import GpuMeter
from hpcprof.agent.ledger import Ledger, TrackedProcess
from hpcprof.agent.logger import Logger, Role
from hpcprof.agent.membership import Membership
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.notices import SignalNotices
from hpcprof.agent.plan import Plan, Scope, srun_step
from hpcprof.record import layout
from hpcprof.record.profilers import profiler_named

if TYPE_CHECKING:
    from hpcprof.agent.profile.recorder import ProfileRecorder
    from hpcprof.agent.stacks.memory import Memory

_MOST_FILES = 16384


def build_logger(
    plan: Plan,
    role: Role,
    notices: SignalNotices,
    supervisor: int | None = None,
    reaped_before: tuple[float, float] = (0.0, 0.0),
) -> Logger:
    _allow_more_files()
    whole_job = plan.scope is Scope.BATCH_JOB
    in_slurm = "SLURM_JOB_ID" in plan.environ and "SLURMD_NODENAME" in plan.environ
    cgroup = JobCgroup(plan.environ["SLURM_JOB_ID"]) if whole_job else None
    run = None if whole_job else plan.folder
    discovery = Discovery(supervisor, Membership(plan.environ, run, cgroup) if in_slurm else None)
    discovery.own.update(filter(None, [plan.witness]))
    if cgroup and plan.window_seconds:
        cgroup.count_from_now()
        ledger = Ledger(discovery, supervisor, since=plan.origin)
        ledger.read(plan.origin)
        footprint = Footprint(discovery.own, None, -time.process_time())
    else:
        ledger = Ledger(discovery, supervisor, reaped_before)
        footprint = Footprint(discovery.own, supervisor, reaped_before[0])
    record = NodeRecord(
        layout.node_folder(plan.folder, plan.node),
        ledger,
        plan.origin,
        plan.recording.interval,
        cgroup,
        footprint,
        GpuMeter(plan.environ, in_step=srun_step(plan.environ) is not None),
    )
    record.observed.earlier_error_bytes = plan.earlier_error_bytes
    logger = Logger(record, role, notices, plan.recording.interval, in_slurm=in_slurm)
    spool.remove_abandoned(os.path.dirname(plan.spool))

    def open_memory(process: TrackedProcess) -> Memory:
        from hpcprof.agent.stacks import access

        opener = plan.ancestor if plan.ancestor and not process.outside else access
        return opener.open_memory(process.pid)

    def start_lines() -> ProfileRecorder:
        from hpcprof.agent.profile.recorder import ProfileRecorder

        cpus.wake_promptly()
        spool.create_spool(plan.spool_folder)
        recorder = ProfileRecorder(
            plan.spool_folder, record, plan.recording, len(cpus.usable_cpus()), open_memory
        )
        if plan.probe_note:
            recorder.tables.add_note(plan.probe_note)
        return recorder

    if profiler_named(plan.recording.profiler).samples:
        from hpcprof.agent.commands.observer import CommandObserver
        from hpcprof.agent.growth.observer import MemoryObserver
        from hpcprof.agent.native.observer import NativeObserver
        from hpcprof.agent.waits.observer import WaitObserver

        # Native sampling goes first, since it misses whatever the job starts before it.
        logger.observe(NativeObserver)
        logger.record_lines(start_lines)
        logger.observe(WaitObserver)
        logger.observe(CommandObserver)
        logger.observe(MemoryObserver)
    return logger


def load_observers() -> None:
    """For a logger that can choose when its record starts, so that imports take none of it."""
    for name in ("commands.observer", "native.observer", "waits.observer", "profile.recorder"):
        importlib.import_module(f"hpcprof.agent.{name}")


def _allow_more_files() -> None:
    """Raises the limit on open files, since the logger keeps a few for each process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        wanted = max(soft, min(hard, _MOST_FILES) if hard > 0 else _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    procfs.KeptFile.room = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _MOST_FILES) // 4
