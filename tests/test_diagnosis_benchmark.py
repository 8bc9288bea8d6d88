"""The benchmark that grades findings, whose score is only as good as its grading."""

import re
import subprocess
import sys

import pytest

from benchmarks.diagnosis.cases import CAUSES, NODE, Case, Suite
from benchmarks.diagnosis.scoring import grade
from hpcprof.analysis.model import Finding
from hpcprof.errors import HpcprofError
from tests.support import ROOT, write

PATTERNS = {"place": re.compile("gzip"), "fix": re.compile("pigz"), "never": re.compile("pool")}


def warning(id="serial", source="gzip x", fix="Use pigz."):
    return Finding(id, "warning", "One core.", "For 9 s.", fix, source=source)


@pytest.mark.parametrize(
    ("ids", "warnings", "expected"),
    [
        (("serial",), [warning()], "right"),
        (("serial",), [warning(source=None)], "vague"),
        (("serial",), [warning(fix="Ask for less.")], "vague"),
        (("serial",), [warning("low-efficiency")], "vague"),
        (("serial",), [warning("low-efficiency", fix="Use a pool.")], "wrong"),
        (("serial",), [warning(fix="Use pigz or a pool.")], "wrong"),
        (("serial",), [warning("stalled"), warning()], "wrong"),
        (("serial",), [], "wrong"),
        (("serial", "none"), [], "right"),
        ((), [], "right"),
        ((), [warning()], "false alarm"),
    ],
)
def test_grades(ids, warnings, expected):
    assert grade(Case("case", "run true", ids, **PATTERNS), warnings)[0] == expected


@pytest.mark.parametrize("suite", [CAUSES, NODE], ids=lambda suite: suite.name)
def test_no_place_is_met_by_the_name_of_the_cases_file(suite):
    for case in suite.cases():
        assert not (case.place and case.place.search(case.run)), case.name


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("- {name: a, run: run true}", "no `ids`"),
        ("- {name: a, run: run true, ids: [], fix: '('}", "not a regular expression"),
        ("- {name: ../a, run: run true, ids: []}", "names a folder"),
        ("- {name: a, run: run true, ids: []}\n" * 2, "two cases named a"),
    ],
)
def test_a_faulty_manifest_is_refused(text, problem):
    with pytest.raises(HpcprofError, match=problem):
        Suite("mine", write("cases.yaml", text)).cases()


def test_stored_records_are_scored_again(tmp_path):
    manifest = """
        - {name: hang, run: run -c 1 sleep 100, stop_after: 4, ids: [stalled]}
        - {name: mislabelled, run: run -c 1 true, ids: [gil-bound]}
        - {name: absent, run: run true, needs: ["python:no_such.module"], ids: []}
    """
    write("mine/cases.yaml", manifest)

    def benchmark(*args):
        command = [sys.executable, "-m", "benchmarks.diagnosis", *args]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    recorded = benchmark(tmp_path / "mine", "--keep", tmp_path / "kept")
    rescored = benchmark("--score", tmp_path / "kept")
    assert recorded == "absent is skipped: it needs python:no_such.module.\n" + rescored
    assert "| mine | 2 | 1 | 0 | 1 | 0 |" in rescored
