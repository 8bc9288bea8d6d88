"""A run's CPU time by library and by compiled function."""

from __future__ import annotations

from hpcprof.analysis import native
from hpcprof.analysis.model import Summary
from hpcprof.report.document import Section, Shown
from hpcprof.report.tables import Column, Table
from hpcprof.text import plural
from hpcprof.units import format_duration, format_percent


def _if_any(seconds: float) -> str:
    """Zero is left blank, since a dash would say that it is not known."""
    return format_duration(seconds) if seconds else ""


_TIMES = (
    Column("CPU", "cpu_seconds", format_duration, bar="time"),
    Column("Share", "cpu_fraction", format_percent),
    Column("Spinning", "spinning_seconds", _if_any),
    Column("Overhead", "overhead_seconds", _if_any, optional=True),
)
_LIBRARY = Column("Library", "library", kind="text")
_FIELDS = "library path cpu_seconds cpu_fraction spinning_seconds overhead_seconds"


def sections(summary: Summary) -> list[Section]:
    run = summary.run
    libraries = native.libraries(run)
    shown: Shown = "always" if native.spins_notably(libraries) else "in full"
    by_library = Table(
        "libraries", libraries, (*_TIMES, _LIBRARY), _FIELDS, 5, most=100, stacks=True
    )
    columns = (*_TIMES, Column("Function", "function", kind="code"), _LIBRARY)
    fields = f"function symbol {_FIELDS}"
    functions = native.functions(run)
    by_function = Table("native_functions", functions, columns, fields, most=200, stacks=True)
    samples = plural(native.sample_count(run), "sample")
    return [
        Section("Libraries", [by_library], f"from {samples}", shown),
        Section("Compiled functions", [by_function], "each without what it calls", "in full"),
    ]
