"""Starts the job, stands in for it, and reaps its orphans.

It does as little as it can, because its death ends a batch job. All measuring and writing happens
in the logger, a child process that may fail or hang without harm.
"""

from __future__ import annotations

import os
import resource
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

from hpcprof.agent import messages, signals, spool, title
from hpcprof.agent.ending import Ending, Termination, error_file_bytes, write_end
from hpcprof.agent.notices import NOTICED
from hpcprof.agent.plan import Plan, Scope
from hpcprof.agent.profile.environment import job_environment, survey_job
from hpcprof.agent.relay import Relay
from hpcprof.agent.stacks.access import Access, MemoryOpener, find_access
from hpcprof.record.profilers import profiler_named

_PR_SET_CHILD_SUBREAPER = 36
_LOGGER_PATIENCE_SECONDS, _DISK_PATIENCE_SECONDS = 10.0, 2.0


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
    survey = survey_job(plan.command, plan.environ)
    environ = job_environment(plan.environ, unprofiled, "", survey, Access.OWN).variables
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
        access = find_access() if profiler_named(plan.recording.profiler).samples else Access.OWN
        plan.ancestor = MemoryOpener() if access is Access.DESCENDANTS else None
        self._reaped_before = _reaped()
        survey = survey_job(plan.command, plan.environ)
        plan.concurrent_steps = survey.concurrent_steps
        self._job_environ, plan.probe_note, warning = job_environment(
            plan.environ, plan.recording, plan.spool, survey, access
        )
        if warning:
            messages.say(f"warning: {warning}")
        self._job_environ["HPCPROF_RUN"] = plan.folder
        self._job_environ["HPCPROF_JOB"] = plan.environ.get("SLURM_JOB_ID") or "local"
        self._job = self._logger = 0
        self._problem: str | None = None
        self._is_batch = plan.scope is Scope.BATCH_JOB
        # At a terminal the supervisor must stop with the job, or the shell would wait on.
        self._handled = signals.CATCHABLE - (frozenset() if self._is_batch else signals.STOPS)
        self._relay = Relay(self._handled, self._notice)
        self._termination = Termination(plan)
        self._end_pipe, self._notices = os.pipe(), os.pipe()
        os.set_blocking(self._notices[1], False)

    def run(self) -> int:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._handled)
        children_ignored = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        title.set_title(title.BATCH_SUPERVISOR if self._is_batch else title.SUPERVISOR)
        if self._is_batch:
            self._relay.start_witness()
            self._plan.witness = self._relay.witness
        self._start_job(mask, children_ignored)
        self._start_logger()
        self._relay.job, self._relay.logger = self._job, self._logger
        while (returncode := self._reap()) is None:
            self._relay.wait()
        self._relay.job = 0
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
        with suppress(OSError):  # the logger tries again, and says what is wrong
            spool.create_spool(plan.spool_folder)
        plan.earlier_error_bytes = error_file_bytes()
        plan.started_at, plan.origin = time.time(), time.monotonic()
        try:
            self._job = os.fork()
        except OSError as error:
            messages.say(f"warning: cannot start ({error.strerror}), so the job runs unprofiled.")
            self._dismiss_witness()
        if self._relay.witness:
            with suppress(OSError):  # both processes do it, and the job may have been first
                os.setpgid(self._job, 0)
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
            with suppress(OSError):  # without it, only srun's tasks under Yama go unread
                spool.name_agent(self._plan.spool_folder, self._logger)
            if self._plan.ancestor:
                self._plan.ancestor.serve()
            return
        status = 1
        try:
            os.close(self._end_pipe[1])
            witnessed = signals.WITNESSED & self._handled
            signals.report_on_pipe(witnessed, self._relay.in_group.writing)
            title.set_title(title.LOGGER)
            from hpcprof.agent.first_node import log_job

            pipes = self._end_pipe[0], self._notices[0]
            status = log_job(self._plan, *pipes, self._reaped_before)
        finally:
            os._exit(status)

    def _notice(self, number: int) -> None:
        if number in NOTICED:
            self._termination.notice(number)
            with suppress(OSError):  # it is full only if the logger has gone
                os.write(self._notices[1], bytes([number]))

    def _dismiss_witness(self) -> None:
        if self._relay.witness:
            os.kill(self._relay.witness, signal.SIGKILL)
            self._relay.witness = 0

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
            elif pid == self._relay.witness:
                self._relay.witness = 0
            elif pid == self._logger:
                self._logger = 0
                if code == messages.WARNED:
                    self._plan.warned = True
                elif code:
                    self._warn(f"the logger died ({'signal' if code < 0 else 'exit'} {abs(code)})")

    def _finish(self, ending: Ending) -> None:
        """Slurm kills all that is left once we exit, so the logger is waited for."""
        plan = self._plan
        try:
            os.write(self._end_pipe[1], ending.encode())
            os.close(self._end_pipe[1])
            if not self._await_logger(_LOGGER_PATIENCE_SECONDS):
                self._warn(f"the logger stopped answering, as it does when {plan.folder} hangs")
            if self._problem:
                self._write_end(ending)
            self._dismiss_witness()
            spool.remove_spool(plan.spool_folder)
        except Exception as error:
            self._warn(messages.cause(error))
        if plan.script and plan.summary and not self._plan.warned:
            from shlex import quote

            messages.say(f"for this job's report, run: hpcprof report {quote(plan.folder)}")

    def _await_logger(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while self._logger and time.monotonic() < deadline:
            self._relay.wait(deadline)
            self._reap()
        hung, self._logger = self._logger, 0
        if hung:
            os.kill(hung, signal.SIGKILL)
        return not hung

    def _write_end(self, ending: Ending) -> None:
        """Write end.json in the logger's place. A child does it, because the disk may hang."""
        self._logger = os.fork()
        if not self._logger:
            try:
                write_end(self._plan, ending, self._termination.state, self._problem)
            finally:
                os._exit(0)
        self._await_logger(_DISK_PATIENCE_SECONDS)

    def _warn(self, problem: str) -> None:
        self._problem = self._problem or problem
        if not self._plan.warned:
            messages.warn_incomplete(problem)
        self._plan.warned = True
