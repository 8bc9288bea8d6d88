"""Bare .lprof and .prof files, against the viewers of the releases that wrote them."""

import contextlib
import gzip
import marshal
import os
import pickle
import pstats
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_profiler import LineStats

from hpcprof.analysis.code import summarize_code
from hpcprof.collect.lprof import read_profile_files
from hpcprof.errors import HpcprofError
from tests.support import DATA, hpcprof, report_json

RELEASES = sorted(DATA.glob("lprof/*-py*"))
NEWEST = RELEASES[-1]
LPROF, PROF = ((NEWEST / name).read_bytes() for name in ("demo.py.lprof", "cprofile.prof"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(autouse=True)
def sources(isolated):
    for path in DATA.glob("lprof/*.py"):
        shutil.copy(path, ".")


def read(*paths):
    return summarize_code(read_profile_files([Path(path) for path in paths]))


def saved(name, content):
    Path(name).write_bytes(content)
    return name


def viewer_rows(folder):
    """Hits, microseconds, percent and source, by line."""
    text = (folder / "demo.viewer.txt").read_text()
    rows = re.findall(r"^ +(\d+) +(\d+) +([\d.]+) +[\d.]+ +([\d.]+) +(.*)$", text, re.MULTILINE)
    return {
        int(at): (int(hits), float(us), float(share), code) for at, hits, us, share, code in rows
    }


@each_release
def test_lprof_agrees_with_its_own_viewer(folder):
    expected = viewer_rows(folder)
    lines = read(folder / "demo.py.lprof").lines
    assert sorted(each.line for each in lines) == sorted(expected)
    for each in lines:
        hits, microseconds, percent, source = expected[each.line]
        assert (each.hits, each.source.strip()) == (hits, source)
        assert each.seconds * 1e6 == pytest.approx(microseconds, abs=0.051)
        assert each.share * 100 == pytest.approx(percent, abs=0.051)


@pytest.mark.parametrize("path", sorted(DATA.glob("lprof/*/auto.lprof")))
def test_kernprofs_automatic_profiles_have_their_source(path):
    lines = read(path).lines
    assert lines
    assert all(each.source for each in lines)


def test_files_of_every_release_merge():
    report = report_json(*(folder / "demo.py.lprof" for folder in RELEASES))
    views = [viewer_rows(folder) for folder in RELEASES]
    assert sorted(each["line"] for each in report["lines"]) == sorted(set().union(*views))
    for each in report["lines"]:
        rows = [view[each["line"]] for view in views if each["line"] in view]
        assert each["hits"] == sum(row[0] for row in rows)
        assert each["seconds"] * 1e6 == pytest.approx(sum(row[1] for row in rows), abs=1)
        assert each["cores_busy"] is None
    assert report["cpu"]["efficiency"] is None


def test_a_file_named_twice_counts_once():
    os.symlink(NEWEST / "demo.py.lprof", "link.lprof")
    assert max(each.hits for each in read("link.lprof", NEWEST / "demo.py.lprof").lines) == 1202


@each_release
def test_prof_agrees_with_pstats(folder):
    path = folder / "cprofile.prof"
    expected = {key: row[1:4] for key, row in pstats.Stats(str(path)).stats.items()}
    assert {
        (each.file, each.line or 0, each.function): (each.calls, each.self_seconds, each.seconds)
        for each in read(path).functions
    } == expected


def test_prof_files_merge_and_are_shown():
    text = hpcprof("report", saved("a.prof", PROF), saved("b.prof", PROF)).stdout
    assert "2,002" in next(row for row in text.splitlines() if "<genexpr>" in row)


def test_source_that_is_missing_or_has_changed_is_not_shown():
    source = Path("demo.py").read_text()
    Path("demo.py").unlink()
    saved("demo.py.lprof", LPROF)
    assert "was not found" in read_profile_files([Path("demo.py.lprof")]).notes[0]
    Path("demo.py").write_text("import os\n" + source)
    assert "has changed" in read_profile_files([Path("demo.py.lprof")]).notes[0]
    assert {each.source for each in read("demo.py.lprof").lines} == {None}
    Path("demo.py").write_text(source)
    assert all(each.source for each in read("demo.py.lprof").lines)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


BAD_FILES = {
    "no-bytes.lprof": (b"", "empty .0 bytes"),
    "no-bytes.prof": (b"", "empty .0 bytes"),
    "no-marks.lprof": ((NEWEST / "empty.lprof").read_bytes(), "only functions marked"),
    "never-called.lprof": (pickle.dumps(LineStats({("a.py", 1, "f"): []}, 1e-9)), "was called"),
    "half.lprof": (LPROF[: len(LPROF) // 2], "truncated"),
    "half.prof": (PROF[: len(PROF) // 2], "truncated"),
    "without-l.lprof": (PROF, "cProfile data.*without -l"),
    "protocol.lprof": (b"\x80\x09" + LPROF[2:], "newer format.*protocol 9"),
    "class.lprof": (LPROF.replace(b"LineStats", b"LineTable"), "newer format.*LineTable"),
    "layout.lprof": (
        pickle.dumps(LineStats({("a.py", 1, "f"): [(2, 1, 5, 7)]}, 1e-9)),
        "newer format.*laid out",
    ),
    "printed.lprof": ((NEWEST / "demo.viewer.txt").read_bytes(), "not its printed report"),
    "packed.lprof": (gzip.compress(LPROF), "unpack it"),
    "other.lprof": (pickle.dumps({"a": 1}), "not a line_profiler file"),
    "code.lprof": (pickle.dumps(MakesAFolder()), "mkdir. Nothing in it was run"),
    "inner-code.lprof": (pickle.dumps(LineStats(MakesAFolder(), 1)), "Nothing in it was run"),
    "other.prof": (marshal.dumps({"a": 1}), "not a cProfile file"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(name):
    content, cause = BAD_FILES[name]
    with pytest.raises(HpcprofError, match=f"^{name} .*{cause}"):
        read(saved(name, content))
    assert not Path("made").exists()


def test_the_command_gives_one_message_for_a_bad_file():
    done = hpcprof("report", saved("job.lprof", LPROF[:99]), status=2)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert "job.lprof is truncated" in done.stderr


def test_a_file_without_timings_among_others_is_only_noted():
    run = read_profile_files([NEWEST / "empty.lprof", NEWEST / "demo.py.lprof"])
    assert run.profile.traced
    assert "empty.lprof is empty of timings" in run.notes[0]


@pytest.mark.parametrize(("name", "content"), [("a.lprof", LPROF), ("a.prof", PROF)], ids="LP")
def test_a_file_cut_anywhere_is_called_truncated(name, content):
    for length in range(2, len(content), 3):
        with pytest.raises(HpcprofError, match="truncated"):
            read(saved(name, content[:length]))


@pytest.mark.parametrize(("name", "content"), [("a.lprof", LPROF), ("a.prof", PROF)], ids="LP")
def test_damage_gives_a_message_or_sound_figures(name, content):
    @given(st.dictionaries(st.integers(0, len(content) - 1), st.integers(0, 255), max_size=3))
    def check(damage):
        damaged = bytes(damage.get(at, byte) for at, byte in enumerate(content))
        with contextlib.suppress(HpcprofError):
            code = read(saved(name, damaged))
            assert all(each.seconds >= 0 for each in (*code.lines, *code.functions))

    check()
