"""An audit's answer, in a few sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hpcprof.audit import reasons
from hpcprof.audit.model import GroupRow, Skipped, Tally, Usage
from hpcprof.audit.resources import RESOURCES, format_hours
from hpcprof.text import listed, plural
from hpcprof.units import format_core_hours, format_percent

_FATES = {"lost": " were lost"}


def largest_waste(total: Usage) -> str:
    """The resource whose blamed waste is worth the most core-hours."""
    wastes = [waste for waste in total.wastes.values() if waste.worth > 0]
    return max(wastes, key=lambda waste: waste.worth).resource if wastes else "cpu"


def verdict(
    total: Usage,
    users: Sequence[GroupRow],
    unknown: Sequence[Tally],
    exempted: Sequence[Tally],
    skipped: Sequence[Skipped],
    lead: str = "cpu",
) -> str:
    """Names nobody, so that it holds for an anonymized audit too."""
    if total.waste(lead) is not None:
        sentences = [_lead(total, lead), *_whose(total, users, lead), *_the_rest(total, lead)]
    elif total.jobs and lead != "cpu":
        sentences = [
            f"No job has a known waste of {RESOURCES[lead].unit}.",
            *_the_rest(total, lead),
        ]
    else:
        sentences = []
    if unknown and not total.rated_jobs:
        commonest = max(unknown, key=lambda tally: (tally.core_hours, tally.jobs))
        jobs = plural(commonest.jobs, "job")
        sentences.append(f"No job has a known CPU efficiency. {jobs}: {commonest.reason}.")
    elif not sentences:
        sentences = ["The policy exempts every job." if exempted else "There are no jobs to audit."]
    return " ".join(sentences + ["Some of the input could not be read."] * bool(skipped))


def _lead(total: Usage, lead: str) -> str:
    waste = total.waste(lead) or 0
    hours = format_hours(lead, waste)
    if lead == "lost":
        if not total.lost_jobs:
            return "No job failed, timed out or ran out of memory."
        return f"{hours} were lost: {reasons.endings(total)}."
    share, of = {
        "cpu": (
            1 - (total.cpu_efficiency or 0),
            f"CPU time allocated to {plural(total.rated_jobs, 'job')}",
        ),
        "memory": (1 - (total.memory_efficiency or 0), "memory that jobs requested"),
        "gpu": (1 - (total.gpu_efficiency or 0), "GPU time whose use is known"),
        "billing": (
            waste / (total.rated_billing_hours or 1),
            "amount that Slurm billed"
            + " for jobs of known use" * bool(total.unrated_billing_hours),
        ),
    }[lead]
    return f"{hours} were wasted: {format_percent(share)} of the {of}."


def _whose(total: Usage, users: Sequence[GroupRow], lead: str) -> Iterator[str]:
    """Only those who miss an aim are counted, so that the blame does not fall on size."""
    wasted, named = total.waste(lead) or 0, [row for row in users if row.name]
    wastes = sorted((row.usage.at_fault(lead) for row in named), reverse=True)
    if len(wastes) > 1 and sum(wastes) > wasted / 2:
        count, share = 0, 0.0
        while share < 0.5 and count < len(wastes):
            share += wastes[count] / wasted
            count += 1
        verb = "accounts" if count == 1 else "account"
        yield f"{count:,} of {len(wastes):,} users {verb} for {share:.0%} of that."


def _the_rest(total: Usage, lead: str) -> Iterator[str]:
    if lead == "cpu":
        yield from reasons.excuses(total)
    others = [waste for waste in total.over_aim if waste.resource != lead]
    if others:
        amounts = [
            format_hours(it.resource, it.hours)
            + _FATES.get(it.resource, " were wasted")
            + reasons.with_unblamed(it, total)
            for it in others
        ]
        yield f"{'Besides' if total.waste(lead) else 'However'}, {listed(amounts)}."
    if lead == "cpu" and total.unrated_core_hours:
        yield f"The use of another {format_core_hours(total.unrated_core_hours)} is unknown."
    if lead != "cpu" and total.unrated_gpu_hours:
        yield f"The use of {format_hours('gpu', total.unrated_gpu_hours)} is unknown."
