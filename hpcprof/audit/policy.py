"""A site's rules for an audit: what counts as waste, what is exempt, and what it costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hpcprof.units import GIB


@dataclass(frozen=True)
class WasteThresholds:
    cpu_efficiency: float = 0.8  # a user's note asks for a change below this
    zero_cpu_cores: float = 0.02
    serial_min_cpus: float = 3  # a request for one core often gets two hardware threads
    min_cpus_per_node: float = 8
    memory_efficiency: float = 0.5
    min_unused_memory: float = 4 * GIB
    time_efficiency: float = 0.25
    min_unused_time: float = 3600
    min_elapsed: float = 60  # a shorter job shows no pattern
    memory_bound_per_cpu: float = 4 * GIB
    gpu_efficiency: float = 0.5
    zero_gpu_use: float = 0.01
    cores_per_gpu: float = 16  # what a GPU is worth, where Slurm's billing does not say
    lost_share: float = 0.2
    repeated_losses: float = 3


@dataclass(frozen=True)
class Exemptions:
    shorter_than: float = 0
    gpu_jobs: bool = False
    memory_bound_jobs: bool = False
    # Names, or shell patterns such as "gpu-*".
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()


@dataclass(frozen=True)
class PartitionPolicy:
    """What differs from the site's policy in some partitions."""

    pattern: str
    thresholds: Mapping[str, float]
    settings: Mapping[str, Any]  # by the names of Policy's fields


@dataclass(frozen=True)
class Policy:
    thresholds: WasteThresholds = WasteThresholds()
    exempt: Exemptions = Exemptions()
    floor_core_hours: float = 0
    cost_per_core_hour: float | None = None
    currency: str = ""
    note_template: Path | None = None
    cost_per_gpu_hour: float | None = None
    cost_per_gib_hour: float | None = None
    maxrss_includes_cache: bool | None = None  # with None, each job's record has to show it
    gpuutil_works: bool = True  # Slurm records 0 for a GPU that it cannot read
    cooling_off: float = 14 * 86400
    partitions: tuple[PartitionPolicy, ...] = ()

    def in_partition(self, name: str | None) -> Policy:
        """Where several entries match, the later ones have the last word."""
        policy = self
        for entry in self.partitions:
            if name and matches((entry.pattern,), name):
                thresholds = replace(policy.thresholds, **entry.thresholds)
                policy = replace(policy, thresholds=thresholds, **entry.settings)
        return policy

    def with_core_price(self, price: float) -> Policy:
        """In every partition."""
        everywhere = PartitionPolicy("*", {}, {"cost_per_core_hour": price})
        partitions = (*self.partitions, everywhere) if self.partitions else ()
        return replace(self, cost_per_core_hour=price, partitions=partitions)


def matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
