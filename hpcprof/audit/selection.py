"""Which jobs an audit is about."""

from __future__ import annotations

import calendar
import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.model import Scope
from hpcprof.audit.table import JobTable, Mask
from hpcprof.errors import HpcprofError
from hpcprof.slurm import states
from hpcprof.text import plural
from hpcprof.units import UNIT_SECONDS

_AGO = re.compile(r"(?:now ?- ?)?(\d{1,5}) ?(seconds?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_USUAL_PERIOD = timedelta(days=7)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Selection:
    """As with sacct, a job counts whole if it ran at any time in the period, unless ``clip``."""

    since: datetime | None = None
    until: datetime | None = None
    # Names, or shell patterns such as "gpu-*".
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()  # or "all"
    states: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()  # a bare number takes in an array's tasks
    clip: bool = False

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        given = {
            "user": self.users,
            "account": self.accounts,
            "partition": self.partitions,
            "qos": self.qos,
            "cluster": () if "all" in self.clusters else self.clusters,
            "state": self.states,
        }
        return {field: names for field, names in given.items() if names}

    @property
    def scope(self) -> Scope:
        """The filters that may leave out some of a user's jobs in the period."""
        given = self.names | {"job": self.jobs}
        return {
            field: tuple(sorted(set(names)))
            for field, names in given.items()
            if names and field != "user"
        }

    @property
    def sacct_filters(self) -> list[str]:
        """sacct knows no patterns, and its --state means any state that a job passed through."""
        return [
            f"--{field}={','.join(names)}"
            for field, names in self.names.items()
            if field not in ("cluster", "state") and not any(map(_WILDCARD.search, names))
        ]

    @property
    def sacct_clusters(self) -> list[str]:
        if "all" in self.clusters or any(map(_WILDCARD.search, self.clusters)):
            return ["--allclusters"]
        return [f"--clusters={','.join(self.clusters)}"] * bool(self.clusters)

    @property
    def window(self) -> tuple[float, float] | None:
        """With ``clip``, the period on the local clock."""
        if not self.clip:
            return None
        return _clock(self.since) if self.since else 0, _clock(
            self.until
        ) if self.until else math.inf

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
            found = [table.labels[field].where(partial(_is_named, field, name)) for name in names]
            if field != "state" and not all(some.any() for some in found):
                table.note(f"A name given to --{field} matches no job.")
            chosen &= np.any(found, axis=0)[jobs[field]]
        if self.jobs:
            chosen &= self._named_jobs(table)
        return chosen

    def _named_jobs(self, table: JobTable) -> Mask:
        keys, others = table.jobs["key"].copy(), table.labels["job_id"]
        named, missing = np.zeros(len(keys), bool), []
        for text in self.jobs:
            found = job_id.belongs_to(keys, job_id.key_of(text, others))
            found |= others.where(re.compile(rf"{re.escape(text)}_").match)[(-keys).clip(min=0)]
            named |= found
            missing += [text] * (not found.any())
        if missing:
            table.note(f"--jobs names {plural(len(missing), 'job')} that the input lacks.")
        return named

    def in_period(self, table: JobTable) -> Mask:
        jobs = table.jobs
        start = np.where(jobs["start"] > 0, jobs["start"], jobs["submit"])
        inside = np.ones(len(jobs), bool)
        if self.since:
            unfinished = table.in_state(states.UNFINISHED, jobs)
            end, since = start + jobs["elapsed"], _clock(self.since)
            # With no hours inside it, a job would only add to the count of a second period.
            inside &= (end > since) | (start >= since) if self.clip else unfinished | (end >= since)
        if self.until:
            inside &= start < _clock(self.until) if self.clip else start <= _clock(self.until)
        if not start.all():
            table.note("Jobs with no Start, End or Submit are counted whatever the period.")
        chosen: Mask = inside | (start == 0)
        return chosen


def _is_named(field: str, pattern: str, name: str) -> bool:
    """Only users and partitions have names whose case matters to Slurm."""
    if field not in ("user", "partition"):
        pattern, name = pattern.lower(), name.lower()
    return name == pattern or fnmatchcase(name, pattern)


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
