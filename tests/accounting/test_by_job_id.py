"""`report JOBID` on a real Slurm, for jobs that ran with hpcprof and without."""

import json
import os
import re
import shlex
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import hpcprof as api
from hpcprof.units import GIB, MIB
from tests.conftest import local_slurm
from tests.support import Cluster, hpcprof, report_json, wait_until, write

WORK = "import time\nheld = bytearray(b'x') * (80 << 20)\nwhile time.process_time() < 2.6: pass"
SCATTERED = ",".join(str(n * n) for n in range(1, 31))  # longer than Slurm usually prints
AWKWARD_NAME = "=a|b\n9|<i>\x1b[2J"


@pytest.fixture(scope="module")
def jobs():
    with (
        local_slurm() as cluster,
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SLURM_CONF", str(cluster / "slurm.conf"))
        patch.setenv("XDG_STATE_HOME", f"{folder}/state")
        patch.chdir(folder)
        slurm, work = Cluster(), shlex.join([sys.executable, "-c", WORK])
        write(
            "job.sbatch", f"#!/bin/bash\n#SBATCH -p wide -c 4 --mem=8G -t 3:00:00\n{work}\nsleep 1"
        )
        write("short.sbatch", "#!/bin/bash\n#SBATCH -p wide\ntrue")
        wide = ("-p", "wide")
        made = SimpleNamespace(
            folder=Path(folder).resolve(),
            conf=cluster / "slurm.conf",
            plain=slurm.sbatch("job.sbatch"),
            running=slurm.sbatch(*wide, "--wrap", f"srun {work}; touch worked; srun sleep 900"),
            held=slurm.sbatch("--hold", f"--array={SCATTERED}", "--wrap", "true"),
            array=slurm.sbatch(*wide, "--array=1-3", "--wrap", "[ $SLURM_ARRAY_TASK_ID != 2 ]"),
            parts=slurm.sbatch(*wide, ":", *wide, "-n2", "--wrap", "true"),
            awkward=slurm.sbatch(*wide, "-J", AWKWARD_NAME, "--wrap", "kill -9 $$"),
            recorded=hpcprof("submit", "--results", "a/b", "--from", "short.sbatch").stdout.strip(),
        )
        left = {made.running, made.held}
        wait_until(lambda: set(slurm.call("squeue", "-ho", "%F").split()) == left, 90)
        wait_until(lambda: f"{made.running}.1" in slurm.call("sacct", "-j", made.running), 90)
        yield made


@pytest.fixture(autouse=True)
def elsewhere(isolated, jobs, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(jobs.conf))
    monkeypatch.setenv("XDG_STATE_HOME", str(jobs.folder / "state"))


def change_conf(monkeypatch, jobs, pattern, new):
    changed = write("slurm.conf", re.sub(f"(?m)^{pattern}.*", new, jobs.conf.read_text()))
    monkeypatch.setenv("SLURM_CONF", str(changed))


@pytest.fixture
def dead_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_a_job_with_no_record_has_the_audits_figures(jobs):
    report = report_json(jobs.plain)
    audited = json.loads(hpcprof("audit", "--by", "job", "--format", "json").stdout)
    row = next(row for row in audited["rows"] if row["job_id"] == jobs.plain)
    job, cpu, memory = report["job"], report["cpu"], report["memory"]
    assert (job["recorded"], job["state"], job["exit_code"]) == (False, "COMPLETED", 0)
    assert (job["nodes"], job["time_limit_seconds"], cpu["allocated"]) == (1, 3 * 3600, 4)
    assert cpu["seconds"] == 3
    assert cpu["efficiency"] == row["cpu_efficiency"] == 3 / 4 / job["elapsed_seconds"]
    assert 80 * MIB < memory["peak_bytes"] == row["peak_memory_bytes"] < 120 * MIB
    assert memory["requested_bytes"] == 8 * GIB
    assert [step["id"] for step in report["steps"]] == [f"{jobs.plain}.batch"]
    assert job["record_command"] == f"cd {jobs.folder} && hpcprof sbatch --parsable job.sbatch"
    assert report["recommendation"]["time"] == "00:05:00"
    assert (cpu["useful_efficiency"], report["lines"]) == (None, [])


@pytest.mark.parametrize("format", ["text", "markdown", "html", "csv"])
def test_a_name_stays_text_in_every_format(jobs, format):
    printed = hpcprof("report", jobs.awkward, "--format", format).stdout
    assert "signal 9" in printed
    assert "\x1b" not in printed
    assert "<i>\\x1b" not in printed or format in ("text", "csv")


def test_a_name_cannot_shift_the_figures(jobs):
    job = report_json(jobs.awkward)["job"]
    assert (job["name"], job["exit_code"], job["signal"]) == (AWKWARD_NAME, 137, 9)


def test_a_record_is_found_from_any_folder_by_id_or_output_file(jobs, monkeypatch):
    folder = str(jobs.folder / "a/b" / jobs.recorded)
    assert report_json(jobs.recorded)["job"]["folder"] == folder
    assert api.load(jobs.recorded).job["state"][0] == "COMPLETED"
    monkeypatch.setenv("XDG_STATE_HOME", os.getcwd())
    job = report_json(jobs.folder / f"slurm-{jobs.recorded}.out")["job"]
    assert (job["recorded"], job["folder"]) == (True, folder)
    assert report_json(jobs.folder / f"slurm-{jobs.plain}.out")["job"]["name"] == "job.sbatch"


@pytest.mark.parametrize("differs", [{"cluster": "another"}, {"started_at": 1e9}])
def test_another_jobs_record_with_the_same_id_is_passed_over(jobs, differs, monkeypatch):
    manifest = json.loads((jobs.folder / "a/b" / jobs.recorded / "manifest.json").read_text())
    manifest["job"] |= differs
    write(f"old/{jobs.plain}/manifest.json", json.dumps(manifest))
    monkeypatch.setenv("XDG_STATE_HOME", os.getcwd())
    hpcprof("run", "-q", "--results", "old", "--profiler", "none", "--", "true")
    assert report_json(jobs.plain)["job"]["name"] == "job.sbatch"


def test_a_running_job_is_read_so_far(jobs):
    report = report_json(jobs.running, "-M", "local")
    assert (report["job"]["state"], report["cpu"]["seconds"]) == ("RUNNING", 3)
    assert [step["state"] for step in report["steps"]] == ["RUNNING", "COMPLETED", "RUNNING"]
    assert report["steps"][0]["peak_memory_bytes"] > 0
    assert report["recommendation"]["directives"] == []
    assert f"hpcprof attach {jobs.running}" in report["notes"][-1]


def test_a_waiting_job_says_why(jobs):
    for job_id in (jobs.held, f"{jobs.held}_4"):
        report = report_json(job_id)
        assert (report["job"]["id"], report["job"]["state"]) == (job_id, "PENDING")
        assert "JobHeldUser" in report["verdict"]
        assert (report["cpu"]["efficiency"], report["job"]["elapsed_seconds"]) == (None, None)
    assert "an array of 30 tasks" in report_json(jobs.held)["verdict"]


def test_an_array_and_one_of_its_tasks(jobs):
    array = report_json(jobs.array)
    assert (array["kind"], array["job"]["recorded"]) == ("array", False)
    assert (array["array"]["expected_tasks"], array["array"]["failed_task_ids"]) == (3, [2])
    assert report_json(f"{jobs.array}_2")["job"]["exit_code"] == 1


def test_several_ids_have_a_row_each(jobs):
    report = report_json(f"{jobs.plain},{jobs.recorded}", jobs.parts, 999)
    assert [(job["id"], job["recorded"]) for job in report["jobs"]] == [
        (jobs.plain, False),
        (jobs.recorded, True),
        (f"{jobs.parts}+0", False),
        (f"{jobs.parts}+1", False),
    ]
    assert "no record of job 999" in report["notes"][0]


def test_a_job_with_no_record_can_be_compared_and_followed(jobs):
    printed = hpcprof("compare", jobs.plain, jobs.recorded).stdout
    assert "The first run was not recorded" in printed
    assert re.search(r"CPUs +4 +1", printed)
    assert "Not recorded" in hpcprof("report", jobs.plain, "--follow").stdout


@pytest.mark.parametrize("job_id", [999, 0, 2**32 + 1])
def test_an_unknown_id(job_id):
    assert "Slurm knows no such job here" in hpcprof("report", job_id, status=2).stderr


def test_an_unknown_cluster(jobs):
    assert "no cluster 'x'" in hpcprof("report", jobs.plain, "-M", "x", status=2).stderr


def test_with_no_accounting_only_the_queue_is_known(jobs, monkeypatch):
    change_conf(monkeypatch, jobs, "AccountingStorage", "")
    assert "keeps no accounting" in hpcprof("report", 999, status=2).stderr
    for job_id, state in ((jobs.plain, "COMPLETED"), (jobs.running, "RUNNING")):
        report = report_json(job_id)
        assert (report["job"]["state"], report["cpu"]["efficiency"]) == (state, None)
        assert "keeps no accounting" in report["notes"][0]


def test_an_unreachable_database(jobs, dead_port, monkeypatch):
    change_conf(monkeypatch, jobs, "AccountingStoragePort", f"AccountingStoragePort={dead_port}")
    assert "database cannot be reached" in hpcprof("report", 999, status=2).stderr


def test_an_unreachable_controller(jobs, dead_port, monkeypatch):
    change_conf(monkeypatch, jobs, "SlurmctldPort", f"SlurmctldPort={dead_port}")
    assert "controller cannot be reached" in hpcprof("report", 999, status=2).stderr
    assert report_json(jobs.plain)["job"]["state"] == "COMPLETED"


def test_a_machine_without_slurm(jobs, monkeypatch):
    monkeypatch.setenv("PATH", os.getcwd())
    assert "not on PATH" in hpcprof("report", 999, status=2).stderr
    assert report_json(jobs.recorded)["job"]["recorded"]


def test_slurm_tells_which_number_in_a_files_name_is_its_job(jobs):
    output = write(f"exp_777_{jobs.plain}.out", "")
    shutil.copystat(jobs.folder / f"slurm-{jobs.plain}.out", output)
    assert report_json(output)["job"]["id"] == jobs.plain
    assert report_json(write(f"{jobs.running}-20260101-777.log", ""))["job"]["id"] == jobs.running
