"""The phases named with hpcprof.region(), as each kind of page tables them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hpcprof.analysis.code_model import Region
from hpcprof.analysis.comparison import RegionChange
from hpcprof.analysis.scaling_model import RegionScaling, Study
from hpcprof.report.cells import number, signed_duration, tenths, time_and_share, times
from hpcprof.report.html.tables import TIMES, Column, Table, table
from hpcprof.text import plural
from hpcprof.units import format_core_time, format_duration, format_percent

_NAME = Column("Region", "name", kind="text")
_MOST = 300


def region_table(regions: Sequence[Region]) -> Table:
    columns = (
        _NAME,
        Column("Count", "count", number),
        Column("Time", "seconds", format_duration, bar="time"),
        Column("Cores busy", "cores_busy", tenths),
        Column("CPU efficiency", "efficiency", format_percent, bar="fraction"),
        Column("Idle", "idle_core_seconds", format_core_time, bar="idle"),
    )
    return table("Regions", regions, columns, _MOST)


def region_scaling_table(study: Study) -> Table:
    def at(index: int, region: RegionScaling) -> str:
        return time_and_share(region.seconds[index], region.efficiency[index])

    columns = (
        _NAME,
        *(Column(plural(p.cpus, "CPU"), partial(at, i)) for i, p in enumerate(study.points)),
        Column("Speed-up", "speedup", partial(times, sign=TIMES)),
    )
    return replace(table("Regions", study.regions, columns, _MOST), sortable=False)


def region_change_table(regions: Sequence[RegionChange]) -> Table:
    columns = (
        _NAME,
        Column("Before", "seconds.before", format_duration),
        Column("After", "seconds.after", format_duration),
        Column("Change", "seconds.difference", signed_duration),
        Column("CPU efficiency before", "efficiency.before", format_percent),
        Column("CPU efficiency after", "efficiency.after", format_percent),
    )
    return table("Regions", regions, columns, _MOST)
