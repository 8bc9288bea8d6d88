"""How the job ended, in Slurm's words, worked out from what reaches the job itself."""

from __future__ import annotations

import math
import os
import re
import signal
import stat
import time
from contextlib import suppress
from typing import NamedTuple

from hpcprof.agent import clock
from hpcprof.agent.plan import Plan, Scope
from hpcprof.units import NO_LIMIT_SECONDS

# When to ask squeue for the time limit: before the shortest possible limit, one minute, but late
# enough that brief jobs never ask.
_ASK_AFTER_SECONDS = 45.0
# Slurm checks limits every 30 s, so a job is never ended much before its time.
_DEADLINE_SLACK_SECONDS = 3.0
_CONT_TO_TERM_SECONDS = 1.0
_STOPPED_BY_USER = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
# Slurm writes why it ends a job to that job's standard error.
_CANCEL_MESSAGE = r"\*\*\* JOB {} ON \S+ CANCELLED AT \S+ DUE TO ([A-Z ]*[A-Z])"
_REASONS = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "JOB REQUEUE": "REQUEUED",
    "NODE FAILURE": "NODE_FAIL",
}
_TAIL_BYTES = 1 << 18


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


def write_end(
    plan: Plan,
    ending: Ending,
    state: str | None,
    logger_problem: str | None,
    peer_problem: str | None = None,
) -> None:
    """``state`` is the cause, where the exit status alone does not tell it."""
    from hpcprof.record import atomic, layout
    from hpcprof.record.job_files import End

    returncode = ending.returncode
    if state is None and plan.scope is not Scope.BATCH_JOB and -returncode in _STOPPED_BY_USER:
        state = "CANCELLED"
    record = End(
        state=state or ("FAILED" if returncode else "COMPLETED"),
        exit_code=returncode if returncode >= 0 else 128 - returncode,
        signal=-returncode if returncode < 0 else None,
        elapsed_seconds=round(clock.job_time(ending.ended) - plan.origin, 3),
        logger_problem=logger_problem,
        peer_problem=peer_problem,
    )
    atomic.replace_file(os.path.join(plan.folder, layout.END), record.to_json())


class Termination:
    """Watches for Slurm ending the job, and finds out why."""

    def __init__(self, plan: Plan) -> None:
        self._presumed: str | None = None
        self._stated: str | None = None
        self.time_limit: float | None = None
        self._plan = plan
        self._deadline: float | None = None
        self._received: dict[int, float] = {}
        self._may_ask = plan.scope is Scope.BATCH_JOB
        if not self._may_ask:
            return
        self._earlier_bytes = error_file_bytes() if plan.attempt > 1 else 0
        # Slurm sets these from 23.02 on.
        start, end = (plan.environ.get(f"SLURM_JOB_{edge}_TIME", "") for edge in ("START", "END"))
        if start.isdecimal() and end.isdecimal():
            self._may_ask = False
            if (limit := int(end) - int(start)) < NO_LIMIT_SECONDS:
                self._set_limit(limit, int(end) - time.time())
        elif limit_asked := plan.recording.time_limit:
            self._set_limit(limit_asked, plan.origin + limit_asked - time.monotonic())

    def _set_limit(self, limit: float, left: float) -> None:
        self.time_limit, self._deadline = limit, clock.now() + left

    @property
    def seconds_left(self) -> float:
        return math.inf if self._deadline is None else self._deadline - clock.now()

    @property
    def state(self) -> str | None:
        if self._presumed and not self._stated and self._plan.scope is Scope.BATCH_JOB:
            self._stated = self._stated_reason()
        return self._stated or self._presumed

    def notice(self, number: int) -> None:
        """Slurm sends CONT and then TERM; a script's own `kill` has no CONT."""
        self._received[number] = time.monotonic()
        # Python runs the handlers of signals that came together in any order.
        if self._just_received(signal.SIGCONT) and self._just_received(signal.SIGTERM):
            late = self.seconds_left < _DEADLINE_SLACK_SECONDS
            self._presumed = self._presumed or ("TIMEOUT" if late else "CANCELLED")

    @property
    def expects_term(self) -> bool:
        """Whether Slurm has sent its CONT, and its TERM is still to come.

        Slurm signals the processes in turn, so the job may have ended before ours arrives.
        """
        return not self._presumed and self._just_received(signal.SIGCONT)

    def _just_received(self, number: int) -> bool:
        return time.monotonic() - self._received.get(number, -math.inf) < _CONT_TO_TERM_SECONDS

    def _stated_reason(self) -> str | None:
        if not (size := error_file_bytes()):
            return None
        try:
            with open("/proc/self/fd/2", "rb") as errors:
                errors.seek(max(size - _TAIL_BYTES, self._earlier_bytes))
                tail = errors.read(_TAIL_BYTES).decode(errors="replace")
        except OSError:
            return None
        found = re.search(_CANCEL_MESSAGE.format(self._plan.environ["SLURM_JOB_ID"]), tail)
        return _REASONS.get(found[1]) if found else None

    def learn_limit(self, now: float) -> None:
        """Ask Slurm, once in a job's life: a default or a flag may have set the limit."""
        if not self._may_ask or self._presumed or now - self._plan.origin < _ASK_AFTER_SECONDS:
            return
        self._may_ask = False
        from hpcprof.agent.launch import slurm_output

        command = ["squeue", "--noheader", "--format=%l %L", f"--jobs={self._plan.job_id}"]
        answer = slurm_output(command, self._plan.environ, timeout=3)
        if answer.startswith(b"UNLIMITED"):
            self.time_limit = self._deadline = None
            return
        with suppress(ValueError):  # with no answer, the script's own --time stands
            limit, left = map(_seconds, answer.split())
            self._set_limit(limit, left)


def error_file_bytes() -> int:
    try:
        status = os.fstat(2)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _seconds(duration: bytes) -> int:
    """squeue's [days-][hours:]minutes:seconds."""
    parts = reversed(duration.replace(b"-", b":").split(b":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
