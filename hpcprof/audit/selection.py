"""Which jobs an audit is about."""

from __future__ import annotations

import calendar
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from hpcprof.audit.table import JobTable, Mask
from hpcprof.errors import HpcprofError
from hpcprof.slurm import states
from hpcprof.units import UNIT_SECONDS

_AGO = re.compile(r"(?:now ?- ?)?(\d{1,5}) ?(seconds?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_USUAL_PERIOD = timedelta(days=7)


@dataclass(frozen=True)
class Selection:
    """As with sacct, a job counts whole if it ran at any time in the period."""

    since: datetime | None = None
    until: datetime | None = None
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        given = {"user": self.users, "account": self.accounts, "partition": self.partitions}
        return {field: names for field, names in given.items() if names}

    def period(self, now: datetime) -> tuple[datetime, datetime]:
        """The start and end to give sacct, which are by default the last 7 days."""
        until = min(self.until or now, now)
        since = self.since or until - _USUAL_PERIOD
        if since > until:
            raise HpcprofError(f"--since is {since:%Y-%m-%d %H:%M}, which is in the future.")
        return since, until

    def chosen(self, table: JobTable) -> Mask:
        jobs = table.jobs
        chosen = self.in_period(table) if self.since or self.until else np.ones(len(jobs), bool)
        for field, names in self.names.items():
            if len(jobs) and not jobs[field].any():
                raise HpcprofError(f"--{field} cannot choose jobs: the input names no {field}.")
            # Slurm keeps accounts in lower case, and takes them in any.
            wanted = {*names, *(name.lower() for name in names if field == "account")}
            found = table.labels[field].where(wanted.__contains__)
            if found.sum() < len(set(names)):
                table.note(f"A name given to --{field} matches no job.")
            chosen &= found[jobs[field]]
        return chosen

    def in_period(self, table: JobTable) -> Mask:
        jobs = table.jobs
        start = np.where(jobs["start"] > 0, jobs["start"], jobs["submit"])
        inside = np.ones(len(jobs), bool)
        if self.since:
            unfinished = table.in_state(states.UNFINISHED, jobs)
            inside &= unfinished | (start + jobs["elapsed"] >= _clock(self.since))
        if self.until:
            inside &= start <= _clock(self.until)
        if not start.all():
            table.note("Jobs with no Start, End or Submit are counted whatever the period.")
        chosen: Mask = inside | (start == 0)
        return chosen


def parse_moment(text: str, now: datetime) -> datetime:
    """A date, a date and time, or a span before now; ValueError for anything else."""
    word = text.strip().lower()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    named = {"now": now, "today": midnight, "yesterday": midnight - timedelta(days=1)}
    if word in named:
        return named[word]
    if ago := _AGO.fullmatch(word):
        moment = now - timedelta(seconds=int(ago[1]) * UNIT_SECONDS[ago[2][0]])
    else:
        moment = datetime.fromisoformat(text.strip())
    if not 1970 < moment.year < 2106:
        raise ValueError(text)
    return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment


def _clock(moment: datetime) -> int:
    return calendar.timegm(moment.timetuple())
