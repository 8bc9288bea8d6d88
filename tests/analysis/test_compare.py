import json
import textwrap
from dataclasses import replace

import pytest

from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.analysis.comparison import compare
from hpcprof.analysis.summary import summarize
from hpcprof.units import GIB
from tests.analysis.builders import Phase, make_process, make_run
from tests.support import hpcprof, write

BEFORE = """
    rows = load()  # 5
    for row in rows:
        total += cost(row)  # 20
    log(total)
    feats = [featurize(m) for m in rows]  # 400
    plot(feats)  # 30
    """


def profiled(text, file="/home/train.py"):
    """A line's seconds are in its comment, which is then dropped."""
    rows = [row.partition("  # ") for row in textwrap.dedent(text).strip().split("\n")]
    lines = [
        Line(file, number, "main", source, None, float(seconds), None)
        for number, (source, _, seconds) in enumerate(rows, 1)
        if seconds
    ]
    sources = {file: "\n".join(source for source, _, _ in rows)}
    summary = summarize(make_run(Phase(600, 1), cpus=1, sources=sources))
    return replace(summary, code=CodeSummary(tuple(sorted(lines, key=lambda row: -row.seconds))))


def moves(after, **options):
    lines = compare(profiled(BEFORE), profiled(after, **options)).lines
    return {(line.before_line, line.after_line): line.status for line in lines}


def test_totals_and_the_warning_that_was_fixed():
    before = summarize(make_run(Phase(800, 1, memory=GIB), cpus=8))
    after = summarize(make_run(Phase(100, 8, memory=3 * GIB), cpus=8))
    change = compare(before, after)
    assert change.verdict.startswith("The second run is 8.00x as fast")
    assert change.verdict.endswith("88% fewer core-hours. Fixed: serial.")
    assert (change.cpu_efficiency.before, change.cpu_efficiency.after) == (0.125, 1)
    assert (change.peak_memory_bytes.ratio, change.peak_memory_bytes.better) == (3, False)
    assert change.cpu_seconds.better is None
    assert [finding.id for finding in compare(after, before).new_findings] == ["serial"]


def test_the_verdict_says_when_a_run_was_contended():
    contended = summarize(
        make_run(
            Phase(1200, 2, waiting=2), cpus=4, processes=[make_process(1, 2400, 1200, threads=4)]
        )
    )
    quiet = summarize(make_run(Phase(600, 4), cpus=4))
    assert "contention" in [finding.id for finding in contended.findings]
    assert "took CPU time from the first run" in compare(contended, quiet).verdict
    assert "took CPU time from the second run" in compare(quiet, contended).verdict
    assert "took CPU time" not in compare(quiet, quiet).verdict


def test_a_run_that_was_cut_short_is_not_called_faster_or_fixed():
    after = summarize(make_run(Phase(10, 8), cpus=8, job={"state": "FAILED"}))
    change = compare(summarize(make_run(Phase(800, 1), cpus=8)), after)
    assert change.elapsed_seconds.better is None
    assert change.resolved_findings == ()
    assert "FAILED" in change.verdict


@pytest.mark.parametrize("file", ["/home/train.py", "/scratch/train.py", "/home/train_v2.py"])
def test_lines_are_followed_when_inserted_code_moves_and_indents_them(file):
    after = "import os\nif os.name:\n" + textwrap.indent(textwrap.dedent(BEFORE).strip(), "    ")
    assert moves(after, file=file) == dict.fromkeys([(1, 3), (3, 5), (5, 7), (6, 8)], "moved")


def test_lines_that_were_reordered_rewritten_added_and_removed():
    after = """
        feats = pool.map(featurize, rows)  # 50
        rows = load()  # 5
        for row in rows:
            total += cost(row)  # 20
        log(total)
        checkpoint.write_to_disk()  # 9
        """
    assert moves(after) == {
        (5, 1): "edited",
        (1, 2): "moved",
        (3, 4): "moved",
        (None, 6): "added",
        (6, None): "removed",
    }
    largest = compare(profiled(BEFORE), profiled(after)).lines[0]
    assert (largest.after_line, largest.seconds.difference) == (1, -350)


def test_a_line_that_no_longer_runs_is_shown_where_it_is_now():
    after = profiled("\n    pass" + BEFORE.replace("  # 400", ""), file="/home/new.py")
    line = compare(profiled(BEFORE), after).lines[0]
    assert (line.file, line.after_line, line.seconds.after) == ("/home/new.py", 6, 0)


def test_two_real_runs_of_a_script_that_was_edited_in_between():
    body = "import time\ntime.sleep(0.5)\n"
    for results, text in (("before", body), ("after", f"'''Waits.'''\n\n{body}time.sleep(0.3)\n")):
        hpcprof("run", "-q", "--results", results, write("job.py", text))
    report = json.loads(hpcprof("compare", "before", "after", "--format", "json").stdout)
    lines = {(line["before_line"], line["after_line"]): line["status"] for line in report["lines"]}
    assert lines.items() >= {(2, 4): "moved", (None, 5): "added"}.items()
    assert "time.sleep(0.3)" in hpcprof("compare", "before", "after").stdout
    assert "absent does not exist" in hpcprof("compare", "before", "absent", status=2).stderr
