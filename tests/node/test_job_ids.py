"""Jobs from plain sbatch on a current Slurm with cgroups, hidepid and Yama: `make test-node`."""

import json
import shlex

import pytest

from tests.node.machine import Job

pytestmark = pytest.mark.timeout(1200)


def plain_sbatch(node, name, options, program):
    job = Job(node, name)
    node.run(f"mkdir -p {job.home}")
    job.run(f"echo {shlex.quote(program)} >work.py")
    job.id = job.run(f"sbatch --parsable -t 20 {options} --wrap 'python3 work.py; true'")
    job.run("until [ -e ready ]; do sleep 1; done")
    return job


def test_a_window_counts_from_its_own_start(node):
    spin = "import time\nwhile time.process_time() < 20: pass\nopen('ready', 'w')\nwhile True: pass"
    job = plain_sbatch(node, "window", "-c 8 --mem 1G --gpus 1", spin)
    window = json.loads(
        job.run(
            f"hpcprof attach {job.id} --for 30 -o out.json 2>said && cat out.json || ! cat said"
        )
    )
    assert 0.5 < window["cpu"]["cores_busy_mean"] < 1.1
    assert (window["cpu"]["allocated"], window["memory"]["requested_bytes"]) == (8, 1 << 30)
    assert window["commands"][0]["name"] == "python3"
    assert "does not let hpcprof read it" in " ".join(window["notes"])
    job.run(f"rm -r hpcprof-results; scancel {job.id}")
    job.accounted("State")
    ended = json.loads(job.run(f"hpcprof report {job.id} --format json"))
    assert (ended["job"]["state"], ended["job"]["recorded"]) == ("CANCELLED", False)
    assert 0.5 < ended["cpu"]["cores_busy_mean"] < 1.5


def test_a_job_near_its_memory_limit_is_left_alone(node):
    hold = "import time\nheld = b'x' * (150 << 20)\nopen('ready', 'w')\ntime.sleep(900)"
    job = plain_sbatch(node, "full", "--mem 200M", hold)
    assert "could push it over" in job.run(f"! hpcprof attach {job.id} 2>&1")
    assert (
        job.run(f"squeue -hj {job.id} -o %T; ls -d hpcprof-results 2>/dev/null; true") == "RUNNING"
    )
