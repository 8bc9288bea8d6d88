"""Asking a real Slurm."""

import contextlib
import getpass
import json
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from hpcprof.audit.selection import Selection
from hpcprof.slurm import sacct
from tests.audit.helpers import audited, policy
from tests.report.rendering import render
from tests.support import HPCPROF, hpcprof, wait_until, write

ME = getpass.getuser()
SMALL = ("-p", "wide", "--mem=200M")


def accounted(slurm, *ids, rows):
    """Jobs and their steps reach the database one by one, a while after they end."""

    def settled():
        states = slurm.call("sacct", "-nP", "-o", "State", "-j", ",".join(ids)).split()
        return states == ["COMPLETED"] * rows

    slurm.wait()
    wait_until(settled)


def test_slices_give_each_job_once_and_whole(slurm, monkeypatch):
    since = datetime.now()
    write("spin.py", "import time\nwhile time.process_time() < 0.8: pass")
    steps = f"srun {sys.executable} spin.py; sleep 2; srun {sys.executable} spin.py"
    long = slurm.sbatch(*SMALL, "--wrap", steps)
    array = slurm.sbatch(*SMALL, "--array=1-2", "-J", "a|b\n9|c", "--wrap", "sleep 1")
    accounted(slurm, long, array, rows=8)
    monkeypatch.setattr(sacct, "SLICE", timedelta(seconds=1))
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    monkeypatch.setenv("SACCT_FORMAT", "JobName")

    def ours(*dumps, **choice):
        result = audited(*dumps, selection=Selection(since, **choice), ask_sacct=None)
        assert dumps or result.skipped == ()
        return [row for row in result.every_job() if int(row.job_id.split("_")[0]) >= int(long)]

    rows = {row.job_id: row for row in ours()}
    assert sorted(row.job_id for row in ours(partitions=("wide",))) == sorted(rows)
    assert sorted(rows) == sorted([long, f"{array}_1", f"{array}_2"])
    assert rows[long].cpu_seconds == 2 and rows[long].start >= since.isoformat()[:19]
    assert rows[f"{array}_1"].name == "a|b 9|c"
    assert ours(partitions=("real",)) == []

    # A period that ends inside the job still has the CPU time of its last step.
    inside = datetime.fromisoformat(rows[long].start) + timedelta(seconds=1)
    assert [row.cpu_seconds for row in ours(until=inside) if row.job_id == long] == [2]

    monkeypatch.delenv("SLURM_TIME_FORMAT")
    subprocess.run(sacct.DUMP_COMMAND, shell=True, check=True)
    dumped = {row.job_id: row._replace(name=None, rank=None) for row in ours(Path("jobs.txt"))}
    assert dumped == {key: row._replace(name=None, rank=None) for key, row in rows.items()}


def test_a_run_folder_fetches_slurms_figure(slurm):
    write("spin.py", "import time\nwhile time.process_time() < 1.5: pass")
    job_id = hpcprof("submit", *SMALL, "-c", 4, "spin.py").stdout.strip()
    accounted(slurm, job_id, rows=2)
    [row] = json.loads(hpcprof("audit", ".", "--by=job", "--format=json").stdout)["rows"]
    assert (row["job_id"], row["cpus"], row["flags"]) == (job_id, 4, ["measured"])
    assert row["cpu_seconds"] == pytest.approx(1.5, abs=0.2)
    assert 0 < row["slurm_cpu_efficiency"] < 1 and "spin.py:2" in row["profile_cause"]


def test_a_terminal_shows_progress(slurm):
    ours, theirs = os.openpty()
    command = [*HPCPROF, "audit", "--since=3d", "-o", "audit.txt"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that it has ended
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert b"Asking sacct" in shown and Path("audit.txt").read_text().startswith("Audit")


def test_saccts_refusal_is_passed_on(slurm):
    assert "no-such-user" in hpcprof("audit", "--user=no-such-user", status=2).stderr


def test_without_sacct_the_message_offers_a_dump(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert sacct.DUMP_COMMAND in hpcprof("audit", status=2).stderr


@pytest.mark.parametrize("days", [0, 0.5, 7, 30.2, 4000])
def test_slices_cover_the_period_and_are_few(days):
    since = datetime(2020, 1, 1)
    until = since + timedelta(days=days)
    slices = sacct.time_slices(since, until)
    assert (slices[0][0], slices[-1][1]) == (since, until) and days / 11 < len(slices) <= 400
    assert all(first[1] == second[0] for first, second in pairwise(slices))


def test_running_jobs_are_rated_in_two_calls_and_the_unused_ones_listed(slurm, monkeypatch):
    since = datetime.now()
    write("spin.py", "import time\nwhile time.process_time() < 2: pass")
    work = f"srun {sys.executable} spin.py; {sys.executable} spin.py; touch done; sleep 300"
    busy = slurm.sbatch(*SMALL, "--wrap", work)
    array = slurm.sbatch(*SMALL, "-c", 2, "--array=1-2", "--wrap", "srun sleep 300")
    wait_until(Path("done").exists, 90)
    for name in ("sacct", "sstat"):
        spy = (
            f'#!/bin/sh\necho {name} >> {Path("calls").absolute()}\nexec {shutil.which(name)} "$@"'
        )
        write(f"bin/{name}", spy).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    eager = policy("thresholds: {min_elapsed: 1s, cpu_efficiency: 1%}")

    def rated(**choice):
        Path("calls").write_text("")
        result = audited(selection=Selection(**choice), policy=eager, ask_sacct=None)
        rows = {row.job_id: row for row in result.every_job() if row.state == "RUNNING"}
        return (result, rows) if sum("live" in row.flags for row in rows.values()) == 3 else None

    result, rows = wait_until(lambda: rated(since=since, clusters=("local",), users=("r*", ME)))
    assert Path("calls").read_text().split() == ["sacct"] * 3 + ["sstat"]
    # The step that has ended is exact. The other's samples are cut to the second.
    assert 2.5 < rows[busy].cpu_seconds < 4.8
    assert {(row.job_id, row.cpu_efficiency, row.patterns) for row in result.running_jobs} == {
        (f"{array}_{task}", 0, ("zero-cpu",)) for task in (1, 2)
    }
    assert "Running now" in render(result, "text")
    assert wait_until(lambda: rated(jobs=(busy, array)))[1].keys() == rows.keys()

    write("bin/sstat", "#!/bin/sh\necho 'sstat: error: no answer' >&2")
    assert [
        row.unknown
        for row in audited(selection=Selection(jobs=(busy,)), ask_sacct=None).every_job()
    ] == ["running"]

    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    Path("calls").write_text("")
    result = audited(selection=Selection(jobs=(array,)), ask_sacct=None)
    assert "2 running jobs of other users" in result.notes[0] and result.total.rated_jobs == 0
    assert Path("calls").read_text() == "sacct\n"
