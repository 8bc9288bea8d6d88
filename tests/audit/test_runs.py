"""Run folders, alone and beside Slurm's record of the same jobs."""

import json
import os
import shutil
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from benchmarks.synthetic import STARTED_AT, write_job
from benchmarks.synthetic_jobs import TASK
from hpcprof.audit.policy import Policy
from hpcprof.audit.runs import _memory_difference
from hpcprof.record import layout
from hpcprof.report.subjects.audit import caveats
from hpcprof.report.user_notes import Notes
from tests.audit.helpers import audited, dump, job, only_job
from tests.report.rendering import render
from tests.workloads.sacct_dump import duration

RUNS = Path("runs")
IN_SLURM = {
    "User": "user",
    "Start": f"{datetime.fromtimestamp(STARTED_AT):%Y-%m-%dT%H:%M:%S}",
    "Elapsed": "00:10:00",
    "ReqMem": "16G",
}


def recorded(folder=RUNS, **changes):
    """Ten minutes on four CPUs, most of them on one."""
    return write_job(folder, replace(TASK, **changes))


def as_slurm_saw_it(cpu_seconds, job_id=TASK.id, **cells):
    return job(job_id, **IN_SLURM | {"TotalCPU": duration(round(cpu_seconds))} | cells)


@pytest.fixture
def measured():
    recorded()
    return only_job(RUNS)


def test_a_tree_of_run_folders_needs_no_slurm(measured):
    node = json.loads((RUNS / TASK.id / layout.NODES / "cn001" / layout.NODE_STATE).read_text())
    idle = 4 * 600 - node["latest"]["cpu_seconds"]
    assert measured.wasted_core_hours == pytest.approx(idle / 3600, rel=1e-4)
    assert (measured.user, measured.account, measured.flags) == ("user", "chemistry", ("measured",))
    assert "train.py:10" in measured.profiled.cause
    recorded(RUNS / "project" / "results", id="5")
    shutil.copytree(RUNS / TASK.id, RUNS / "backup")
    assert sorted(row.job_id for row in audited(RUNS).every_job()) == [TASK.id, "5"]


def test_a_note_from_run_folders_alone_says_so(measured):
    Notes(Policy()).write(audited(RUNS), Path("notes"))
    assert "only your jobs that hpcprof recorded." in Path("notes/user.txt").read_text()
    assert not audited(RUNS, dump(job(1))).scope


def test_a_job_in_both_has_the_cpus_that_slurm_charged(measured):
    saw = as_slurm_saw_it(measured.cpu_seconds, AllocCPUS="8")
    row = only_job(RUNS, dump(saw))
    assert row.cpus == 8
    assert "Slurm counts 8 CPUs where the job saw 4" in row.profiled.difference


def test_a_job_in_both_counts_once_with_its_cause(measured):
    result = audited(RUNS, dump(as_slurm_saw_it(measured.cpu_seconds), job(1)))
    [row] = result.profiled_jobs
    assert result.total.jobs == 2 and row.wasted_core_hours == measured.wasted_core_hours
    assert row.profiled.slurm_cpu_efficiency == pytest.approx(row.cpu_efficiency, abs=1e-3)
    assert (row.profiled.difference, row.profiled.cause) == (None, measured.profiled.cause)


@pytest.mark.parametrize(
    ("state", "share", "cells", "reason"),
    [
        ("COMPLETED", 0.1, {}, "nobody waited for"),
        ("TIMEOUT", 0.1, {}, "alive when it kills"),
        ("TIMEOUT", 0, {}, "Slurm has no figure: killed"),
        ("COMPLETED", 1, {"step": {"MaxRSS": "12G"}}, "shared pages"),
        ("COMPLETED", 1, {"step": {"MaxRSS": "1G"}}, "missed the peak"),
    ],
)
def test_the_measured_figure_leads_and_a_difference_is_explained(state, share, cells, reason):
    recorded(state=state)
    alone = only_job(RUNS)
    result = audited(RUNS, dump(as_slurm_saw_it(alone.cpu_seconds * share, State=state, **cells)))
    assert result.total.wasted_core_hours == alone.wasted_core_hours
    assert reason in " ".join(render(result, "text").split())


