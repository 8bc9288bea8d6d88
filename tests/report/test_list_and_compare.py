"""`list`, and `compare` with no arguments, on runs in several folders."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from hpcprof.analysis.history import past_jobs
from hpcprof.collect.locate import ArrayFolders
from tests.support import hpcprof, report_json, write

SCRIPT = "#!/bin/bash\n# <b>\x1b[2J\nsleep {}\n"


def as_json(*args):
    return json.loads(hpcprof(*args, "--format", "json").stdout)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The oldest first: job.sh, other.sh, and job.sh again after an edit and a move."""
    folder = tmp_path_factory.mktemp("runs")
    environ = os.environ | {"XDG_STATE_HOME": str(folder)}
    for place, name, seconds in (("a", "job.sh", 0.9), ("a", "other.sh", 0), ("b", "job.sh", 0.6)):
        write(folder / place / name, SCRIPT.format(seconds)).chmod(0o700)
        hpcprof("run", "-q", "--", f"./{name}", cwd=folder / place, env=environ)
    return folder


@pytest.fixture
def runs(isolated, recorded, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(recorded))
    return recorded


def test_runs_are_listed_newest_first_with_their_reports_figures(runs):
    jobs = as_json("list")["jobs"]
    assert [job["name"] for job in jobs] == ["job.sh", "other.sh", "job.sh"]
    report = report_json(jobs[0]["id"])
    assert jobs[0]["cpu_efficiency"] == report["cpu"]["efficiency"]
    assert jobs[0]["cause"] == report["findings"][0]["id"] == "stalled"
    assert (jobs[0]["state"], jobs[0]["folder"]) == ("COMPLETED", report["job"]["folder"])


def test_runs_are_chosen_by_name_folder_or_count(runs):
    def names(*args):
        lines = hpcprof("list", *args, "--format", "csv").stdout.splitlines()
        return [row["name"] for row in csv.DictReader(lines)]

    assert names("job") == ["job.sh", "job.sh"]
    assert names("o*") == ["other.sh"]
    assert names("--results", runs / "b/hpcprof-results") == ["job.sh"]
    assert "2 older runs left out" in hpcprof("list", "--top", "1").stdout
    assert "Did you mean 'job.sh'?" in hpcprof("list", "jbo.sh").stdout


def test_a_damaged_run_hides_no_other(runs):
    shutil.copytree(runs / "a/hpcprof-results", "hpcprof-results")
    manifest = min(Path().glob("*/*/manifest.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"nodes": []}))
    assert sorted(job["state"] for job in as_json("list")["jobs"])[3:] == [
        "COMPLETED",
        "UNREADABLE",
    ]


def test_an_array_is_one_job_and_a_requeued_job_its_last_attempt():
    folders = {"5": "5", "5.attempt2": "5", "6_1": "6_1", "6_2": "6_2", "6_2.attempt2": "6_2"}
    for started_at, (name, job_id) in enumerate(folders.items(), 1):
        job = {"id": job_id, "batch": True, "started_at": started_at}
        if "_" in job_id:
            job |= {"array_job_id": "6", "array_task_id": int(job_id[2])}
        write(f"r/{name}/manifest.json", json.dumps({"hpcprof_version": "1", "job": job}))
    array, single = (each.record for each in past_jobs(Path("r")))
    assert isinstance(array, ArrayFolders)
    assert [path.name for path in array.paths] == ["6_1", "6_2.attempt2"]
    assert single.path.name == "5.attempt2"


def test_compare_takes_the_last_two_of_a_name_and_shows_the_edit(runs):
    comparison, jobs = as_json("compare"), as_json("list")["jobs"]
    assert [comparison[side]["label"] for side in ("before", "after")] == [
        jobs[2]["id"],
        jobs[0]["id"],
    ]
    (change,) = comparison["source_changes"]
    assert (change["before_file"], change["file"]) == (f"{runs}/a/job.sh", f"{runs}/b/job.sh")
    assert change["diff"].endswith("\n-sleep 0.9\n+sleep 0.6\n")
    printed = hpcprof("compare").stdout
    assert "\n-sleep 0.9\n+sleep 0.6\n" in printed
    assert "\x1b" not in printed


def test_a_comparison_is_as_private_as_the_scripts_that_it_quotes(runs):
    hpcprof("compare", "-o", "change.html")
    assert os.stat("change.html").st_mode & 0o077 == 0
    assert "# <b>" not in Path("change.html").read_text()


def test_too_few_runs_are_explained(runs, monkeypatch):
    only = hpcprof("compare", "--results", runs / "a/hpcprof-results", status=2).stderr
    assert "the only recorded run of other.sh" in only
    assert "give two runs" in hpcprof("compare", "4812", status=2).stderr
    monkeypatch.setenv("XDG_STATE_HOME", os.getcwd())
    assert "no recorded runs" in hpcprof("compare", status=2).stderr
    assert as_json("list")["jobs"] == []
