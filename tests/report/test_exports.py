import csv
import io
import json
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.model import Recommendation
from hpcprof.api.frames import to_frame
from hpcprof.errors import HpcprofError
from hpcprof.report.document import Document, Paragraph, Section
from hpcprof.report.render.data import table_as, to_json
from hpcprof.report.render.speedscope import as_speedscope
from hpcprof.report.tables import Column, Records, Table
from hpcprof.text import printable
from hpcprof.units import format_duration
from tests.report import subjects
from tests.report.rendering import document_of, holding, render
from tests.report.subjects import MAKERS, SLOW_SOURCE, VERDICT, summary
from tests.support import ROOT, TESTS

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = " \x1b[2J\x1b]0;title\x07\r\n[red]x[/red] :smile: <b>y</b> | `z` \u202e\udcff"


def tables(subject):
    return document_of(subject).tables


def document(subject):
    return json.loads(render(subject, "json"), parse_constant=pytest.fail)


def csv_rows(subject, **options):
    return list(csv.DictReader(io.StringIO(render(subject, "csv", **options))))


def schema(subject):
    """Each top-level key, with the keys inside it."""
    inner = {k: v[0] if v and isinstance(v, list) else v for k, v in document(subject).items()}
    columns = {name: " ".join(table.records().names) for name, table in tables(subject).items()}
    return {k: " ".join(v) if isinstance(v, dict) else columns.get(k) for k, v in inner.items()}


def test_the_json_schema_is_the_published_one():
    """Add a key to schema.json and the docs; to rename or remove one, raise format_version too."""
    published = json.loads((TESTS / "report/schema.json").read_text())
    assert {document(make())["kind"]: schema(make()) for make in MAKERS} == published


def test_the_docs_name_every_key_and_column():
    page = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    for make in MAKERS:
        names = " ".join(f"{key} {inside or ''}" for key, inside in schema(make()).items())
        assert set(names.split()) <= documented


def test_json_holds_the_raw_figures():
    report = document(summary(nodes=2))
    assert report["format_version"] == 1
    assert (report["job"]["id"], report["job"]["nodes"]) == ("4812", 2)
    assert [node["name"] for node in report["nodes"]] == ["n0", "n1"]
    assert report["cpu"]["efficiency"] == 0.25
    assert report["cores"][0] == {"node": "n0", "cpu": 0, "busy": 1.0}
    line = report["lines"][1]
    assert (line["hits"], line["cores_busy"], line["idle_core_seconds"]) == (None, 1.0, 40500.0)
    assert report["profile"]["idle_outside_python_seconds"] == 360.0
    assert report["recommendation"]["time"] is None
    assert [row["cores_mean"] for row in report["timeline"]] == [1.0, None, 1.0, 13.0]


def test_a_rank_adds_up_its_processes():
    run = summary()
    node = run.run.nodes[0]
    child = replace(node.processes[0], pid=200, parent_pid=100, start_seconds=60.0)
    node = replace(node, processes=(*node.processes, child))
    rank = document(replace(run, run=replace(run.run, nodes=(node,))))["ranks"][0]
    assert (rank["processes"], rank["cpu_seconds"], rank["cores_busy"]) == (2, 5400.0, 1.5)
    assert rank["hottest_line"] == 41


def test_json_is_strict_whatever_the_numbers():
    values = [np.float64("nan"), float("inf"), np.float32(0.5), np.int64(3), np.bool_(True)]
    assert to_json(values, indent=None) == "[null, null, 0.5, 3, true]\n"


@pytest.mark.parametrize("make", MAKERS)
def test_csv_and_json_give_each_table_alike(make):
    subject = make()
    for name in tables(subject):
        records = json.loads(render(subject, "json", table=name))
        expected = [
            {key: "" if value is None else str(value).strip() for key, value in record.items()}
            for record in records
        ]
        rows = csv_rows(subject, table=name)
        assert rows
        assert [{key: value.strip() for key, value in row.items()} for row in rows] == expected


