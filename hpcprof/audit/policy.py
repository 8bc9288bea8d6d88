"""A site's rules for an audit: what counts as waste, what is exempt, and what it costs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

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
class Policy:
    thresholds: WasteThresholds = WasteThresholds()
    exempt: Exemptions = Exemptions()
    floor_core_hours: float = 0
    cost_per_core_hour: float | None = None
    currency: str = ""
    note_template: Path | None = None
