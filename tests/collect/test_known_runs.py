import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hpcprof.collect.known_runs import known_runs
from hpcprof.record import known_folders
from tests.support import hpcprof, write


def test_runs_are_found_from_any_folder_newest_first(tmp_path):
    for name in ("b", "a", "gone"):
        hpcprof("run", "--profiler", "none", "--results", tmp_path / name, "--", "true")
    shutil.rmtree("gone")
    write("a/other/manifest.json", '{"name": "another program"}')
    assert [run.parent.name for run in known_runs()] == ["a", "b"]


def test_many_tasks_share_one_entry(tmp_path):
    with ThreadPoolExecutor(16) as tasks:
        list(tasks.map(known_folders.remember, ["results"] * 200))
    assert known_folders.remembered() == [str(tmp_path / "results")]


def test_the_folders_longest_unused_are_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(known_folders, "MOST_LINKS", 4)
    for name in "abcd":
        known_folders.remember(name)
    for link in Path(os.environ["XDG_STATE_HOME"]).glob("*/*/*"):
        os.utime(link, (0, ord(os.readlink(link)[-1])), follow_symlinks=False)
    known_folders.remember("a")
    known_folders.remember("e")
    assert sorted(folder[-1] for folder in known_folders.remembered()) == ["a", "d", "e"]


@pytest.mark.parametrize("home", ["missing", "/proc", "file"])
def test_a_job_runs_without_a_usable_home(home, tmp_path, monkeypatch):
    write("file", "")
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / home))
    done = hpcprof("run", "--profiler", "none", "--", "echo", "out")
    assert done.stdout == "out\n"
    assert "warning" not in done.stderr
    assert not os.path.exists("missing")
    assert len(known_runs()) == 1
