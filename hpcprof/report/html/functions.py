"""Functions as a bar chart, a table and a call tree, with wall time against CPU time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hpcprof.analysis.code_model import Function, Stack
from hpcprof.report.cells import number
from hpcprof.report.function_names import short_name
from hpcprof.report.html.source import place
from hpcprof.report.html.tables import BarChart, BarRow, Column, Table, table
from hpcprof.units import format_duration

_BARS = 8
_SHORTEST_BAR = 0.01  # of the longest
_SMALLEST_CALL = 0.005  # of the whole tree's time
_DEEPEST_CALL = 48
_MOST_CALLS = 1500


def function_chart(functions: Sequence[Function]) -> BarChart:
    # Under a function profiler, those without a CPU time are mostly the machinery of imports.
    timed = [function for function in functions if function.cpu_seconds is not None]
    longest = sorted(timed or functions, key=lambda function: -function.seconds)[:_BARS]
    longest = [each for each in longest if each.seconds >= _SHORTEST_BAR * longest[0].seconds]
    rows = []
    for function in longest:
        second = function.cpu_seconds if timed else function.self_seconds
        bars = [(value, format_duration(value)) for value in (function.seconds, second)]
        rows.append(
            BarRow(short_name(function.function), bars, place(function.file, function.line))
        )
    series = {"Wall time": "wall", "CPU time" if timed else "Own time": "busy"}
    return BarChart("Longest functions, with what they call", series, rows)


def function_table(functions: Sequence[Function]) -> Table:
    columns = (
        Column("Function", lambda function: short_name(function.function), kind="code"),
        Column("Own time", "self_seconds", format_duration, bar="time"),
        Column("Cumulative", "seconds", format_duration, bar="time"),
        Column("CPU time", "cpu_seconds", format_duration),
        Column("Calls", "calls", number),
        Column("Where", lambda function: place(function.file, function.line), kind="text"),
    )
    by_own_time = sorted(functions, key=lambda function: -function.self_seconds)
    by_total = sorted(functions, key=lambda function: -function.seconds)
    # Whichever way the table is sorted, its top must be the true top.
    first = dict.fromkeys([*by_own_time[:200], *by_total[:200]])
    return table("Functions", list(first | dict.fromkeys(by_own_time)), columns, most=len(first))


@dataclass
class Call:
    function: str = ""
    place: str = ""
    seconds: float = 0.0
    cpu_seconds: float | None = None
    callees: dict[tuple[str, str], Call] = field(default_factory=dict)


def call_tree(stacks: Sequence[Stack]) -> Call:
    """A nameless root. Callees come longest first, and the negligible are left out."""
    root, calls = Call(), []
    for stack in stacks:
        path = [root]
        for frame in stack.frames[:_DEEPEST_CALL]:
            key, callees = (frame.file, frame.function), path[-1].callees
            if key not in callees:
                callees[key] = Call(short_name(frame.function), place(frame.file, None))
                calls.append(callees[key])
            path.append(callees[key])
        for call in path:
            call.seconds += stack.seconds
            if stack.cpu_seconds is not None:
                call.cpu_seconds = (call.cpu_seconds or 0) + stack.cpu_seconds
    longest = sorted((call.seconds for call in calls), reverse=True)
    _prune(root, max([_SMALLEST_CALL * root.seconds, *longest[_MOST_CALLS : _MOST_CALLS + 1]]))
    return root


def _prune(call: Call, shortest: float) -> None:
    ranked = sorted(call.callees.items(), key=lambda item: -item[1].seconds)
    call.callees = {key: callee for key, callee in ranked if callee.seconds > shortest}
    for callee in call.callees.values():
        _prune(callee, shortest)
