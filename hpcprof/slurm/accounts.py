"""What Slurm says of a recorded job: how it ended, and what it was charged."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client, states
from hpcprof.slurm.values import parse_memory

_PATIENCE_SECONDS = 8.0
_CLOCK_SLACK_SECONDS = 60.0
_SACCT_FIELDS = "JobIDRaw,Cluster,State,Start,End,ElapsedRaw,ExitCode,AllocTRES"


class Account(NamedTuple):
    """One attempt of one job."""

    job_id: str
    cluster: str | None
    state: str
    start: float  # Unix time
    end: float | None
    elapsed_seconds: float | None = None  # without suspensions
    exit_code: int | None = None
    signal: int | None = None
    cpus: int | None = None
    memory_bytes: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in states.UNFINISHED


class Accounts:
    """Asks once for a job or a whole array, and no more once Slurm has failed to answer."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str], list[Account]] = {}
        self._silent: set[str] = set()

    def find(
        self, job_id: str, array_id: str | None, cluster: str | None, began: float, *, queue: bool
    ) -> Account | None:
        """``queue`` also asks the controller, which knows of a job before the database does."""
        found = None
        for command in ("sacct", "squeue")[: 1 + queue]:
            # Job ids start again, each cluster has its own, and a requeued job keeps its id.
            same = [
                account
                for account in self._ask(command, array_id or job_id)
                if account.job_id == job_id
                and (not (cluster and account.cluster) or cluster == account.cluster)
                and account.start - _CLOCK_SLACK_SECONDS <= began
                and began <= (account.end or time.time()) + _CLOCK_SLACK_SECONDS
            ]
            found = min(same, key=lambda account: abs(began - account.start), default=found)
            if found and found.has_ended:
                break
        return found

    def ask_at_once(self, job_ids: Sequence[str]) -> None:
        """One call to the database for many jobs, in place of one for each."""
        if ids := [job_id for job_id in dict.fromkeys(job_ids) if job_id.isdecimal()]:
            answer = self._ask("sacct", ",".join(ids))
            self._answers.update({("sacct", job_id): answer for job_id in ids})

    def _ask(self, command: str, job_id: str) -> list[Account]:
        if not job_id.replace(",", "").isdecimal() or command in self._silent:
            return []
        if (command, job_id) not in self._answers:
            self._answers[command, job_id] = []
            try:
                ask = _from_database if command == "sacct" else _from_controller
                self._answers[command, job_id] = ask(job_id)
            except client.Refused:
                pass
            except HpcprofError:
                self._silent.add(command)
        return self._answers[command, job_id]


def _rows(width: int, *command: str) -> list[list[str]]:
    """The rows of jobs that have started, whose fourth column is a start time."""
    done = client.call(*command, "--noheader", timeout=_PATIENCE_SECONDS, unix_times=True)
    rows = (line.split("|") for line in done.stdout.splitlines())
    return [row for row in rows if len(row) == width and row[2] and row[3].isdecimal()]


def _from_database(job_id: str) -> list[Account]:
    options = ("--allocations", "--duplicates", "--allusers", "--allclusters", "--parsable2")
    rows = _rows(8, "sacct", f"--jobs={job_id}", *options, "--noconvert", f"-o{_SACCT_FIELDS}")
    accounts = []
    for number, cluster, state, start, end, elapsed, exit_code, tres in rows:
        code, _, signal = exit_code.partition(":")
        given = dict(re.findall(r"(?:^|,)(cpu|mem)=([^,]+)", tres))
        with contextlib.suppress(ValueError):
            accounts.append(
                Account(
                    number,
                    cluster,
                    state.split()[0],  # as in "CANCELLED by 1000"
                    float(start),
                    float(end) if end.isdecimal() else None,
                    float(elapsed),
                    int(code),
                    client.real_signal(int(signal)),
                    int(given.get("cpu", 0)) or None,
                    parse_memory(given.get("mem", "0")) or None,
                )
            )
    return accounts


def _from_controller(job_id: str) -> list[Account]:
    rows = _rows(5, "squeue", f"--jobs={job_id}", "--array", "--states=all", "-o%A||%T|%S|%e")
    return [
        Account(number, None, state, float(start), float(end) if is_over else None)
        for number, _, state, start, end in rows
        for is_over in [state not in states.UNFINISHED and end.isdecimal()]
    ]
