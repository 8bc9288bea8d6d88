"""The logger beside the script: it also owns the files that describe the whole job."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from typing import TYPE_CHECKING

from hpcprof.agent import clock, messages, signals, spool
from hpcprof.agent.ending import Ending, Termination, write_end
from hpcprof.agent.notices import Notices
from hpcprof.agent.plan import Plan, Scope
from hpcprof.record import atomic, layout
from hpcprof.record.job_files import Manifest
from hpcprof.record.node_files import NodeState

if TYPE_CHECKING:
    from hpcprof.agent.logger import Logger
    from hpcprof.agent.peers import Peers


def log_job(plan: Plan, orders: int, notices: int, reaped_before: tuple[float, float, int]) -> int:
    """Record until the supervisor says on ``orders`` that the job has ended, or dies itself."""
    # Whoever reads the job's output must not wait for ours.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream, was_open in ((0, sys.stdin), (1, sys.stdout)):
        if was_open:
            os.dup2(nothing, stream)
    head = _Head(plan, notices, reaped_before)
    # The supervisor needs our word on each signal at once, however slow the start below is.
    head.notices.listen(for_stops=plan.scope is Scope.BATCH_JOB)
    signal.pthread_sigmask(signal.SIG_SETMASK, signals.FAULTS)
    logger = None
    try:
        logger = head.start(orders)
        logger.run_until_readable(orders)
    except Exception as error:
        logger = None
        head.warn(f"the logger stopped ({messages.cause(error)})")
    message = os.read(orders, 4096)
    try:
        head.finish(logger, Ending.decode(message) if message else None)
    except Exception as error:
        head.warn(f"cannot finish the record ({messages.cause(error)})")
    return messages.WARNED if head.problem else 0


class _Head:
    def __init__(self, plan: Plan, notices: int, reaped_before: tuple[float, float, int]) -> None:
        from hpcprof.agent.sources import SourceBundle

        self.problem: str | None = None
        self._plan, self._reaped_before = plan, reaped_before
        self._supervisor = os.getppid()
        self._termination = Termination(plan)
        self.notices = Notices(notices, self._termination.notice, stops_with_job=not plan.witness)
        self._sources = SourceBundle(os.path.join(plan.folder, layout.SOURCES))
        self._peers: Peers | None = None
        self._is_finishing = False

    def start(self, orders: int) -> Logger:
        from hpcprof.agent.allocation import Allocation

        plan, allocation = self._plan, Allocation(self._plan)
        self._write_manifest(allocation.manifest())
        with contextlib.suppress(OSError):
            atomic.reserve(os.path.join(plan.folder, layout.END))
        if allocation.complete_from_slurm(orders):
            self._write_manifest(allocation.manifest())
        if others := list(allocation.cpus)[1:]:
            from hpcprof.agent.peers import Peers

            self._peers = Peers(plan, others, allocation.grant)
        from hpcprof.agent.assembly import build_logger

        return build_logger(plan, self, self.notices, self._supervisor, self._reaped_before[:2])

    def _write_manifest(self, manifest: Manifest) -> None:
        path = os.path.join(self._plan.folder, layout.MANIFEST)
        atomic.replace_file(path, manifest.to_json(indent=1))

    def finish(self, logger: Logger | None, ending: Ending | None) -> None:
        self._is_finishing = True
        self.notices.read()
        while self._termination.expects_term:
            self.notices.read(0.01)
        state = self._termination.state
        if self._peers:
            self._peers.ask_to_finish()
        if logger and ending:
            if not state and logger.record.ran_out_of_memory(ending.returncode):
                state = "OUT_OF_MEMORY"
            ended, largest = clock.job_time(ending.ended), self._largest_rss(ending)
            reaped = ending.reaped_cpu_seconds, ending.reaped_system_seconds
            logger.finish(ended, complete=True, reaped=reaped, largest_rss=largest)
        elif logger:
            logger.finish(clock.now(), complete=False)
        problem = None
        if self._peers:
            self._peers.wait()
            self.keep_sources(set())
            problem = self._peers.problem()
        if ending:
            write_end(self._plan, ending, state, self.problem, problem)
        else:
            spool.remove_spool(self._plan.spool_folder)

    def _largest_rss(self, ending: Ending) -> int:
        """The kernel's peak for any one process, unless it is that of the supervisor's fork."""
        from hpcprof.agent import processes

        own = processes.stat(self._supervisor)
        floor = max(self._reaped_before[2], own.rss_bytes if own else 0)
        return ending.largest_rss_bytes if ending.largest_rss_bytes > floor else 0

    def about_job(self, now: float) -> NodeState:
        self._termination.learn_limit(now)
        if self._peers and not (self.notices.terminated or self._is_finishing):
            self._peers.retry_if_refused()
        return NodeState(
            ending=self._termination.state, time_limit_seconds=self._termination.time_limit
        )

    def keep_sources(self, paths: set[str]) -> None:
        self._sources.add(paths | (self._peers.source_paths() if self._peers else set()))

    def warn(self, problem: str) -> None:
        if not self.problem:
            messages.warn_incomplete(problem)
            self.problem = problem
