"""An audit as Prometheus gauges, for the node exporter's text-file collector.

No job or job name is ever a label, and each label has a bounded number of values.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from hpcprof.audit.model import Audit, Usage
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.resources import RESOURCES
from hpcprof.slurm import states
from hpcprof.text import printable
from hpcprof.units import GIB

OTHER = "(other)"
_LONGEST_LABEL = 64
_HOUR = 3600  # Prometheus wants base units
Sample = tuple[str, float | None]  # its labels as they are written, and its value


class _Gauge(NamedTuple):
    name: str
    field: str  # of Usage
    scale: float
    help: str


_GAUGES = (
    _Gauge("jobs", "jobs", 1, "Jobs in the period"),
    _Gauge("core_seconds", "core_hours", _HOUR, "Core time allocated to jobs whose use is known"),
    _Gauge("wasted_core_seconds", "wasted_core_hours", _HOUR, "Core time that went unused"),
    _Gauge(
        "excused_core_seconds", "excused_core_hours", _HOUR, "Unused core time that is not blamed"
    ),
    _Gauge("unrated_core_seconds", "unrated_core_hours", _HOUR, "Core time whose use is unknown"),
    _Gauge("cpu_efficiency_ratio", "cpu_efficiency", 1, "Core time used over allocated"),
    _Gauge("wasted_memory_byte_seconds", "wasted_gib_hours", GIB * _HOUR, "Memory above the peaks"),
    _Gauge("memory_efficiency_ratio", "memory_efficiency", 1, "Peak memory over requested"),
    _Gauge("gpu_seconds", "gpu_hours", _HOUR, "GPU time allocated"),
    _Gauge("wasted_gpu_seconds", "wasted_gpu_hours", _HOUR, "GPU time that went unused"),
    _Gauge("unrated_gpu_seconds", "unrated_gpu_hours", _HOUR, "GPU time whose use is unknown"),
    _Gauge("gpu_efficiency_ratio", "gpu_efficiency", 1, "GPU time used over allocated"),
    _Gauge("lost_core_seconds", "lost_core_hours", _HOUR, "Core time of jobs that died"),
    _Gauge("billing_seconds", "billing_hours", _HOUR, "Slurm's billing times the time run"),
    _Gauge("wasted_billing_seconds", "wasted_billing_hours", _HOUR, "Billing that went unused"),
    _Gauge("wasted_cost", "wasted_cost", 1, "The waste at the policy's prices"),
)


def metrics(audit: Audit, top: int) -> Iterator[str]:
    """An unknown figure has no sample."""
    yield from _usage("", [("", audit.total)])
    for by in dict.fromkeys(("partition", audit.by)):
        if by != "job":
            yield from _usage(f"{by}_", _groups(audit, by, top))
    by_state: dict[str, float] = defaultdict(float)
    for row in audit.states:
        by_state[row.state if row.state in states.ALL else OTHER] += row.core_hours * _HOUR
    samples = [(_label("state", state), seconds) for state, seconds in by_state.items()]
    yield from _family("state_core_seconds", "Core time by the job's final state", samples)
    patterns = [(_label("pattern", it.id), audit.total.patterns.get(it.id, 0)) for it in KINDS]
    yield from _family("pattern_jobs", "Jobs that show each pattern", patterns)
    for name, help, figure in (
        ("running_jobs_over_aim", "Running jobs that miss an aim", len(audit.running_jobs)),
        ("skipped_rows", "Rows of the input that could not be read", audit.skipped_rows),
        (
            "unreadable_sources",
            "Sources that could not be read",
            sum(it.rows is None for it in audit.skipped),
        ),
        ("timestamp_seconds", "When the audit was made", round(time.time())),
    ):
        yield from _family(name, help, [("", figure)])


def _groups(audit: Audit, by: str, top: int) -> list[tuple[str, Usage]]:
    """The worst few by name, and all the rest as one, so that the samples add up to the total."""
    named: dict[str, list[str | None]] = defaultdict(list)
    worst = _worst(audit, by, top)
    for row in audit.rankings[by]:
        label = printable(row.name)[:_LONGEST_LABEL] if row.name and row.name in worst else OTHER
        named[label].append(row.name)
    return [(_label(by, label), audit.together(by, names)) for label, names in named.items()]


def _worst(audit: Audit, by: str, top: int) -> set[str | None]:
    """Each resource in turn names its next largest waster, beginning with the one that leads."""
    rows = [row for row in audit.rankings[by] if row.name]
    orders = []
    for resource in dict.fromkeys((audit.lead, *RESOURCES)):
        wastes = [(waste, row.name) for row in rows if (waste := row.usage.waste(resource))]
        orders.append([name for _, name in sorted(wastes, key=lambda it: -it[0])[:top]])
    names = chain(*zip_longest(*orders), (row.name for row in rows))
    return set(list(dict.fromkeys(filter(None, names)))[:top])


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'{{{name}="{escaped}"}}'


def _usage(prefix: str, rows: Sequence[tuple[str, Usage]]) -> Iterator[str]:
    for gauge in _GAUGES:
        figures = ((labels, getattr(usage, gauge.field)) for labels, usage in rows)
        samples = ((labels, figure and figure * gauge.scale) for labels, figure in figures)
        yield from _family(prefix + gauge.name, gauge.help, samples)


def _family(name: str, help: str, samples: Iterable[Sample]) -> Iterator[str]:
    name = f"hpcprof_audit_{name}"
    if lines := [
        f"{name}{labels} {value:.12g}\n" for labels, value in samples if value is not None
    ]:
        yield from (f"# HELP {name} {help}.\n", f"# TYPE {name} gauge\n", *lines)
