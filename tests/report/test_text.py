import io
import os
import pty
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len

from hpcprof.analysis.code_model import CodeSummary, Function
from hpcprof.analysis.model import CpuUsage, MemoryUsage, NodeUsage
from hpcprof.analysis.scaling_model import AmdahlFit
from hpcprof.report.cells import Places
from hpcprof.report.charts import Chart, Series
from hpcprof.report.tables import Column, Table
from tests.html_report import subjects as generated
from tests.report import subjects
from tests.report.rendering import document_of, holding, render
from tests.report.subjects import MAKERS, SLOW_SOURCE, VERDICT, summary
from tests.support import hpcprof, write


def text(subject, **options):
    return render(subject, "text", **options)


def section(report, heading):
    """The lines under a heading, each as its cells."""
    body = report.split(f"\n{heading}", 1)[1].split("\n\n")[0]
    return [re.split(r"\s{2,}", line.strip()) for line in body.splitlines()[1:]]


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    leader, follower = pty.openpty()
    with open(follower, "w", encoding="utf-8") as stream:
        yield stream
    os.close(leader)


def test_the_answer_is_in_the_first_five_lines():
    assert text(summary()).splitlines()[:5] == [
        "Job 4812 train.py   COMPLETED in 60 min on 16 CPUs",
        "CPU efficiency 25%   12.0 core-hours idle",
        "",
        f"  {VERDICT}",
        f"      41  {SLOW_SOURCE}",
    ]


def test_the_verdict_is_said_once_and_the_directives_can_be_pasted():
    report = text(summary())
    assert report.count(VERDICT) == 1
    # sbatch ignores an indented directive without a word.
    assert "\n#SBATCH --cpus-per-task=4\n#SBATCH --mem=3G\n" in report


def test_memory_and_time_advice_is_given_once_unless_all_is_asked_for():
    run = generated.summary()
    assert {"memory-overrequest", "time-overrequest"} <= {finding.id for finding in run.findings}
    for subject in (run, generated.array()):
        report = text(subject)
        # The fix for the array's long tail has limits of its own.
        report = report.replace(report.partition("[long-tail]")[2].partition("\n\n")[0], "")
        assert (report.count("--mem="), report.count("--time=")) == (1, 1)
        assert "[memory-overrequest" in text(subject, everything=True)
        assert "[serial-phase" in text(subject, table="findings")


def test_a_short_jobs_report_keeps_to_a_screen():
    run = generated.summary(seconds=10, cpus=2)
    assert len(text(run).splitlines()) <= 40 < len(text(run, everything=True).splitlines())


def test_wasteful_lines_come_before_hot_ones_and_the_rest_of_the_idle_time_is_named():
    assert [row[0] for row in section(text(summary()), "Lines of train.py")[1:4]] == [
        "41",
        "44",
        "12",
    ]
    report = text(summary(), top=1)
    assert section(report, "Lines of train.py")[1][:5] == ["41", "45 min", "75%", "1.0", "11.2"]
    said = " ".join(report.split())
    assert "Idle is in core-hours. Also idle: 39.0 core-minutes on other lines." in said
    assert "covers 97% of the CPU time" in said


def test_traced_lines_show_hits_time_per_hit_share_and_source():
    rows = section(text(summary(traced=True)), "Lines of")
    assert rows[0] == ["Line", "Hits", "Time", "Per hit", "% Func", "Idle", "Source"]
    assert ["12", "1,000,000", "3.2 h", "11.7 ms", "100.0%", "return solve(x)"] in rows


def with_lines(run, *lines):
    return replace(run, code=replace(run.code, lines=(*run.code.lines, *lines)))


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "total += matrix[row, column] * matrix[column, row] if row != column else 0.5 * corner",
        "return numpy.random.default_rng(0).random(size).astype(numpy.float32).reshape(shape)",
        "label = '" + "分子の特徴量" * 6 + "'",
    ],
)
def test_a_long_source_line_wraps_and_loses_nothing(source, traced):
    run = summary(traced=traced)
    report = text(with_lines(run, replace(run.code.lines[0], line=99, source=source)))
    assert "".join(source.split()) in "".join(report.split())
    assert max(map(cell_len, report.splitlines())) <= 80


def test_a_negligible_line_is_left_out_unless_it_was_traced_or_all_were_asked_for():
    run = summary(traced=True)
    brief = replace(run.code.lines[0], seconds=1e-6, traced_seconds=None)
    run = with_lines(run, replace(brief, source="marked"), replace(brief, source="seen", hits=None))
    assert "marked" in text(run)
    assert "seen" not in text(run)
    assert "4 of 5; all with --table lines" in text(run)
    assert "seen" in text(run, everything=True)


@pytest.mark.parametrize("format", ["text", "markdown", "html", "json"])
def test_regions_and_functions_are_in_every_format(format):
    run = summary()
    regions = (replace(run.code.regions[0], name="ingest"),)
    functions = (*run.code.functions, replace(run.code.functions[1], function="embed"))
    run = replace(run, code=replace(run.code, regions=regions, functions=functions))
    report = render(run, format)
    assert "ingest" in report
    assert "embed" in report


