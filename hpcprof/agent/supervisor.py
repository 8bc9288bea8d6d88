"""Starts the job, stands in for it, and reaps its orphans.

It does as little as it can, because its death ends a batch job. All measuring and writing happens
in the logger, a child process that may fail or hang without harm.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
import time
from typing import NamedTuple, NoReturn

from hpcprof.agent import messages, signals
from hpcprof.agent.plan import Plan
from hpcprof.agent.profile.environment import (
    create_spool,
    job_environment,
    name_agent,
    remove_spool,
)
from hpcprof.agent.stacks.access import Access, Ancestor, find_access

_PR_SET_CHILD_SUBREAPER = 36
# How far apart two processes may get a signal that was sent to both.
_SAME_SIGNAL_SECONDS = 0.25
_LOGGER_PATIENCE_SECONDS = 10.0


class Ending(NamedTuple):
    returncode: int  # negative for a signal
    ended: float  # time.monotonic()
    reaped_cpu_seconds: float
    reaped_system_seconds: float
    largest_rss_bytes: int

    def encode(self) -> bytes:
        return " ".join(map(repr, self)).encode()

    @classmethod
    def decode(cls, message: bytes) -> Ending:
        returncode, ended, cpu, system, rss = map(float, message.split())
        return cls(int(returncode), ended, cpu, system, int(rss))


def supervise(plan: Plan) -> int:
    """Run the job to its end and return its status. With nowhere to record, become the job."""
    try:
        plan.create_folder()
        supervisor = _Supervisor(plan)
    except Exception as error:
        messages.say(
            f"warning: cannot record this job ({messages.cause(error)}), so it runs unprofiled. "
            "Give --results a folder that you can write to."
        )
        _become_job(plan)
    return supervisor.run()


def _become_job(plan: Plan) -> NoReturn:
    unprofiled = plan.recording._replace(profiler="none")
    environ = job_environment(plan.environ, unprofiled, "", plan.command, Access.OWN).variables
    environ["HPCPROF_JOB"] = environ.get("SLURM_JOB_ID") or "local"
    _exec(plan.command, environ)


def _exec(command: list[str], environ: dict[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec() keeps that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environ)
    except OSError as error:
        messages.say(f"cannot run {command[0]}: {error.strerror}")
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _reaped() -> tuple[float, float, int]:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, usage.ru_stime, largest


class _Supervisor:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        access = Access.OWN if plan.recording.profiler == "none" else find_access()
        plan.ancestor = Ancestor() if access is Access.DESCENDANTS else None
        self._reaped_before = _reaped()
        self._job_environ, plan.probe_note, warning = job_environment(
            plan.environ, plan.recording, plan.spool, plan.command, access
        )
        if warning:
            messages.say(f"warning: {warning}")
        self._job_environ["HPCPROF_RUN"] = plan.folder
        self._job_environ["HPCPROF_JOB"] = plan.environ.get("SLURM_JOB_ID") or "local"
        self._job = self._logger = 0
        self._own_signals = os.pipe()
        self._logger_signals = os.pipe()
        self._orders = os.pipe()

    def run(self) -> int:
        handled = signals.RELAYED | {signal.SIGCHLD, signal.SIGCONT}
        # Held back until each of the three processes is ready for them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
        children_ignored = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        self._start_job(mask, children_ignored)
        self._start_logger()
        signals.report_on_pipe(handled, self._own_signals[1])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
        returncode = self._wait_for_job()
        self._finish(Ending(returncode, time.monotonic(), *_reaped()))
        return returncode

    def _start_job(self, mask: set[int | signal.Signals], children_ignored: bool) -> None:
        plan = self._plan
        try:
            if sys.platform == "linux":
                import ctypes

                # Orphans become our children, so that their CPU time reaches us when they end.
                ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        except ImportError:
            pass  # orphans still count for as long as they are seen alive
        try:  # noqa: SIM105 - the logger tries again, and says what is wrong
            create_spool(plan.spool, plan.spool_node)
        except OSError:
            pass
        plan.started_at, plan.origin = time.time(), time.monotonic()
        try:
            self._job = os.fork()
        except OSError as error:
            messages.say(f"warning: cannot start ({error.strerror}), so the job runs unprofiled.")
        if not self._job:
            if children_ignored:
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _exec(plan.command, self._job_environ)

    def _start_logger(self) -> None:
        try:
            self._logger = os.fork()
        except OSError as error:
            self._warn(f"cannot start the logger ({error.strerror})")
            return
        if self._logger:
            try:  # noqa: SIM105 - without it, only srun's tasks under Yama go unread
                name_agent(self._plan.spool, self._plan.spool_node, self._logger)
            except OSError:
                pass
            if self._plan.ancestor:
                self._plan.ancestor.serve()
            return
        status = 1
        try:
            os.close(self._orders[1])
            signals.report_on_pipe(signals.RELAYED, self._logger_signals[1])
            from hpcprof.agent.head import log_job

            status = log_job(self._plan, self._orders[0], self._reaped_before)
        finally:
            os._exit(status)

    def _wait_for_job(self) -> int:
        """Pass on each signal that only we got.

        Slurm and the terminal signal every process, the job too, and it must not get one twice.
        Those are told apart by the logger's having got the same signal.
        """
        own, witnessed = self._own_signals[0], self._logger_signals[0]
        due: list[tuple[float, int]] = []
        seen_by_logger: dict[int, float] = {}
        while (returncode := self._reap()) is None:
            timeout = max(due[0][0] - time.monotonic(), 0.0) if due else None
            ready = select.select([own, witnessed], [], [], timeout)[0]
            now = time.monotonic()
            if witnessed in ready:
                seen_by_logger.update(dict.fromkeys(os.read(witnessed, 4096), now))
            if own in ready:
                numbers = [number for number in os.read(own, 4096) if number in signals.RELAYED]
                due += [(now + _SAME_SIGNAL_SECONDS, number) for number in numbers]
            while due and due[0][0] <= now:
                deadline, number = due.pop(0)
                seen = seen_by_logger.get(number, 0.0) >= deadline - 2 * _SAME_SIGNAL_SECONDS
                self._pass_on(number, sent_to_group=seen)
        return returncode

    def _pass_on(self, number: int, *, sent_to_group: bool) -> None:
        slurms_own = number == signal.SIGTERM and "SLURM_JOB_ID" in self._plan.environ
        try:
            if not sent_to_group:
                os.kill(self._job, number)
            elif os.getpgid(self._job) == self._job and not slurms_own:
                # It left our process group, as `timeout` does, and so missed it.
                os.killpg(self._job, number)
        except OSError:
            pass  # a set-uid job may refuse it

    def _reap(self) -> int | None:
        """Collect whoever has ended, and return the job's status if it is among them."""
        returncode = None
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                pid = 0
            if not pid:
                return returncode
            code = os.waitstatus_to_exitcode(status)
            if pid == self._job:
                returncode = code
            elif pid == self._logger:
                self._logger = 0
                self._plan.warned |= code == messages.WARNED
                if code:
                    self._warn(f"the logger died ({'signal' if code < 0 else 'exit'} {abs(code)})")

    def _finish(self, ending: Ending) -> None:
        """Slurm kills all that is left once we exit, so the logger is waited for."""
        plan, logger_was_alive = self._plan, bool(self._logger)
        try:
            os.write(self._orders[1], ending.encode())
            os.close(self._orders[1])
            deadline = time.monotonic() + _LOGGER_PATIENCE_SECONDS
            while self._logger and (left := deadline - time.monotonic()) > 0:
                if select.select([self._own_signals[0]], [], [], left)[0]:
                    os.read(self._own_signals[0], 4096)
                self._reap()
            if self._logger:
                os.kill(self._logger, signal.SIGKILL)
                self._warn(f"writing to {plan.folder} hangs")
            remove_spool(plan.spool, plan.spool_node)
            if not logger_was_alive:
                from hpcprof.agent.ending import write_end

                write_end(plan, ending.returncode, ending.ended)
        except Exception as error:
            self._warn(messages.cause(error))
        if plan.script and not self._plan.warned:
            from shlex import quote

            messages.say(f"for this job's report, run: hpcprof report {quote(plan.folder)}")

    def _warn(self, problem: str) -> None:
        if not self._plan.warned:
            messages.warn_incomplete(problem)
        self._plan.warned = True
