import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.analysis.call_tree import call_tree
from hpcprof.analysis.code_model import Frame, Stack
from hpcprof.report.render.html import axes
from hpcprof.report.render.html.charts import Plot
from hpcprof.report.render.html.highlight import highlight, split_lines
from hpcprof.units import GIB


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (axes.time_axis(2520), "0|10 min|20 min|30 min|40 min"),
        (axes.time_axis(7 * 86400), "0|2 d|4 d|6 d"),
        (axes.time_axis(0.9), "0|200 ms|400 ms|600 ms|800 ms"),
        (axes.time_axis(2.5), "0|0.5 s|1 s|1.5 s|2 s|2.5 s"),
        (axes.bytes_axis(2200 * GIB), "0|0.5 TiB|1 TiB|1.5 TiB|2 TiB"),
        (axes.bytes_axis(64 * GIB), "0|20 GiB|40 GiB|60 GiB"),
        (axes.cores_axis(133, 128), "0|32|64|96|128"),
        (axes.cores_axis(2.1, 2), "0|1|2"),
        (axes.log_axis([1, 2, 30, 31, 32]), "1|2|30"),
    ],
)
def test_ticks_are_round(axis, labels):
    assert "|".join(label for _, label in axis.ticks) == labels


@settings(max_examples=50)
@given(st.just(0) | st.floats(1e-9, 1e15))
def test_any_size_gets_a_few_distinct_ticks(high):
    for axis in (axes.number_axis(high), axes.time_axis(high), axes.bytes_axis(high)):
        assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 6


def test_a_gap_is_left_empty_and_level_bins_are_joined():
    chart = Plot(axes.Axis(5, ()), axes.Axis(4, ()))
    chart.steps([0, 1, 2, 3, 4, 5], [1, 1, math.nan, 4, 2], "busy")
    assert chart.paths[0][1] == "M0 100V75H40V100H0ZM60 100V0H80V50H100V100H60Z"


def test_lines_are_numbered_as_python_numbers_them():
    lines = split_lines("\ufeffa = 1\r\n\x0c\rb = '\u2028'\nc = 3\n")
    assert [line[0] for line in lines] == ["a", "\x0c", "b", "c"]


def test_a_line_inside_a_string_is_not_highlighted_as_code():
    marked = highlight(split_lines('"""\nfor <b>\n"""\nfor x in y: pass'), {2, 4})
    assert marked[2] == '<span class="string">for &lt;b&gt;</span>'
    assert marked[4].startswith('<span class="keyword">for</span> x')


def test_a_huge_line_is_cut():
    marked = highlight(["data = '" + "x" * 1_000_000 + "'", "pass"], {1, 2})
    assert len(marked[1]) < 400
    assert marked[1].endswith("…")
    assert marked[2] == '<span class="keyword">pass</span>'


def test_the_call_tree_joins_a_functions_lines_and_drops_the_negligible():
    def stack(seconds, cpu_seconds, *frames):
        return Stack(
            tuple(Frame("a.py", line, name) for name, line in frames), seconds, cpu_seconds
        )

    root = call_tree(
        [
            stack(1, 0, ("main", 1), ("wait", 9)),
            stack(2, 8, ("main", 2), ("solve", 5)),
            stack(3, 12, ("main", 2), ("solve", 6)),
            stack(0.001, 0, ("main", 3), ("log", 7)),
        ]
    )
    (main,) = root.callees.values()
    assert (main.seconds, main.cpu_seconds) == (6.001, 20)
    calls = [(call.function, call.seconds, call.cpu_seconds) for call in main.callees.values()]
    assert calls == [("solve", 5, 20), ("wait", 1, 0)]
