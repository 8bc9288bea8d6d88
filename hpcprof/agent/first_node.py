"""The logger on the node that runs the script. It also writes the files about the whole job."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hpcprof.agent import clock, messages, signals, spool
from hpcprof.agent.ending import Ending, Termination, write_end
from hpcprof.agent.notices import SignalNotices
from hpcprof.agent.plan import Plan, Scope
from hpcprof.record import atomic, known_folders, layout
from hpcprof.record.job_files import Manifest
from hpcprof.record.node_files import NodeState

if TYPE_CHECKING:
    from hpcprof.agent.logger import Logger
    from hpcprof.agent.remote_loggers import RemoteLoggers

_HOME_PATIENCE_SECONDS = 0.2


def log_job(
    plan: Plan, end_pipe: int, notices: int, reaped_before: tuple[float, float, int]
) -> int:
    """Record until the supervisor says on ``end_pipe`` that the job has ended, or dies itself."""
    # Let go of stdin and stdout, or a reader of the job's output would wait for the logger too.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream, was_open in ((0, sys.stdin), (1, sys.stdout)):
        if was_open:
            os.dup2(nothing, stream)
    node = _FirstNode(plan, notices, reaped_before)
    # The supervisor waits to hear which signals reached the logger, so listen before the slow start
    # below.
    node.notices.listen(for_stops=plan.scope is Scope.BATCH_JOB)
    signal.pthread_sigmask(signal.SIG_SETMASK, signals.FAULTS)
    logger = None
    try:
        logger = node.start(end_pipe)
        logger.run_until_readable(end_pipe)
    except Exception as error:
        logger = None
        node.warn(f"the logger stopped ({messages.cause(error)})")
    message = os.read(end_pipe, 4096)
    ending = Ending.decode(message) if message else None
    try:
        node.finish(logger, ending)
    except Exception as error:
        node.warn(f"cannot finish the record ({messages.cause(error)})")
    if logger and ending and not node.problem and plan.scope is Scope.BATCH_JOB and plan.summary:
        with contextlib.suppress(Exception):  # the record is whole, and its report says it all
            node.say_summary(logger, ending)
    return messages.WARNED if node.problem else 0


class _FirstNode:
    def __init__(self, plan: Plan, notices: int, reaped_before: tuple[float, float, int]) -> None:
        from hpcprof.agent.sources import SourceBundle

        self.problem: str | None = None
        self._plan, self._reaped_before = plan, reaped_before
        self._supervisor = os.getppid()
        self._termination = Termination(plan)
        self.notices = SignalNotices(
            notices, self._termination.notice, stops_with_job=not plan.witness
        )
        self._sources = SourceBundle(os.path.join(plan.folder, layout.SOURCES))
        self._remote_loggers: RemoteLoggers | None = None
        self._manifest = Manifest()
        self._is_finishing = False
        # A thread does it, because the home folder may hang while the results folder works.
        self._listing = threading.Thread(
            target=known_folders.remember, args=[os.path.dirname(plan.folder)], daemon=True
        )

    def start(self, end_pipe: int) -> Logger:
        from hpcprof.agent.allocation import Allocation

        plan, allocation = self._plan, Allocation(self._plan)
        self._write_manifest(allocation.manifest())
        with contextlib.suppress(RuntimeError):  # the job is at its limit of threads
            self._listing.start()
        with contextlib.suppress(OSError):
            atomic.reserve(os.path.join(plan.folder, layout.END))
        if allocation.complete_from_slurm(end_pipe):
            self._write_manifest(allocation.manifest())
        if others := list(allocation.cpus)[1:]:
            from hpcprof.agent.remote_loggers import RemoteLoggers

            self._remote_loggers = RemoteLoggers(plan, others, allocation.grant)
        from hpcprof.agent.assembly import build_logger

        return build_logger(plan, self, self.notices, self._supervisor, self._reaped_before[:2])

    def _write_manifest(self, manifest: Manifest) -> None:
        self._manifest = manifest
        path = os.path.join(self._plan.folder, layout.MANIFEST)
        atomic.replace_file(path, manifest.to_json(indent=1))

    def finish(self, logger: Logger | None, ending: Ending | None) -> None:
        self._is_finishing = True
        self.notices.read()
        while self._termination.expects_term:
            self.notices.read(0.01)
        state = self._termination.state
        if self._remote_loggers:
            self._remote_loggers.ask_to_finish()
        if logger and ending:
            if not state and logger.record.ran_out_of_memory(ending.returncode):
                state = "OUT_OF_MEMORY"
            ended, largest = clock.job_time(ending.ended), self._largest_rss(ending)
            reaped = ending.reaped_cpu_seconds, ending.reaped_system_seconds
            logger.finish(ended, complete=True, reaped=reaped, largest_rss=largest)
        elif logger:
            logger.finish(clock.now(), complete=False)
        problem = None
        if self._remote_loggers:
            self._remote_loggers.wait()
            self.keep_sources(set(), {})
            problem = self._remote_loggers.problem()
        if ending:
            write_end(self._plan, ending, state, self.problem, problem)
        else:
            spool.remove_spool(self._plan.spool_folder)
        if self._listing.is_alive():
            self._listing.join(_HOME_PATIENCE_SECONDS)

    def say_summary(self, logger: Logger, ending: Ending) -> None:
        from hpcprof.agent.job_summary import say_summary

        was_killed = ending.returncode < 0 or logger.record.ran_out_of_memory(ending.returncode)

        def is_being_killed() -> bool:
            self.notices.read()
            return was_killed or self.notices.terminated

        left = self._termination.seconds_left
        say_summary(self._plan, self._manifest, logger.record, ending, left, is_being_killed)

    def _largest_rss(self, ending: Ending) -> int:
        """The highest RSS of any of the job's processes, or 0 if it cannot be told.

        The job begins as a fork of the supervisor, so a peak no higher than that may not be the
        job's.
        """
        from hpcprof.agent import processes

        own = processes.stat(self._supervisor)
        floor = max(self._reaped_before[2], own.rss_bytes if own else 0)
        return ending.largest_rss_bytes if ending.largest_rss_bytes > floor else 0

    def about_job(self, now: float) -> NodeState:
        self._termination.learn_limit(now)
        if self._remote_loggers and not (self.notices.terminated or self._is_finishing):
            self._remote_loggers.retry_if_refused()
        return NodeState(
            ending=self._termination.state, time_limit_seconds=self._termination.time_limit
        )

    def keep_sources(self, paths: set[str], texts: Mapping[str, bytes]) -> None:
        self._sources.add(
            paths | (self._remote_loggers.source_paths() if self._remote_loggers else set()),
            texts,
        )

    def warn(self, problem: str) -> None:
        if not self.problem:
            messages.warn_incomplete(problem)
            self.problem = problem