def test_processes_are_listed_where_the_lines_miss_much_of_the_work():
    run = summary()
    (node,) = run.run.nodes
    node = replace(node, processes=tuple(replace(p, rank=None) for p in node.processes))
    run = replace(run, run=replace(run.run, nodes=(node,)), commands=())
    assert "\nProcesses" not in text(run)
    assert "\nProcesses" in text(replace(run, code=replace(run.code, cpu_coverage=0.2)))


def test_the_time_after_tracing_stopped_has_a_column_of_its_own():
    run = summary(traced=True)
    line = replace(run.code.lines[0], traced_seconds=2.0)
    run = replace(run, code=CodeSummary(lines=(line,), traced=True))
    row = section(text(run), "Lines of")[1]
    assert (row[1:4], row[5]) == (["1,000,000", "2.0 s", "2 us"], "3.2 h")


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_figure_from_a_handful_of_samples_is_marked(format):
    run = summary()
    for samples, is_marked in ((3, True), (300, False), (None, False)):
        lines = (replace(run.code.lines[0], samples=samples), *run.code.lines[1:])
        report = render(replace(run, code=replace(run.code, lines=lines)), format)
        assert ("~3.2 h" in report, "fewer than 25" in report) == (is_marked, is_marked)


@pytest.mark.parametrize(("sort", "first"), [("own", "featurize"), ("cumulative", "main")])
def test_functions_sort_by_own_or_cumulative_time(sort, first):
    assert first in section(text(summary(), sort=sort), f"Functions   by {sort} time")[1]


def test_a_prof_files_verdict_names_a_method_as_its_table_does():
    program = "import threading; threading.Event().wait(0.3)"
    subprocess.run([sys.executable, "-m", "cProfile", "-o", "a.prof", write("a.py", program)])
    assert "function is _thread.lock.acquire, at" in hpcprof("report", "a.prof").stdout


@pytest.mark.parametrize(
    ("file", "name", "line", "shown"),
    [
        ("~", "<built-in method builtins.sum>", None, ["sum"]),
        ("~", "<method 'acquire' of '_thread.lock' objects>", None, ["_thread.lock.acquire"]),
        ("/w/a.py", "score.<locals>.<genexpr>", 7, ["score.<genexpr>", "a.py:7"]),
        ("/lib/libblas.so", "inner_thread", None, ["inner_thread", "libblas.so"]),
    ],
)
def test_a_function_is_named_briefly_and_with_what_is_known_of_its_file(file, name, line, shown):
    run = replace(summary(), code=CodeSummary(functions=(Function(file, name, line, 1, 2, 3),)))
    row = section(text(run), "Functions")[1]
    assert [cell for cell in row if "■" not in cell] == [
        shown[0],
        "2.0 s",
        "3.0 s",
        "1",
        *shown[1:],
    ]


@pytest.mark.parametrize("format", ["text", "html"])
def test_a_function_profilers_own_file_is_named_if_it_is_there(format):
    run = summary()
    assert "flamegraph" not in render(run, format)
    run = replace(run, run=replace(run.run, profiler_file=Path("4812/nodes/n0/flamegraph.svg")))
    assert "4812/nodes/n0/flamegraph.svg" in render(run, format)


def test_a_bar_for_each_core_and_memory_against_the_request():
    report = text(summary())
    assert sorted(map(int, re.findall(r"cpu(\d+) [■·]{10} +\d+%", report))) == list(range(16))
    assert "2.0 GiB of 16.0 GiB requested" in report
    assert section(report, "Regions")[1][:5] == ["load", "2", "45 min", "1.0", "6%"]


def test_unknown_is_never_drawn_as_zero():
    run = replace(
        summary(),
        cpu=CpuUsage(16, 16, None, None, None, None, None, None, None),
        memory=MemoryUsage(None, None, None),
        nodes=(NodeUsage("n0", False, 16, None, None, None),),
        cores=(),
        timeline=None,
        code=CodeSummary(),
    )
    report = text(run, everything=True)
    assert "CPU efficiency unknown" in report
    assert re.search("Peak memory +unknown", report)
    assert "no data" in text(run, table="nodes")
    assert not re.search(r"\b0%|None|nan", report)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("width", [80, 140])
