"""Follows a submitted job to its end, asking the controller less often as time passes."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client
from hpcprof.slurm.client import Submitted
from hpcprof.slurm.states import ENDED

_LONGEST_PAUSE_SECONDS = 30.0
_PATIENCE_SECONDS = 900.0


class QueueRow(NamedTuple):
    state: str
    reason: str
    nodes: str


@dataclass(frozen=True)
class Outcome:
    """How a job ended. For an array, how its worst task did."""

    state: str | None = None
    exit_code: int = 0
    signal: int = 0
    started: bool = True
    output: str | None = None
    errors: str | None = None

    @property
    def status(self) -> int:
        """As a shell would give it, and never 0 for a job that was not seen to complete."""
        by_signal = 128 + self.signal if client.real_signal(self.signal) else 0
        return self.exit_code or by_signal or int(self.state != "COMPLETED")


def wait(job: Submitted, show: Callable[[str], None]) -> Outcome:
    """Block until the job ends. ``show`` gets a few words each time that its state changes."""
    began = answered = time.monotonic()
    shown = None
    while True:
        try:
            tasks = live_tasks(job)
        except HpcprofError as error:
            if time.monotonic() - answered > _PATIENCE_SECONDS:
                raise HpcprofError(
                    f"Slurm has stopped answering ({error}). The job is unaffected: "
                    f"run `hpcprof report {job.job_id}` later."
                ) from None
            words = "out of sight, since Slurm is not answering"
        else:
            if not tasks:
                return _outcome(job)
            answered, words = time.monotonic(), describe(tasks)
        if words != shown:
            show(shown := words)
        time.sleep(min(0.25 + (time.monotonic() - began) / 10, _LONGEST_PAUSE_SECONDS))


def live_tasks(job: Submitted) -> list[QueueRow]:
    """The job, or each task of an array, unless it has ended."""
    options = ("--noheader", "--array", "--states=all", "--format=%T|%r|%N", *job.cluster_option)
    try:
        listing = client.call("squeue", f"--jobs={job.job_id}", *options).stdout
    except client.Refused as error:
        if "Invalid job id" in str(error):  # it ended so long ago that Slurm has dropped it
            return []
        raise
    rows = [line.split("|") for line in listing.splitlines() if line.count("|") == 2]
    return [QueueRow(*row) for row in rows if row[0] not in ENDED]


def describe(tasks: list[QueueRow]) -> str:
    if len(tasks) > 1:
        counts = Counter(state.lower() for state, _, _ in tasks)
        return "in progress: " + ", ".join(f"{n} {state}" for state, n in sorted(counts.items()))
    state, reason, nodes = tasks[0]
    if state == "PENDING":
        return "waiting in the queue" + ("" if reason == "None" else f" ({reason})")
    return f"running on {nodes}" if state == "RUNNING" else state.lower()


def _outcome(job: Submitted) -> Outcome:
    outcomes = []
    with contextlib.suppress(HpcprofError):
        listing = client.call("scontrol", *job.cluster_option, "show", "job", job.job_id).stdout
        outcomes = [_from_record(record) for record in re.split(r"\n\s*\n(?=JobId=)", listing)]
    if not outcomes:
        outcomes = _from_accounting(job)
    return max(outcomes, key=lambda outcome: outcome.status, default=Outcome())


def _from_record(record: str) -> Outcome:
    def field(pattern: str) -> str | None:
        match = re.search(pattern, record, re.MULTILINE)
        return match[1] if match else None

    code, _, signal = (field(r"^ +Requeue=.* ExitCode=(\d+:\d+)") or "0:0").partition(":")
    return Outcome(
        state=field(r"^ +JobState=(\w+)"),
        exit_code=int(code),
        signal=int(signal),
        started=field(r"^ +BatchHost=(\S+)") is not None,
        output=field(r"^ +StdOut=(.+)"),
        errors=field(r"^ +StdErr=(.+)"),
    )


def _from_accounting(job: Submitted) -> list[Outcome]:
    options = ("--noheader", "--allocations", "--parsable2", "--format=State,ExitCode")
    try:
        listing = client.call("sacct", f"--jobs={job.job_id}", *options, *job.cluster_option).stdout
    except HpcprofError:
        return []
    rows = re.findall(r"(?m)^(\w+)[^|\n]*\|(\d+):(\d+)$", listing)
    return [Outcome(state, int(code), int(signal)) for state, code, signal in rows]
