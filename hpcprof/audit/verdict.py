"""An audit's answer, in a few sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hpcprof.audit.model import GroupRow, Skipped, Tally, Usage
from hpcprof.text import plural
from hpcprof.units import format_core_hours, format_percent


def verdict(
    total: Usage,
    users: Sequence[GroupRow],
    unknown: Sequence[Tally],
    exempted: Sequence[Tally],
    skipped: Sequence[Skipped],
) -> str:
    """Names nobody, so that it holds for an anonymized audit too."""
    if total.rated_jobs:
        sentences = list(_waste(total, users))
    elif unknown:
        commonest = max(unknown, key=lambda tally: (tally.core_hours, tally.jobs))
        jobs = plural(commonest.jobs, "job")
        sentences = [f"No job has a known CPU efficiency. {jobs}: {commonest.reason}."]
    else:
        sentences = ["The policy exempts every job." if exempted else "There are no jobs to audit."]
    return " ".join(sentences + ["Some of the input could not be read."] * bool(skipped))


def _waste(total: Usage, users: Sequence[GroupRow]) -> Iterator[str]:
    wasted = total.wasted_core_hours or 0
    yield (
        f"{format_core_hours(wasted)} were wasted: "
        f"{format_percent(1 - (total.cpu_efficiency or 0))} of the CPU time "
        f"allocated to {plural(total.rated_jobs, 'job')}."
    )
    wastes = [row.usage.wasted_core_hours or 0 for row in users if row.name]
    if len(wastes) > 1 and sum(wastes) > wasted / 2:
        count, share = 0, 0.0
        while share < 0.5 and count < len(wastes):
            share += wastes[count] / wasted
            count += 1
        verb = "accounts" if count == 1 else "account"
        yield f"{count:,} of {len(wastes):,} users {verb} for {share:.0%} of that."
    if total.unrated_core_hours:
        unrated = format_core_hours(total.unrated_core_hours)
        yield f"The use of another {unrated} is unknown."
