"""What came of each note, and who is due the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from hpcprof.audit.history import Entry, History, Noted
from hpcprof.audit.model import Audit, FollowUp, LaterJobs, Usage, Waste
from hpcprof.audit.policy import Policy

_LEAST_CORE_HOURS = 1  # less waste than this is not worth a message, whatever the policy's floor
_CLEAR_GAIN = 0.1  # of efficiency, for a user who still misses the aim
_ENOUGH_HOURS = 1  # of later jobs, to judge by
_EARLY = 12 * 3600  # seconds by which a scheduled audit may come sooner than the last one did


@dataclass(frozen=True)
class Review:
    follow_ups: tuple[FollowUp, ...]
    due: Mapping[str, Entry]  # the users to write to now, each with what to remember of it
    cooling_off: int  # users who would be due, but had a note lately


def review(audit: Audit, history: History, policy: Policy, now: datetime) -> Review:
    """Each user is judged by the jobs that no note has covered, so that none is raised twice."""
    # A note from other filters has not covered these jobs, unless it covered them all.
    covering = {
        user: note
        for user, notes in history.items()
        for note in notes
        if not note.scope or note.scope == audit.scope
    }
    since = audit.usage_since({user: note.last_job for user, note in covering.items()})
    pause = policy.cooling_off - min(_EARLY, policy.cooling_off / 10)
    offenders = {row.name for row in audit.rankings["user"] if row.usage.over_aim}
    follow_ups: list[FollowUp] = []
    due, cooling_off = {}, 0
    least = max(policy.floor_core_hours, _LEAST_CORE_HOURS)
    for user, later in since.items():
        usage = later.usage
        if user in covering and covering[user].scope == audit.scope:
            follow_ups += _follow_ups(user, covering[user], later)
        if user not in offenders or sum(waste.worth for waste in usage.over_aim) < least:
            continue
        if user in history and (now - history[user][-1].written).total_seconds() < pause:
            cooling_off += 1
            continue
        wastes = {it.resource: Noted(it.unused_hours, it.held_hours) for it in usage.over_aim}
        due[user] = Entry(now, later.last, usage.run_hours, wastes, audit.scope)
    follow_ups.sort(key=lambda it: (not it.improved, -(it.saved_hours or 0), it.user))
    return Review(tuple(follow_ups), due, cooling_off)


def _follow_ups(user: str, note: Entry, later: LaterJobs) -> Iterator[FollowUp]:
    usage, enough = later.usage, min(_ENOUGH_HOURS, note.run_hours)
    for resource, noted in note.wastes.items():
        before = 1 - noted.wasted_hours / noted.held_hours
        # Among jobs that were chosen by their ending, the share that is lost says nothing.
        by_ending = resource == "lost" and "state" in note.scope
        too_short = later.rated_hours[resource] < enough
        now = None if by_ending or too_short else _comparable(usage, resource)
        improved = saved = None
        if now and now.over_aim:
            improved = now.efficiency >= before + _CLEAR_GAIN
        elif now:
            improved = round(1 - now.hours / now.held_hours, 12) > before
        elif resource == "gpu" and usage.gpu_hours == 0 and usage.run_hours >= enough:
            improved = True  # the jobs no longer ask for GPUs
        if improved is not None:
            saved = _saved(note, noted, usage, resource) if improved else 0.0
        efficiency = now.efficiency if now else None
        yield FollowUp(
            user,
            str(note.written.date()),
            resource,
            usage.jobs,
            before,
            efficiency,
            improved,
            saved,
        )


def _comparable(usage: Usage, resource: str) -> Waste | None:
    """Cores that are as idle as before, and are now excused, show no gain."""
    waste = usage.wastes.get(resource)
    if waste and resource == "cpu" and not waste.over_aim:
        return waste if (usage.excused_core_hours or 0) <= waste.held_hours else None
    return waste


def _saved(note: Entry, noted: Noted, usage: Usage, resource: str) -> float:
    """Against the old habit's waste in as many hours, or for as much work if that is less."""
    now = usage.wastes.get(resource)
    would_have = noted.wasted_hours / note.run_hours * usage.run_hours
    unused = now.unused_hours if now else 0
    if now and (used := noted.held_hours - noted.wasted_hours) > 0:
        would_have = min(would_have, noted.wasted_hours / used * (now.held_hours - unused))
    return max(would_have - unused, 0)
