"""Why a user, or any other group, stands where it does. The words name nobody."""

from __future__ import annotations

from collections.abc import Iterator

from hpcprof.audit.model import Usage, Waste
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.resources import RESOURCES, format_hours
from hpcprof.slurm import states
from hpcprof.text import listed, plural
from hpcprof.units import format_core_hours, format_percent

ENDINGS = {"FAILED": "failed", "TIMEOUT": "timed out", "OUT_OF_MEMORY": "ran out of memory"}


def reason(usage: Usage) -> str:
    sentences = [_fault(waste, usage) for waste in usage.over_aim] or [_without_fault(usage)]
    return " ".join([*sentences, *excuses(usage)])


def endings(usage: Usage) -> str:
    """``2 jobs timed out and 1 job failed``"""
    counts = zip(states.LOST, usage.lost_by_state, strict=True)
    return listed([f"{plural(jobs, 'job')} {ENDINGS[state]}" for state, jobs in counts if jobs])


def excuses(usage: Usage) -> Iterator[str]:
    """The unused cores that are not held against it, where they are many."""
    much = 0.1 * (usage.core_hours or 0)
    if usage.core_hours_beside_gpus > much:
        gpus = "in GPU jobs" if usage.unrated_gpu_hours else "beside busy GPUs"
        yield f"Not blamed: {format_core_hours(usage.core_hours_beside_gpus)} unused {gpus}."
    if usage.core_hours_for_memory > much:
        hours = format_core_hours(usage.core_hours_for_memory)
        yield f"Not blamed: {hours} held only for their memory."
    if usage.unrated_gpu_hours:
        yield f"The use of {format_hours('gpu', usage.unrated_gpu_hours)} is unknown."


def with_unblamed(waste: Waste, usage: Usage) -> str:
    """To follow a blamed figure, where the tables show a larger one."""
    whole = format_hours(waste.resource, usage.waste(waste.resource) or 0)
    if whole == format_hours(waste.resource, waste.hours):
        return ""
    return f" ({whole} with what is not blamed)"


def _fault(waste: Waste, usage: Usage) -> str:
    hours = format_hours(waste.resource, waste.hours)
    if waste.resource == "lost":
        again = ", repeatedly" * ("repeated-failure" in usage.patterns)
        return f"Lost {hours}: {endings(usage)}{again}."
    used = format_percent(waste.efficiency)
    text = f"Used {used} of the {RESOURCES[waste.resource].noun} and wasted {hours}"
    text += with_unblamed(waste, usage)
    for kind in KINDS:
        mostly = usage.pattern_amounts.get(kind.id, 0) > waste.hours / 2
        if mostly and kind.resource == waste.resource != "memory":
            return f"{text}, mostly in {kind.title[0].lower()}{kind.title[1:]}."
    return f"{text}."


def shares_used(usage: Usage) -> list[str]:
    shares = {
        "GPU time": usage.gpu_efficiency,
        "CPU time": usage.cpu_efficiency,
        "memory": usage.memory_efficiency,
    }
    return [f"{share:.0%} of the {noun}" for noun, share in shares.items() if share is not None]


def _without_fault(usage: Usage) -> str:
    used = shares_used(usage)
    if not used:
        return "Its jobs' use is unknown."
    efficient = not usage.patterns and not any(excuses(usage))
    return f"{'Efficient' if efficient else 'Not at fault'}: used {listed(used)}."
