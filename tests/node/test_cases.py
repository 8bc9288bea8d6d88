"""Jobs on a current Slurm with cgroups, hidepid, Yama and two threads a core: `make test-node`."""

import re
import time

import pytest

from hpcprof.slurm.values import parse_memory
from hpcprof.units import MIB

pytestmark = pytest.mark.timeout(1200)
START = "#!/bin/bash\n#SBATCH -t 10 "


def finding(report, name):
    return next(each for each in report["findings"] if each["id"] == name)


def assert_ended(job, state):
    report = job.finish()
    assert (job.record.job.state, report["job"]["state"]) == (state, state)
    assert job.accounted("State") == state
    return report


def assert_guilty_line(report, text):
    first = report["findings"][0]
    assert first["id"] == "out-of-memory"
    assert text in (first["source"] or ""), first
    return first


def advised_memory(report):
    (directive,) = (each for each in report["recommendation"]["directives"] if "--mem" in each)
    return directive.removeprefix("#SBATCH ")


def test_timeout(node):
    report = assert_ended(node.submit("timeout.sbatch"), "TIMEOUT")
    assert finding(report, "timeout")


def test_cancel(node):
    job = node.submit("cancel.sbatch")
    job.wait_until_recorded()
    job.run(f"scancel {job.id}")
    assert_ended(job, "CANCELLED")


def test_preemption(node):
    job = node.submit("cancel.sbatch")
    job.wait_until_recorded()
    job.run("sbatch -p urgent -c 16 --wrap true")
    assert "preempted" in str(assert_ended(job, "PREEMPTED")).lower()


def test_suspension(node):
    job = node.submit("suspend.sbatch")
    job.wait_until_recorded()
    began = time.time()
    node.as_root(f"scontrol suspend {job.id}; sleep 30; scontrol resume {job.id}")
    job.run("touch done.now")
    report = assert_ended(job, "COMPLETED")
    assert report["job"]["elapsed_seconds"] < time.time() - report["job"]["started_at"] - 25
    assert report["job"]["elapsed_seconds"] > began - report["job"]["started_at"]
    assert report["job"]["elapsed_seconds"] < int(job.accounted("ElapsedRaw")) + 3


def test_signals_and_groups(node):
    child = "bash -c 'trap \"echo child\" USR1 TERM; while :; do sleep 0.5; done' &"
    traps = "trap 'echo script' USR1; trap 'echo term; sleep 3; kill -9 -- -$$' TERM"
    job = node.submit("job.sbatch", body=f"{START}\n{child}\n{traps}\nwhile :; do wait; done")
    job.wait_until_recorded()
    job.run(f"scancel -b -s USR1 {job.id}; sleep 3; scancel -f -s USR1 {job.id}; sleep 3")
    job.run(f"scancel {job.id}")
    assert_ended(job, "CANCELLED")
    heard = sorted(re.findall("(?m)^(child|script|term)$", job.output))
    assert heard == ["child", "script", "script", "term"]


def test_out_of_memory_then_echo(node):
    report = assert_ended(node.submit("oom-then-echo.sbatch"), "OUT_OF_MEMORY")
    found = assert_guilty_line(report, "kept.append")
    assert "hpcprof itself held" in found["evidence"]
    assert "More memory will not help" in found["fix"]
    assert report["recommendation"]["mem"] is None


def test_out_of_memory_that_kills_the_agent(node):
    node.need_release(24, 11)
    job = node.submit("oom-killstep.sbatch")
    report = job.finish()
    assert report["job"]["state"] == job.accounted("State") == "OUT_OF_MEMORY"
    assert_guilty_line(report, "kept.append")


def test_out_of_memory_at_once(node):
    report = assert_ended(node.submit("oom-fast.sbatch"), "OUT_OF_MEMORY")
    assert "Request --mem=400M" in assert_guilty_line(report, "2 << 30")["fix"]


def test_out_of_memory_in_a_step_that_is_gone_by_the_end(node):
    body = f"{START}--mem 200M\nsrun python oom.py fast; sleep 8"
    job = node.submit("job.sbatch", body=body)
    assert_guilty_line(job.finish(), "2 << 30")
    assert job.record.nodes[0].oom_kills == 1


