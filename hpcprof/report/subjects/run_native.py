"""A run's CPU time by library and by compiled function."""

from __future__ import annotations

from hpcprof.analysis import native
from hpcprof.analysis.model import Summary
from hpcprof.report.document import Section, Shown
from hpcprof.report.tables import Column, Table
from hpcprof.text import plural
from hpcprof.units import format_duration, format_percent

_TIMES = (
    Column("CPU", "cpu_seconds", format_duration, bar="time"),
    Column("Share", "cpu_fraction", format_percent),
    Column("Spinning", lambda row: row.spinning_seconds or None, format_duration),
    Column("Overhead", lambda row: row.overhead_seconds or None, format_duration, optional=True),
)
_LIBRARY = Column("Library", "library", kind="text")
_FIELDS = "library path cpu_seconds cpu_fraction spinning_seconds overhead_seconds"


def sections(summary: Summary) -> list[Section]:
    run = summary.run
    libraries = native.libraries(run)
    shown: Shown = "always" if native.spins_notably(libraries) else "in full"
    by_library = Table("libraries", libraries, (*_TIMES, _LIBRARY), _FIELDS, 5, most=100)
    columns = (*_TIMES, Column("Function", "function", kind="code"), _LIBRARY)
    fields = f"function symbol {_FIELDS}"
    by_function = Table("native_functions", native.functions(run), columns, fields, most=200)
    samples = plural(native.sample_count(run), "sample")
    return [
        Section("Libraries", [by_library], f"from {samples}", shown),
        Section("Compiled functions", [by_function], "each without what it calls", "in full"),
    ]