def test_csv_gives_the_most_detailed_table_that_a_run_has():
    run = summary()
    assert [row["line"] for row in csv_rows(run, top=2)] == ["12", "41"]
    functions_only = replace(run, code=CodeSummary(functions=run.code.functions))
    assert csv_rows(functions_only, sort="cumulative")[0]["function"] == "main"
    assert csv_rows(replace(run, code=CodeSummary()))[0]["cpu_efficiency"] == "0.25"


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1+1", "@profile", "  =A1", "\t=A1", "\uff1dA1"])
def test_text_never_starts_a_spreadsheet_formula(cell):
    row = list(csv.reader("".join(table_as("csv", Records("ab", [(cell, -1.5)]))).splitlines()))[1]
    assert row == ["'" + cell.expandtabs(4), "-1.5"]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("format", ["text", "markdown", "csv", "json"])
def test_control_characters_never_reach_the_reader(make, format):
    subject = make(AWKWARD)
    for table in [None, *tables(subject)]:
        report = render(subject, format, table=table, everything=True)
        assert all(line == printable(line) for line in report.split("\n"))


def test_rich_markup_is_shown_as_it_is():
    assert "[red]x[/red] :smile:" in render(summary(AWKWARD), "text")


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*"`*_[]()<>!|\\#&~-+=.:$ 1a\n", "```", "&lt;"]), min_size=1))
@example(["[a](b) ![c](d) <img src=x> **e** a\\|b"])
@example(["1. a"])
@example(["---"])
@example(["-"])
def test_text_stays_text_in_markdown(pieces):
    text = "".join(pieces)
    shown = printable(text).strip()
    columns = [Column("a", str, kind="text"), Column("b", str, kind="code"), Column("c", len)]
    prose = Paragraph(text.replace("`", "").replace("\n", ""))
    section = Section(text, [Table(None, [text], columns), prose])
    request = Recommendation(directives=(text,))
    report = Document(text, None, (), "", [section], request=request)
    tokens = MARKDOWN.parse(render(report, "markdown"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text", "code_inline"}
    read = ["".join(child.content for child in children).strip() for children in inline]
    words = printable(prose.text.strip())
    title, row = printable(text.strip()), [shown, shown, str(len(text))]
    assert read == [title, "Next request", shown, "a", "b", "c", *row, *[words] * bool(words)]
    assert [token.content for token in tokens if token.type == "fence"] == [printable(text) + "\n"]


def test_markdown_leads_with_the_verdict_and_has_real_tables():
    page = MARKDOWN.render(render(summary(), "markdown"))
    assert page.index(f"<strong>{VERDICT}</strong>") < page.index("<h3>")
    assert f"<td><code>{SLOW_SOURCE}</code></td>" in page
    assert "<td>load</td>" in page
    assert "<pre><code>#SBATCH --cpus-per-task=4\n" in page


def test_speedscope_has_each_stack_by_wall_and_cpu_time():
    file = json.loads(as_speedscope(summary()))
    names = [frame["name"] for frame in file["shared"]["frames"]]
    wall, cpu = file["profiles"]
    assert [[names[i] for i in stack] for stack in wall["samples"]] == [["main"], ["main", "work"]]
    assert (wall["type"], wall["weights"], wall["endValue"]) == ("sampled", [2700, 890], 3590)
    assert cpu["weights"] == [2700, 5]


@pytest.mark.parametrize(
    ("subject", "format", "table", "message"),
    [
        (replace(summary(), code=CodeSummary()), "speedscope", None, "--profiler sample"),
        (subjects.array(), "speedscope", None, "one task"),
        (subjects.array(), "csv", "cores", "It has: findings, lines, outliers"),
        (summary(), "html", "lines", "does not apply"),
    ],
)
def test_what_cannot_be_rendered_says_what_can(subject, format, table, message):
    with pytest.raises(HpcprofError, match=message):
        as_speedscope(subject) if format == "speedscope" else render(subject, format, table=table)


def test_a_new_table_is_one_definition_and_is_in_every_format():
    class Command(NamedTuple):
        name: str
        cpu_seconds: float | None

    columns = [
        Column("Command", "name", kind="code"),
        Column("CPU", "cpu_seconds", format_duration),
    ]
    table = Table("commands", [Command("gzip", 90.0), Command("sort", None)], columns)
    report = holding(table)
    for format in ("text", "markdown", "html"):
        assert re.search(r"gzip.*90\.0 s", render(report, format))
    assert render(report, "csv", table="commands") == "name,cpu_seconds\ngzip,90.0\nsort,\n"
    assert document(report)["commands"][1] == {"name": "sort", "cpu_seconds": None}
    assert list(to_frame(table).name) == ["gzip", "sort"]