def test_out_of_memory_in_a_worker(node):
    job = node.submit("oom-pool.sbatch", options="-t 1")
    report = job.finish()
    assert job.record.job.state == job.accounted("State")
    message = assert_guilty_line(report, "kept.append")["message"]
    assert re.search(r"a worker, python \(pid \d+\), was killed\. It then hung", message)


def test_a_job_near_its_limit_is_told_of_the_agents_share(node):
    report = node.submit("near.sbatch", "184").finish()
    if report["job"]["state"] != "COMPLETED":
        assert "hpcprof itself held" in finding(report, "out-of-memory")["evidence"]
    assert_ended(node.submit("near.sbatch", "184", options=advised_memory(report)), "COMPLETED")


def test_shared_memory_counts_and_the_advice_holds(node):
    report = node.submit("shm.sbatch").finish()
    assert report["memory"]["peak_bytes"] == pytest.approx(410 * MIB, rel=0.05)
    assert_ended(node.submit("shm.sbatch", options=advised_memory(report)), "COMPLETED")


@pytest.mark.parametrize(
    ("shape", "asked", "peak_mib"),
    [
        ("steady", "--mem-per-cpu=200M", 310),
        ("spike", "--mem=2G", 410),
        ("pool", "--gpus=2 --mem-per-gpu=1G", 530),
        ("file", "--mem=2G", 30),
    ],
)
def test_the_advised_memory_holds_the_job_in_the_scripts_own_form(node, shape, asked, peak_mib):
    body = f"{START}-c 4 {asked}\npython holds.py {shape}"
    report = assert_ended(node.submit("job.sbatch", body=body), "COMPLETED")
    assert report["memory"]["peak_bytes"] / MIB == pytest.approx(peak_mib, rel=0.1, abs=20)
    advised = advised_memory(report)
    assert advised.split("=")[0] == asked.split()[-1].split("=")[0]
    advice = report["recommendation"]
    assert parse_memory(advice["mem"]) <= (1.2 * peak_mib + 200) * MIB
    options = " ".join(advice["directives"]).replace("#SBATCH ", "")
    assert_ended(node.submit("job.sbatch", options=options), "COMPLETED")


def test_workers_that_each_hold_a_copy(node):
    body = f"{START}-c 4 --mem 300M\npython holds.py copies"
    report = node.submit("job.sbatch", body=body).finish()
    assert "Run 2 in place of 4 workers" in assert_guilty_line(report, "copy =")["fix"]
    assert_ended(node.submit("job.sbatch", options=advised_memory(report)), "COMPLETED")


def test_the_cache_does_not_count_and_slurms_charge_does(node):
    body = f"{START}-c 2 --hint=nomultithread --mem=0\nhead -c 300M /dev/zero >/tmp/big; sleep 9"
    job = node.submit("job.sbatch", body=body)
    report = job.finish()
    assert report["memory"]["peak_bytes"] < 30 * MIB
    assert job.record.nodes[0].allocated_cpus == int(job.accounted("AllocCPUS")) == 4
    assert job.record.request.memory_bytes == 3400 * MIB


def test_every_process_of_the_cgroup_counts(node):
    python = "env -i /usr/bin/python3 shapes.py serial"
    orphan = f"srun -n1 bash -c '(setsid {python} 4 &); sleep 25'"
    job = node.submit("job.sbatch", body=f"{START}-N2 -p two\nsrun {python} 10\n{orphan}")
    report = job.finish()
    pythons = [each["node"] for each in report["processes"] if each["name"] == "python3"]
    assert sorted(pythons) == ["n1", "n1", "n2"]
    assert "unused-nodes" not in [each["id"] for each in report["findings"]]