def test_every_report_fits_the_width(make, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    subject = make(" 分子の特徴量 and a long tail" * 4)
    report = render(subject, "text", io.StringIO(), everything=True)
    assert max(map(cell_len, report.splitlines())) <= width
    assert not re.search(r" \n|\n\n\n|\n\n\Z|\A\n", report)


@pytest.mark.parametrize("make", MAKERS)
def test_each_table_can_be_shown_alone(make):
    subject = make()
    for name in document_of(subject).tables:
        assert len(text(subject, table=name).splitlines()) >= 2, name


@pytest.mark.parametrize(
    "subject",
    [summary(cpus=128), summary(nodes=64, cpus=128), subjects.array(tasks=1000)],
    ids=["128 cores", "64 nodes", "1000 tasks"],
)
def test_large_jobs_stay_short(subject):
    lines = text(subject).splitlines()
    assert len(lines) <= 110
    assert max(map(len, lines)) <= 80


def test_a_shortened_table_keeps_both_ends_and_says_how_to_see_the_rest():
    run = summary(nodes=64, cpus=4)
    assert "6 of 64; all with --table nodes" in text(run)
    shown = [row[0] for row in section(text(run), "Nodes")[1:7]]
    assert shown == ["n63", "n62", "n61", "n2", "n1", "n0"]
    assert len(text(run, table="nodes").splitlines()) == 2 + 64


def test_colour_is_for_terminals_only(terminal, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    coloured, piped = (render(summary(), "text", stream=s) for s in (terminal, io.StringIO()))
    assert "\x1b[1;31mCPU efficiency 25%" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == piped
    monkeypatch.setenv("NO_COLOR", "1")
    assert render(summary(), "text", stream=terminal) == piped


@pytest.mark.parametrize("make", MAKERS)
def test_an_ascii_stream_gets_ascii(make):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    report = render(make(" café"), "text", stream, everything=True)
    assert report.isascii()
    assert "caf\\xe9" in report


def chart(edges, values, top):
    series = Series("steps", "busy", edges, values)
    return text(holding(Chart("Cores", "seconds", "cores", [series], (top, ""))))


def test_a_chart_weighs_uneven_steps_by_time_and_marks_gaps():
    # 75 columns of a second each: 25 full, 25 unrecorded, 24 idle, and one a quarter busy.
    drawn = chart([0, 25, 50, 74, 74.5, 75], [8, float("nan"), 0, 0, 4], 8)
    assert "    │" + "█" * 25 + "?" * 25 + " " * 24 + "▄\n" in drawn


def test_one_busy_core_of_many_is_still_visible():
    assert "▁" * 70 in chart([0, 60], [1], 8192)


def test_a_narrow_table_wraps_text_and_never_a_figure():
    columns = [
        Column("File", lambda _: "a/" * 50 + "z.py:7", kind="text"),
        Column("Hits", lambda _: "1,234,567,890"),
        Column("Source", lambda _: "x = 1" * 20, kind="code"),
    ]
    report = text(holding(Table(None, [0], columns)))
    assert "  1,234,567,890  x = 1" in report
    assert "z.py:7" in report
    assert max(map(len, report.splitlines())) <= 80


@pytest.mark.parametrize("make", MAKERS)
def test_a_narrow_window_loses_no_figure_and_no_hint(make, monkeypatch):
    def figures(width):
        monkeypatch.setenv("COLUMNS", str(width))
        report = render(make(), "text", io.StringIO(), top=1)
        assert "…" not in report
        return set(re.findall(r"\d[\d.,]* ?(?:[KMG]\w*|%)|py:\d+", report))

    assert figures(40) <= figures(200)


def test_files_of_one_name_are_told_apart():
    files = ["/a/x/util.py", "/a/y/util.py", "/a/pkg/__init__.py", "/a/main.py", "util.py"]
    assert list(map(Places(files).of, files)) == [
        *("x/util.py", "y/util.py", "pkg/__init__.py", "main.py", "util.py")
    ]


@pytest.mark.parametrize("format", ["text", "html"])
def test_an_arrays_spread_says_what_it_leaves_out(format):
    array = subjects.array()
    assert "leaves out the 1 task that did not complete" in render(array, format)
    assert "leaves out" not in render(replace(array, states={"COMPLETED": 4}), format)


@pytest.mark.parametrize("format", ["text", "html"])
@pytest.mark.parametrize(("error", "is_shown"), [(0.03, True), (0.4, False)])
def test_a_study_shows_only_a_fit_that_holds(format, error, is_shown):
    report = render(replace(subjects.study(), amdahl=AmdahlFit(25, 75, 0.25, 4.0, error)), format)
    assert ("Amdahl" in report, "Ceiling" in report) == (is_shown, is_shown)


def test_an_array_names_its_failed_and_missing_tasks_as_sbatch_takes_them():
    report = text(replace(subjects.array(tasks=40), failed_task_ids=(2, 3, 4, 9)))
    assert "Did not complete: --array=2-4,9" in report
    assert "No record: --array=40-41" in report


def test_a_study_shows_a_size_that_did_not_finish_by_its_state():
    rows = section(text(subjects.study()), "Scaling  ")
    assert rows[2][:4] == ["2", "62.5 s", "1.6x", "80%"]
    assert rows[3] == ["4", "TIMEOUT"]


def test_a_comparison_says_which_way_each_figure_went():
    rows = section(text(subjects.comparison()), "Totals")
    assert ["Time", "100.0 s", "25.0 s", "-75%", "better"] in rows
    assert ["CPU efficiency", "25%", "90%", "+65 points", "better"] in rows
    assert ["Peak memory", "1.0 GiB", "3.0 GiB", "3.0x", "worse"] in rows
