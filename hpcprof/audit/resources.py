"""The kinds of waste that an audit can go by."""

from __future__ import annotations

from typing import NamedTuple

from hpcprof.units import format_core_hours


class Resource(NamedTuple):
    key: str  # of its waste, in a job's row and in a group's sums
    unit: str
    noun: str


# Those for which the policy has an aim. Billing only weighs the first three.
JUDGED = ("cpu", "memory", "gpu", "lost")
RESOURCES = {
    "cpu": Resource("wasted_core_hours", "core-hours", "CPU time"),
    "memory": Resource("wasted_gib_hours", "GiB-hours", "memory"),
    "gpu": Resource("wasted_gpu_hours", "GPU-hours", "GPU time"),
    "billing": Resource("wasted_billing_hours", "billing-hours", "billing"),
    "lost": Resource("lost_core_hours", "core-hours", "final state"),
}


def format_hours(resource: str, hours: float) -> str:
    unit = RESOURCES[resource].unit
    if unit == "core-hours":
        return format_core_hours(hours)
    digits = ",.0f" if hours >= 100 else ".1f" if hours >= 1 else ".2g"
    return f"{hours:{digits}} {unit}"
