"""An audit's answer, in a sentence or two."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.audit.model import GroupRow, Tally, Usage
from hpcprof.text import plural
from hpcprof.units import format_core_time, format_percent


def verdict(
    total: Usage, users: Sequence[GroupRow], unknown: Sequence[Tally], exempted: Sequence[Tally]
) -> str:
    """Names nobody, so that it holds for an anonymized audit too."""
    if not total.jobs:
        return "The policy exempts every job." if exempted else "There are no jobs to audit."
    if total.wasted_core_hours is None or total.cpu_efficiency is None:
        commonest = max(unknown, key=lambda tally: (tally.core_hours, tally.jobs))
        jobs = plural(commonest.jobs, "job")
        return f"No job has a known CPU efficiency. {jobs}: {commonest.reason}."
    wasted = total.wasted_core_hours
    sentence = (
        f"{plural(total.rated_jobs, 'job')} left {format_core_time(wasted * 3600)} idle, "
        f"{format_percent(1 - total.cpu_efficiency)} of the CPU time allocated."
    )
    wastes = [row.usage.wasted_core_hours or 0 for row in users if row.name]
    if len(wastes) < 2 or sum(wastes) <= wasted / 2:
        return sentence
    count, share = 0, 0.0
    while share < 0.5 and count < len(wastes):
        share += wastes[count] / wasted
        count += 1
    verb = "accounts" if count == 1 else "account"
    return f"{sentence} {count:,} of {len(wastes):,} users {verb} for {share:.0%} of that."
