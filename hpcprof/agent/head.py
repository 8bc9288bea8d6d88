"""The logger beside the script: it also owns the files that describe the whole job."""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import TYPE_CHECKING

from hpcprof import rundir
from hpcprof.agent import clock, messages, signals
from hpcprof.agent.ending import Termination, write_end
from hpcprof.agent.plan import Plan
from hpcprof.agent.supervisor import Ending

if TYPE_CHECKING:
    from hpcprof.agent.logger import Logger
    from hpcprof.agent.peers import Peers


def log_job(plan: Plan, orders: int, reaped_before: tuple[float, float, int]) -> int:
    """Record until the supervisor says on ``orders`` that the job has ended, or dies itself."""
    # Whoever reads the job's output must not wait for ours.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream, was_open in ((0, sys.stdin), (1, sys.stdout)):
        if was_open:
            os.dup2(nothing, stream)
    head = _Head(plan, reaped_before)
    # The supervisor needs our word on each signal at once, however slow the start below is.
    for number in (signal.SIGCONT, signal.SIGTERM):
        signal.signal(number, lambda number, _: head.termination.notice(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.RELAYED | {signal.SIGCONT})
    logger = None
    try:
        logger = head.start()
        logger.run_until_readable(orders)
    except Exception as error:
        logger = None
        head.warn(f"the logger stopped ({messages.cause(error)})")
    message = os.read(orders, 4096)
    try:
        head.finish(logger, Ending.decode(message) if message else None)
    except Exception as error:
        head.warn(f"cannot finish the record ({messages.cause(error)})")
    return messages.WARNED if head.warned else 0


class _Head:
    def __init__(self, plan: Plan, reaped_before: tuple[float, float, int]) -> None:
        from hpcprof.agent.sources import SourceBundle

        self.warned = False
        self._plan, self._reaped_before = plan, reaped_before
        self._supervisor = os.getppid()
        self.termination = Termination(plan)
        self._sources = SourceBundle(os.path.join(plan.folder, rundir.SOURCES))
        self._peers: Peers | None = None

    def start(self) -> Logger:
        from hpcprof.agent import allocation

        plan = self._plan
        nodes = allocation.nodes(plan)
        manifest = json.dumps(allocation.manifest(plan, nodes), indent=1)
        rundir.replace_file(os.path.join(plan.folder, rundir.MANIFEST), manifest.encode())
        if len(nodes) > 1:
            from hpcprof.agent.peers import Peers

            self._peers = Peers(plan, nodes)
        from hpcprof.agent.assembly import build_logger

        logger = build_logger(plan, self, self._supervisor, self._reaped_before[:2])
        logger.listen_for_signals(self.termination.notice)
        return logger

    def finish(self, logger: Logger | None, ending: Ending | None) -> None:
        self.termination.settle()
        state = self.termination.state
        if self._peers:
            self._peers.ask_to_finish()
        if logger and ending:
            killed = ending.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
            if ending.returncode and logger.record.oom_kills(job_was_killed=killed):
                state = "OUT_OF_MEMORY"
            ended, largest = clock.job_time(ending.ended), self._largest_rss(ending)
            logger.finish(ended, complete=True, reaped=ending[2:4], largest_rss=largest)
        elif logger:
            logger.finish(clock.now(), complete=False)
        problem = None
        if self._peers:
            self._peers.wait()
            self.keep_sources(set())
            problem = self._peers.problem()
        if ending:
            write_end(self._plan, ending.returncode, ending.ended, state, problem)
        else:
            from hpcprof.agent.profile.environment import remove_spool

            remove_spool(self._plan.spool, self._plan.spool_node)

    def _largest_rss(self, ending: Ending) -> int:
        """The kernel's peak for any one process, unless it is that of the supervisor's fork."""
        from hpcprof.agent import processes

        own = processes.stat(self._supervisor)
        floor = max(self._reaped_before[2], own.rss_bytes if own else 0)
        return ending.largest_rss_bytes if ending.largest_rss_bytes > floor else 0

    def about_job(self, now: float) -> dict[str, object]:
        self.termination.learn_limit(now)
        return {
            "ending": self.termination.state,
            "time_limit_seconds": self.termination.time_limit,
        }

    def keep_sources(self, paths: set[str]) -> None:
        self._sources.add(paths | (self._peers.source_paths() if self._peers else set()))

    def warn(self, problem: str) -> None:
        if not self.warned:
            messages.warn_incomplete(problem)
        self.warned = True
