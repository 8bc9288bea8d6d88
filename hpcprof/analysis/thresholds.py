"""The limits that findings and advice go by. docs/findings.md explains each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

from hpcprof.errors import HpcprofError
from hpcprof.text import did_you_mean
from hpcprof.units import MIB


@dataclass(frozen=True)
class Thresholds:
    # Fractions.
    cpu_critical: float = 0.65
    cpu_warning: float = 0.80
    cpu_target: float = 0.90
    serial_share: float = 0.20
    stalled_share: float = 0.20
    io_share: float = 0.25
    kernel_share: float = 0.35
    overhead_share: float = 0.25
    spinning_share: float = 0.33
    imbalance_share: float = 0.20
    contention_share: float = 0.15
    gpu_warning: float = 0.15
    memory_warning: float = 0.70
    time_warning: float = 0.60
    scaling_efficiency: float = 0.70
    # Factors.
    threads_per_core: float = 1.25
    memory_headroom: float = 1.2
    time_headroom: float = 1.5
    # Amounts.
    memory_spare_gib_per_cpu: float = 2.0
    cpus_per_gpu: float = 16.0
    time_spare_seconds: float = 7200.0
    short_job_seconds: float = 60.0

    def memory_for(self, peak_bytes: float) -> float:
        """A small job needs room for the logger and Slurm's own helpers, which count against it."""
        return max(self.memory_headroom * peak_bytes, peak_bytes + 100 * MIB)


_FACTORS = ("threads_per_core", "memory_headroom", "time_headroom")
_AMOUNTS = ("memory_spare_gib_per_cpu", "cpus_per_gpu", "time_spare_seconds", "short_job_seconds")


def thresholds_from(changes: Mapping[str, float] | None) -> Thresholds:
    """The defaults with a site's changes, each checked."""
    for name, value in (changes or {}).items():
        _check(name, value)
    return Thresholds(**(changes or {}))


def _check(name: str, value: float) -> None:
    names = [field.name for field in fields(Thresholds)]
    if name not in names:
        fix = did_you_mean(name, names) or f"They are: {', '.join(names)}."
        raise HpcprofError(f"the config sets a threshold '{name}', which does not exist. {fix}")
    if name in _FACTORS:
        fits, wanted = 1 <= value < math.inf, "a factor of 1 or more"
    elif name in _AMOUNTS:
        fits, wanted = value >= 0, "0 or more"
    else:
        fits, wanted = 0 <= value <= 1, "a fraction from 0 to 1, such as 0.8 for 80%"
    if not fits:
        raise HpcprofError(f"the config sets the threshold '{name}' to {value:g}. Use {wanted}.")
