"""How the job ended, in Slurm's words, worked out from what reaches the job itself."""

from __future__ import annotations

import json
import math
import os
import signal
import time

from hpcprof import rundir
from hpcprof.agent import clock
from hpcprof.agent.plan import Plan, Scope

# Before the shortest limit, one minute, but late enough that brief jobs never ask.
_ASK_AFTER_SECONDS = 45.0
# Slurm checks limits every 30 s, so a job is never ended much before its time.
_DEADLINE_SLACK_SECONDS = 3.0
_CONT_TO_TERM_SECONDS = 1.0
_STOPPED_BY_USER = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def write_end(
    plan: Plan,
    returncode: int,
    ended: float,
    state: str | None = None,
    peer_problem: str | None = None,
) -> None:
    """``state`` is the cause, where the exit status alone does not tell it."""
    if state is None and plan.scope is not Scope.BATCH_JOB and -returncode in _STOPPED_BY_USER:
        state = "CANCELLED"
    record = {
        "state": state or ("FAILED" if returncode else "COMPLETED"),
        "exit_code": returncode if returncode >= 0 else 128 - returncode,
        "signal": -returncode if returncode < 0 else None,
        "elapsed_seconds": round(clock.job_time(ended) - plan.origin, 3),
        "peer_problem": peer_problem,
    }
    rundir.replace_file(os.path.join(plan.folder, rundir.END), json.dumps(record).encode())


class Termination:
    """Watches for Slurm ending the job, and tells the time limit from a cancellation."""

    def __init__(self, plan: Plan) -> None:
        self.state: str | None = None
        self.time_limit: float | None = None
        self._plan = plan
        self._deadline: float | None = None
        self._received: dict[int, float] = {}
        self._may_ask = plan.scope is Scope.BATCH_JOB
        if not self._may_ask:
            return
        # From Slurm 23.02. A job with no limit is given a year.
        start, end = (plan.environ.get(f"SLURM_JOB_{edge}_TIME", "") for edge in ("START", "END"))
        if start.isdecimal() and end.isdecimal():
            self._may_ask = False
            if (limit := int(end) - int(start)) < 365 * 86400:
                self._set_limit(limit, int(end) - time.time())
        elif limit_asked := plan.recording.time_limit:
            self._set_limit(limit_asked, plan.origin + limit_asked - time.monotonic())

    def _set_limit(self, limit: float, left: float) -> None:
        self.time_limit, self._deadline = limit, clock.now() + left

    def notice(self, number: int) -> None:
        """Slurm sends CONT and TERM to every process; a script's own `kill 0` has no CONT."""
        now = self._received[number] = clock.now()
        # Python runs the handlers of signals that came together in any order.
        if self._just_received(signal.SIGCONT) and self._just_received(signal.SIGTERM):
            late = self._deadline is not None and now > self._deadline - _DEADLINE_SLACK_SECONDS
            self.state = self.state or ("TIMEOUT" if late else "CANCELLED")

    def settle(self) -> None:
        """The job may get its TERM, and end, before Slurm has come round to us."""
        while not self.state and self._just_received(signal.SIGCONT):
            time.sleep(0.01)

    def _just_received(self, number: int) -> bool:
        return clock.now() - self._received.get(number, -math.inf) < _CONT_TO_TERM_SECONDS

    def learn_limit(self, now: float) -> None:
        """Ask Slurm, once in a job's life: a default or a flag may have set the limit."""
        if not self._may_ask or self.state or now - self._plan.origin < _ASK_AFTER_SECONDS:
            return
        self._may_ask = False
        import subprocess

        environ = {k: v for k, v in self._plan.environ.items() if not k.startswith("SQUEUE_")}
        command = ["squeue", "--noheader", "--format=%l %L", f"--jobs={self._plan.job_id}"]
        try:
            answer = subprocess.run(command, env=environ, capture_output=True, timeout=3).stdout
            if answer.startswith(b"UNLIMITED"):
                self.time_limit = self._deadline = None
            else:
                limit, left = map(_seconds, answer.split())
                self._set_limit(limit, left)
        except (OSError, ValueError, subprocess.TimeoutExpired):
            pass  # the script's own --time stands


def _seconds(duration: bytes) -> int:
    """squeue's [days-][hours:]minutes:seconds."""
    parts = reversed(duration.replace(b"-", b":").split(b":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
