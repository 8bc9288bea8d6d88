"""`report` takes a job's ending from Slurm, and works without it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.agent.helpers import RESULTS, first_state, submit
from tests.support import hpcprof, report_json, wait_until


def ended(slurm, job, tasks=1):
    slurm.wait()
    wait_until(lambda: slurm.call("sacct", "-XnPj", job, "-o", "End").count("T") == tasks)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_record_that_disagrees_gives_way_unless_it_is_another_jobs(slurm):
    job = submit(slurm, "sleep 60")
    first_state()
    slurm.call("scancel", job)
    ended(slurm, job)
    edit(RESULTS / job / "end.json", state="FAILED")
    report = report_json()
    assert report["job"]["state"] == "CANCELLED"
    assert "looked like FAILED" in " ".join(report["notes"])
    manifest = RESULTS / job / "manifest.json"
    ours = json.loads(manifest.read_text())["job"]
    for other in ({"cluster": "other"}, {"started_at": ours["started_at"] - 9999}):
        edit(manifest, job=ours | other)
        assert report_json()["job"]["state"] == "FAILED"


def test_a_job_that_lost_its_disk_is_completed_and_not_judged(slurm, monkeypatch):
    seen = "until [ -e */*/nodes/*/state.json ]; do sleep 0.1; done"
    job = submit(slurm, f"{seen}; mv hpcprof-results kept; sleep 4")
    ended(slurm, job)
    report = report_json("kept")
    assert (report["job"]["state"], report["job"]["exit_code"]) == ("COMPLETED", 0)
    assert report["job"]["elapsed_seconds"] > 3
    assert "the record covers only" in report["verdict"]
    assert "could no longer write" in " ".join(report["notes"])
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    assert report_json("kept")["job"]["state"] == "INTERRUPTED"


@pytest.mark.parametrize("commands", [["sacct"], ["squeue"]])
def test_either_command_ends_an_array_whose_agents_were_killed(slurm, monkeypatch, commands):
    seen = "until [ -e $HPCPROF_RUN/nodes/*/state.json ]; do sleep 0.1; done"
    job = submit(slurm, f"{seen}; kill -KILL -- -$PPID", "--array=1-2", "-p", "wide")
    ended(slurm, job, tasks=2)
    os.mkdir("bin")
    for command in commands:
        Path("bin", command).symlink_to(shutil.which(command))
    with monkeypatch.context() as changed:
        changed.setenv("PATH", os.path.abspath("bin"))
        tasks = json.loads(hpcprof("report", job, "--format=json").stdout)["tasks"]
    assert {task["state"] for task in tasks} <= {"FAILED", "CANCELLED"}
    assert len(tasks) == 2
