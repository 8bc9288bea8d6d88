"""The phases named with hpcprof.region(): in one run, and over several."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from hpcprof.analysis.code_cores import cores_by_key
from hpcprof.analysis.code_model import Region
from hpcprof.collect.model import Run
from hpcprof.groups import grouped


def build_regions(run: Run) -> Iterator[Region]:
    counts: Counter[str] = Counter()
    for node in run.profile.nodes:
        counts.update({region.name: region.count for region in node.regions})
    usage = {node.node: {r.name: r.usage for r in node.regions} for node in run.profile.nodes}
    cores = cores_by_key(run, usage, lambda _: ())
    allocated = sum(node.allocated_cpus for node in run.nodes if node.samples is not None)
    for name, count in counts.items():
        if name in cores and allocated:
            seconds, busy, _ = cores[name]
            idle = max(0.0, allocated - busy) * seconds
            yield Region(name, count, seconds, busy, min(1.0, busy / allocated), idle)
        else:
            yield Region(name, count, 0.0, None, None, None)


def add_regions(regions: Iterable[Region]) -> tuple[Region, ...]:
    """Merges the regions of each name, with cores and efficiency weighted by their time."""
    named = grouped(regions, lambda region: region.name)
    return tuple(_added(name, same) for name, same in named.items())


def _added(name: str, regions: list[Region]) -> Region:
    count, seconds = sum(each.count for each in regions), sum(each.seconds for each in regions)
    busy = sum((each.cores_busy or 0.0) * each.seconds for each in regions)
    idle = sum(each.idle_core_seconds or 0.0 for each in regions)
    if not seconds:
        return Region(name, count, 0.0, None, None, None)
    return Region(name, count, seconds, busy / seconds, busy / (busy + idle), idle)
