"""The lines with which a batch job's standard error ends, on a real Slurm."""

import contextlib
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support import hpcprof, report_json, wait_until, write

WORK = f"{sys.executable} work.py"
HOLDER = f"{sys.executable} -c 'import time; held = b\"x\" * (150 << 20); time.sleep(60)'"
TOTALS = r"hpcprof: CPU efficiency (\d+)%: \d\.\d of 4 cores busy for \S+ s\. Peak memory \d+ MiB"


def start(name, body, *options, **variables):
    write("work.py", "import time\nwhile time.process_time() < 1.5: sum(range(9999))\n")
    write(name, f"#!/bin/bash\n#SBATCH -p wide -c 4 -t 60 --mem=8G -o %x.out -e %x.err\n{body}\n")
    done = hpcprof("sbatch", "--parsable", *options, name, env=os.environ | variables)
    return done.stdout.strip()


def errors(name):
    return Path(f"{name}.err").read_text().splitlines()


def slurms_state(slurm, job_id):
    return slurm.call("squeue", "-h", "--states=all", "-j", job_id, "-o", "%T")


def test_it_says_what_the_report_says_and_leaves_the_job_as_it_was(slurm):
    job_id = start("job", f"{WORK}; echo result; printf 'no line end' >&2")
    slurm.wait()
    report = report_json(job_id)
    own, totals, verdict, fix, request, where = errors("job")
    assert own == "no line end"
    assert int(re.match(TOTALS, totals)[1]) == round(100 * report["cpu"]["efficiency"])
    assert totals.endswith(" of 8.0 GiB.")
    assert verdict == f"hpcprof: {report['verdict']}"
    assert "work.py:2" in verdict
    assert fix == f"hpcprof: Fix: {report['findings'][0]['fix']}"
    assert request == "hpcprof: Next request: --cpus-per-task=1 --mem=200M --time=00:05:00"
    assert where.startswith("hpcprof: for this job's report")
    assert Path("job.out").read_text() == "result\n"
    assert slurms_state(slurm, job_id) == "COMPLETED"


def test_one_task_of_an_array_advises_no_request(slurm):
    job_id = start("task", f"{WORK}; exit 3", "--array=0")
    slurm.wait()
    assert f"run `hpcprof report {job_id}`" in errors("task")[-2]
    assert "--cpus-per-task" not in "".join(errors("task"))
    assert "ExitCode=3:0" in slurm.call("scontrol", "show", "job", job_id)


def test_a_job_near_a_limit_or_being_killed_gets_only_the_totals(slurm):
    now = int(time.time())
    # As Slurm sets them from 23.02 on.
    late = {"SLURM_JOB_START_TIME": str(now - 50), "SLURM_JOB_END_TIME": str(now + 10)}
    os.mkfifo("hangs")
    jobs = {
        "memory": start("memory", WORK, "--mem=100M"),
        "leftover": start("leftover", f"{HOLDER} & echo $! > holder; {WORK}", "--mem=250M"),
        "time": start("time", WORK, **late),
        "stuck": start("stuck", WORK, f"--export=ALL,HPCPROF_CONFIG={os.path.abspath('hangs')}"),
        "cancelled": start("cancelled", f"{WORK}; touch ready; sleep 100"),
    }
    wait_until(Path("ready").exists)
    slurm.call("scancel", jobs["cancelled"])
    slurm.wait()
    with contextlib.suppress(ProcessLookupError):  # this Slurm may lose sight of an orphan
        os.kill(int(Path("holder").read_text()), signal.SIGKILL)
    for name, job_id in jobs.items():
        totals, _ = (line for line in errors(name) if line.startswith("hpcprof: "))
        efficiency = report_json(job_id)["cpu"]["efficiency"]
        assert int(re.match(TOTALS, totals)[1]) == pytest.approx(100 * efficiency, abs=1)
        assert slurms_state(slurm, job_id) == ("CANCELLED" if name == "cancelled" else "COMPLETED")


def test_totals_of_one_node_are_not_given_as_the_jobs(slurm):
    start("nodes", "true", "-N", "2", "--mem=100M")
    slurm.wait()
    assert errors("nodes")[0].startswith("hpcprof: On the first node alone, CPU efficiency")


def test_it_can_be_turned_off(slurm):
    start("variable", "true", "--export=NONE", HPCPROF_SUMMARY="0")
    hpcprof("submit", "--no-summary", "-p", "wide", "-e", "flag.err", "true")
    write(".config/hpcprof/config.yaml", "summary: no")
    start("config", "true")
    slurm.wait()
    assert len(list(Path("hpcprof-results").glob("*/end.json"))) == 3
    assert errors("variable") == errors("flag") == errors("config") == []