def test_a_small_jobs_memory_differs_by_the_agents():
    assert "hpcprof's own" in _memory_difference(10 << 20, 36 << 20)
    assert _memory_difference(1000 << 20, 1026 << 20) is None


def test_a_record_that_stops_early_leaves_slurms_figure(measured):
    row = only_job(RUNS, dump(as_slurm_saw_it(3 * 3600, Elapsed="01:00:00")))
    assert (row.cpu_efficiency, row.flags) == (0.75, ())
    assert "stops before" in row.profiled.difference


@pytest.mark.parametrize("other", [{"User": "bo"}, {"Cluster": "b"}, {"Start": "2019-01-01"}])
def test_another_job_with_the_same_id_is_not_joined(measured, other):
    assert audited(RUNS, dump(as_slurm_saw_it(60, **other))).total.jobs == 2


def test_a_run_joins_its_own_attempt_and_its_own_task():
    recorded(id="7_1")
    earlier = f"{datetime.fromtimestamp(STARTED_AT - 3600):%Y-%m-%dT%H:%M:%S}"
    first = as_slurm_saw_it(60, "7_1", State="REQUEUED", Start=earlier)
    result = audited(RUNS, dump(as_slurm_saw_it(60, "7_0"), first, as_slurm_saw_it(60, "7_1")))
    assert [(row.job_id, row.state) for row in result.profiled_jobs] == [("7_1", "COMPLETED")]
    assert result.total.jobs == 3


def test_a_folder_that_cannot_be_entered_is_named(measured, monkeypatch):
    closed, scandir = recorded(RUNS / "private", id="6").parent, os.scandir

    def as_another_user(path):  # the tests may run as root, whom no mode keeps out
        if Path(path) == closed:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)
    result = audited(RUNS)
    assert result.total.jobs == 1
    assert caveats(result) == [f"{closed} cannot be read: Permission denied."]


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text('{"job": '),
        lambda path: path.write_text("[" * 100_000),
        lambda path: os.truncate(path, 1 << 40),
        make_fifo,
    ],
    ids=["cut short", "nested", "oversized", "a pipe"],
)
def test_one_bad_run_folder_is_named_and_passed_over(measured, damage):
    bad = recorded(id="6")
    damage(bad / layout.MANIFEST)
    result = audited(RUNS)
    assert result.total.wasted_core_hours == measured.wasted_core_hours
    assert [entry.source for entry in result.skipped] == [str(bad)]


def with_gpus(folder, *busy):
    path = folder / layout.NODES / "cn001" / layout.NODE_STATE
    gpus = [
        {"index": n, "busy_mean": use, "memory_peak_bytes": 1 << 30} for n, use in enumerate(busy)
    ]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"gpus": gpus}))


def test_a_run_folders_gpu_use_replaces_slurms(measured):
    cells = {"AllocTRES": "cpu=4,gres/gpu=2", "step": {"TRESUsageInTot": "gres/gpuutil=200"}}
    in_slurm = dump(as_slurm_saw_it(measured.cpu_seconds, **cells))
    with_gpus(RUNS / TASK.id, 0.1, 0.5)
    for row in (only_job(RUNS), only_job(RUNS, in_slurm)):
        assert (row.gpus, row.gpu_efficiency, row.gpu_source) == (2, 0.3, "run folder")
    with_gpus(RUNS / TASK.id, 0.1, None)
    assert (only_job(RUNS).gpu_efficiency, only_job(RUNS, in_slurm).gpu_source) == (None, "slurm")


def test_a_running_job_is_rated_from_its_live_record(measured):
    (RUNS / TASK.id / layout.END).unlink()
    path = RUNS / TASK.id / layout.NODES / "cn001" / layout.NODE_STATE
    path.write_text(json.dumps(json.loads(path.read_text()) | {"written_at": time.time()}))
    for dumps in ([], [dump(as_slurm_saw_it(0, State="RUNNING"))]):
        [row] = audited(RUNS, *dumps).running_jobs
        assert row.cpu_efficiency == pytest.approx(measured.cpu_efficiency, rel=0.01)
        assert (row.state, row.memory_efficiency) == ("RUNNING", None)