def test_an_adopted_session_counts(node):
    job = node.submit("suspend.sbatch")
    job.wait_until_recorded()
    groups = f"find /sys/fs/cgroup -type d -path '*/job_{job.id}/step_extern*' -links 2"
    # As pam_slurm_adopt does for an ssh session.
    adopt = f"for group in $({groups} -not -name slurm); do echo $$ >$group/cgroup.procs; done"
    node.as_root(f"{adopt}; runuser -u alice -- env -i python3 {job.home}/shapes.py serial 9")
    job.run("touch done.now")
    report = job.finish()
    assert max(p["cpu_seconds"] for p in report["processes"] if p["name"] == "python3") > 7


def test_a_farm_of_brief_steps(node):
    # The emulator makes a step's start some 30 times as costly, so the steps are as much longer.
    farm = "for i in $(seq 12); do srun python3 -S shapes.py serial 2; done; times"
    job = node.submit("job.sbatch", options="--profiler none", body=f"{START}-n1\n{farm}")
    report = job.finish()
    steps = job.run(f"sleep 3; sacct -nPj {job.id} -o JobID,TotalCPU")
    tasks = sum(map(float, re.findall(r"\.\d+\|00:([\d.]+)", steps)))
    script = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", job.output))
    # The aim is 3%. The last moments of each step's daemon cannot be told from the step's.
    assert report["cpu"]["seconds"] == pytest.approx(tasks + script, rel=0.04)


def test_steps_side_by_side_are_placed_as_without_loggers(node):
    node.need_release(23, 11)
    wait = "until [ -e */*/nodes/n2/state.json ]; do sleep 1; done"
    step = "timeout 90 srun --exact -N1 -n1 --mem=50M sh -c 'echo on $SLURMD_NODENAME; sleep 20'"
    farm = f"for i in 1 2; do {step} & sleep 5; done; wait"
    job = node.submit("job.sbatch", body=f"{START}-N2 -p two --ntasks-per-node=1\n{wait}\n{farm}")
    job.finish()
    assert re.findall(r"(?m)^on (\w+)", job.output) == ["n1", "n2"]


def test_gpus_on_every_node(node):
    wait = "until [ -e */*/nodes/n2/state.json ]; do sleep 1; done"
    body = f"{START}-N2 -p two --gpus=5\n{wait}; timeout 100 srun printenv SLURM_STEP_GPUS"
    job = node.submit("job.sbatch", options="--export=ALL,LD_LIBRARY_PATH=/share/kit", body=body)
    report = assert_ended(job, "COMPLETED")
    assert len(report["gpus"]) == 5
    assert {gpu["node"] for gpu in report["gpus"]} == {"n1", "n2"}


def test_lines_of_an_srun_task_and_the_report_on_the_node(node):
    job = node.submit("job.sbatch", body=f"{START}-c 2\nsrun python shapes.py serial 15")
    report = job.finish()
    assert "burn" in [line["function"] for line in report["lines"]]
    assert "from inside" not in " ".join(report["notes"])
    assert "shapes.py" in job.run(f"hpcprof report {job.id}")


def test_py_spy(node):
    job = node.submit("spy.sbatch", options="--profiler py-spy")
    job.finish()
    assert "ptrace" not in job.run("cat said")
    assert b"burn" in (job.folder / "nodes/n1/flamegraph.svg").read_bytes()


def test_one_task_of_sixteen(node):
    report = node.submit("one-task-of-16.sbatch").finish()
    advice = report["recommendation"]
    busy = report["cpu"]["cores_busy_mean"]
    assert "#SBATCH --ntasks=1" not in advice["directives"] or advice["cpus_per_task"] >= busy


def test_pinned(node):
    fix = finding(node.submit("pinned.sbatch").finish(), "pinned")["fix"]
    assert "--cpus-per-task=16" in fix


def test_serial_on_one_core(node):
    report = node.submit("c2-serial.sbatch").finish()
    assert not report["recommendation"]["core_hours_saved"]
    assert "fewer core-hours" not in str(report["findings"])


def test_four_workers_on_sixteen(node):
    report = node.submit("c16-four.sbatch").finish()
    # The count comes from demand, which the emulator's waits for a real CPU can raise by one.
    assert re.search("runs [45] workers", finding(report, "too-few-workers")["message"])
