"""`hpcprof attach` on a real Slurm."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hpcprof.collect.known_runs import known_runs
from hpcprof.collect.locate import find_runs
from hpcprof.units import MIB
from tests.support import DATA, HPCPROF, hpcprof, report_json, wait_until, write

# It uses much before the window, and a measured amount once the logger has begun.
MEASURED = """
import glob, os, time
bytearray(b"x") * (300 << 20)
while time.process_time() < 1: pass
open(f"ready{os.environ['SLURM_PROCID']}", "w").close()
while not glob.glob(f"hpcprof-results/*/nodes/{os.environ['SLURMD_NODENAME']}"): time.sleep(0.1)
began = time.process_time()
while time.process_time() < began + 0.5: pass
"""
HUNG = """
import signal, subprocess
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, lambda number, _: open("signalled", "a").write(f"{number} "))
child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
open("ready", "w").close()
child.wait()
"""


def attach(*args):
    return json.loads(hpcprof("attach", *args, "--format", "json").stdout)


def steps(slurm, job):
    return slurm.call("squeue", "-hs", "-j", job, "-o", "%j").split()


@pytest.fixture
def hung(slurm):
    write("hang.py", HUNG)
    write("job.sbatch", f"#!/bin/bash\n#SBATCH -c 2 --mem=1G -t 60\ntrue\n{sys.executable} hang.py")
    job = slurm.sbatch("-p", "wide", "job.sbatch")
    wait_until(Path("ready").exists)
    yield job
    slurm.call("scancel", "--signal=KILL", job)


def test_it_names_where_a_job_hangs_and_leaves_it_alone(slurm, hung):
    report = attach(hung, "--for", "2")
    lead, job = report["findings"][0], report["job"]
    assert (lead["id"], lead["source"]) == ("stalled", "child.wait()")
    assert "to empty the pipe" in lead["evidence"]
    assert {
        (c["name"], Path(c["file"]).name, c["line"]) for c in report["commands"] if c["file"]
    } >= {("yes", "job.sbatch", 4)}
    assert (job["state"], job["recorded"], report["cpu"]["allocated"]) == ("RUNNING", True, 2)
    assert report["recommendation"]["directives"] == []
    assert "only a window" in report["recommendation"]["explanation"]
    assert not Path("signalled").exists()
    wait_until(lambda: steps(slurm, hung) == ["batch"])
    # It stands for the running job, but is no run to audit or to size from.
    assert report_json(hung, "--results", "elsewhere")["job"]["folder"] == job["folder"]
    assert known_runs() == list(find_runs(Path("hpcprof-results"))) == []


def test_only_the_window_counts_on_every_node(slurm):
    write("work.py", MEASURED)
    earlier = f"{sys.executable} -c 'sum(range(20_000_000))'"
    body = f'{earlier}; srun sh -c "{earlier}; {sys.executable} work.py; true"; sleep 1'
    job = slurm.sbatch("-p", "wide", "-N2", "-n2", "--wrap", body)
    wait_until(lambda: Path("ready0").exists() and Path("ready1").exists())
    report = attach(job, "--for", "10m")
    assert [node["cpu_seconds"] for node in report["nodes"]] == pytest.approx([0.55] * 2, abs=0.1)
    pythons = [each for each in report["processes"] if "work.py" in each["command"].split()[1:2]]
    assert [each["cpu_seconds"] < 0.65 for each in pythons] == [True, True]
    assert max(each["peak_rss_bytes"] for each in pythons) < report["memory"]["peak_bytes"] + MIB
    assert report["memory"]["peak_bytes"] < 100 * MIB
    assert report["recommendation"]["directives"] == []
    slurm.wait()
    assert "JobState=COMPLETED" in (
        ended := slurm.call("scontrol", "--details", "show", "job", job)
    )
    assert "DerivedExitCode=0:0" in ended
    assert Path(f"slurm-{job}.out").read_text() == ""
    afterwards = report_json(job)
    assert not afterwards["job"]["recorded"]
    assert report["job"]["folder"] in afterwards["notes"][0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing_in_the_job(slurm, hung, number):
    before = set(os.listdir())
    with subprocess.Popen(
        [*HPCPROF, "attach", hung, "--for", "10m"],
        start_new_session=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as attached:
        wait_until(lambda: list(Path().glob("hpcprof-results/*/nodes/*/cpu.csv")))
        os.killpg(attached.pid, number)
        assert b"Traceback" not in attached.stderr.read()
    wait_until(lambda: steps(slurm, hung) == ["batch"])
    assert not Path("signalled").exists()
    if number == signal.SIGINT:
        assert (attached.returncode, set(os.listdir())) == (130, before)


def test_a_heterogeneous_job_is_watched_whole(slurm):
    parts = ("-p", "wide", "-w", "n2", ":", "-p", "wide", "-w", "n3", "-c", "2")
    job = slurm.sbatch(*parts, "--wrap", "srun --het-group=1 sh -c 'touch ready; sleep 60'")
    wait_until(Path("ready").exists)
    report = attach(f"{job}+1", "--for", "1")
    assert [(n["name"], n["allocated_cpus"], n["observed"]) for n in report["nodes"]] == [
        ("n2", 1, True),
        ("n3", 2, True),
    ]
    assert ("n3", "sleep") in {(each["node"], each["name"]) for each in report["processes"]}


def test_a_job_that_has_nearly_filled_its_request_gets_no_logger(slurm):
    write("full.py", "import time\nheld = b'x' * (140 << 20)\nopen('ready', 'w')\ntime.sleep(60)")
    job = slurm.sbatch("-p", "wide", "--mem=200M", "--wrap", f"{sys.executable} full.py")
    wait_until(Path("ready").exists)
    assert "could push it over" in hpcprof("attach", job, "--for", "1", status=2).stderr
    assert not os.path.exists("hpcprof-results")


def test_another_clusters_id_never_leads_into_this_ones_job(slurm, hung, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CLUSTERS", "north")
        assert "env -u SLURM_CLUSTERS" in hpcprof("attach", hung, status=2).stderr
        patch.setenv("SLURM_CLUSTERS", "local")
        assert attach(hung, "--for", "1")["job"]["id"] == hung


def test_a_recorded_window_still_opens():
    report = report_json(DATA / "window-format-1")
    assert (report["job"]["window_start_seconds"], report["cpu"]["seconds"]) == (87, 0)
    assert report["findings"][0]["source"] == "child.wait()"
    assert "only a window of 4.8 s" in report["recommendation"]["explanation"]


def test_a_job_that_records_itself_gets_no_second_logger(slurm):
    job = hpcprof("submit", "--", "sleep", "60").stdout.strip()
    wait_until(Path(f"hpcprof-results/{job}/nodes/n1/state.json").exists)
    assert "already being recorded" in hpcprof("attach", job).stderr
    assert os.listdir("hpcprof-results") == [job]


def test_what_cannot_be_attached_to_is_explained(slurm):
    def said(*args):
        return hpcprof("attach", *args, status=2).stderr

    held = slurm.sbatch("--hold", "--wrap", "true")
    array = slurm.sbatch("-p", "wide", "--array=1-2", "--wrap", "sleep 60")
    wait_until(lambda: len(slurm.call("squeue", "-ht", "R", "-o", "%i").split()) == 2)
    assert "is PENDING" in said(held)
    assert "not in the queue" in said(99999)
    assert "not a job id" in said("job.sbatch")
    assert f"{array}_1" in said(array)
    assert "not a length of time" in said(array, "--for", "soon")
    assert "Give --results" in said(f"{array}_1", "--results", "/proc/results")
    assert not os.path.exists("hpcprof-results")
