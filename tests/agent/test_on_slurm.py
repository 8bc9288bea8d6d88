"""The whole job on a real Slurm: steps, nodes, arrays, requeues and kills."""

import re
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from hpcprof.collect.locate import locate
from hpcprof.collect.run import read_run
from tests.agent.helpers import (
    RESULTS,
    SUPERVISE,
    TRUTH,
    confessed,
    cpu_seconds,
    first_state,
    is_alive,
    only_run,
    record,
    submit,
)
from tests.support import HPCPROF, hpcprof, need_modules, report_json, wait_until, write

BURN = shlex.join([*TRUTH, "serial"])
TWO_NODES = ("-p", "wide", "-N", "2", "-n", "2")


def test_srun_tasks_count_although_they_are_not_descendants(slurm):
    body = f"srun {BURN} 1.3; srun -n1 {BURN} 0.6; times >times"
    submit(slurm, body, "-n", "2", "--mem", "300")
    slurm.wait()
    run = only_run()
    srun_itself = sum(float(word[2:-1]) for word in Path("times").read_text().split())
    assert cpu_seconds(run) == pytest.approx(confessed() + srun_itself, abs=0.2)
    ranks = sorted((p.step, p.rank) for p in run.nodes[0].processes if p.rank is not None)
    assert ranks == [("0", 0), ("0", 1), ("1", 0)]
    assert not run.notes
    assert (run.request.cpus, run.request.memory_bytes, run.job.batch) == (2, 300 << 20, True)
    assert Path("out").read_text().splitlines()[-1].startswith("hpcprof: for this job's report")
    assert Path("out").read_text().startswith("hpcprof: CPU efficiency")


def test_a_task_with_a_cleared_environment_counts_on_its_own_node_only(slurm):
    watched = "until [ -e */*/nodes/n3/state.json ]; do sleep 0.05; done"
    submit(slurm, f"{watched}; srun -N1 -n1 -w n3 env -i TRUTH_FILE=truth {BURN} 1", *TWO_NODES)
    slurm.wait()
    first, second = (node.samples.cpu_seconds[-1] for node in only_run().nodes)
    assert second == pytest.approx(confessed(), abs=0.05)
    assert first < 0.5
    assert not only_run().notes


def test_a_farm_of_brief_steps_is_counted(slurm):
    spin = "import time\nwhile time.process_time() < 0.1: pass\nprint(time.process_time())"
    step = f"srun {sys.executable} -I -S {write('spin.py', spin)}"
    submit(slurm, f"for i in $(seq 40); do {step} >>truth; done; times >times", "-c", "1")
    slurm.wait()
    srun_itself = sum(float(word[2:-1]) for word in Path("times").read_text().split())
    # The aim is 3%. The steps cannot count their own exit.
    assert cpu_seconds(only_run()) == pytest.approx(confessed() + srun_itself, rel=0.05)
    assert "the sleep" not in str(report_json()["findings"])


def test_files_in_shared_memory_count_towards_the_peak(slurm):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        fill = "head -c 200M /dev/zero"
        submit(slurm, f"{fill} >{folder}/staged; {fill} >cached; sleep 1.2", "--mem=2G")
        slurm.wait()
    report = report_json()
    assert report["memory"]["peak_bytes"] == pytest.approx(200 << 20, rel=0.05)
    assert report["recommendation"]["mem"] in ("300M", "400M")


def test_each_node_has_one_logger_that_blocks_no_step(slurm):
    watched = "until [ -e */*/nodes/n3/state.json ]; do sleep 0.05; done"
    submit(slurm, f"{watched}; srun --exclusive {BURN} 0.6", *TWO_NODES, "-c", "2")
    slurm.wait()
    run = only_run()
    assert [(n.name, n.allocated_cpus, n.complete) for n in run.nodes] == [
        ("n2", 2, True),
        ("n3", 2, True),
    ]
    for rank, node in enumerate(run.nodes):
        assert [p.rank for p in node.processes if p.rank is not None] == [rank]
        assert node.samples.cpu_seconds[-1] == pytest.approx(confessed() / 2, abs=0.2)
    assert not re.search(r"(?m)^(?!hpcprof: ).|^hpcprof: warning", Path("out").read_text())


def test_a_node_with_no_logger_is_unobserved_not_idle(slurm, monkeypatch):
    broken = write("bin/srun", "#!/bin/sh\necho 'srun: error: not here'; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(broken.parent), prepend=":")
    submit(slurm, "sleep 0.5", *TWO_NODES)
    slurm.wait()
    report = report_json()
    assert [node["observed"] for node in report["nodes"]] == [True, False]
    assert "not here" in " ".join(report["notes"])
    assert "unused-nodes" not in [finding["id"] for finding in report["findings"]]


def test_a_node_whose_logger_missed_the_steps_is_unobserved(slurm, monkeypatch):
    held = 'case "$*" in *hpcprof*) until [ -e stepped ]; do sleep 0.05; done;; esac'
    late = write("bin/srun", f'#!/bin/sh\n{held}\nexec {shutil.which("srun")} "$@"')
    late.chmod(0o755)
    monkeypatch.setenv("PATH", str(late.parent), prepend=":")
    submit(slurm, f"srun {BURN} 1; touch stepped", *TWO_NODES)
    slurm.wait()
    run = only_run()
    assert [node.samples is not None for node in run.nodes] == [True, False]
    assert "logger on n3 took" in " ".join(run.notes)


def test_steps_out_of_sight_are_not_passed_off_as_idle_time(slurm):
    record("sh", "-c", "srun sleep 0.7; true", options=["--interval", "0.1"])
    report = report_json()
    assert report["cpu"]["efficiency"] is None
    assert "none of its tasks" in " ".join(report["notes"])


def test_a_job_does_not_take_its_submitter_for_itself(slurm):
    script = write(
        "inner.sbatch",
        f"""
        #!/bin/sh
        #SBATCH -p wide -c 2 --mem=300
        [ "$1" = again ] || exec {shlex.join(SUPERVISE)} -- sh "$0" again
        sleep 0.5
        """,
    )
    body = f"srun sbatch --parsable {script} >inner"
    outer = submit(slurm, body, "-p", "wide", "--array=4", "--mem-per-cpu=70")
    slurm.wait()
    inner = Path("inner").read_text().strip()
    assert sorted(path.name for path in RESULTS.iterdir()) == sorted([f"{outer}_4", inner])
    run = read_run(RESULTS / inner)
    assert (run.job.batch, run.job.array_job_id) == (True, None)
    assert (run.request.cpus, run.request.memory_bytes) == (2, 300 << 20)
    assert {(p.step, p.rank) for p in run.nodes[0].processes} == {(None, None)}


def test_mpi_ranks_are_seen(slurm):
    need_modules("mpi4py")
    code = "from mpi4py import MPI; import time; MPI.COMM_WORLD.Barrier(); time.sleep(0.8)"
    body = f"OMPI_MCA_btl=self,vader srun --mpi=pmix {sys.executable} -c '{code}'"
    submit(slurm, body, "-n", "2", supervise=["--interval=0.2"])
    slurm.wait()
    ranks = {(p.rank, p.mpi) for p in only_run().nodes[0].processes if p.name.startswith("python")}
    assert ranks == {(0, True), (1, True)}


def test_two_jobs_on_one_node_are_kept_apart(slurm):
    busy = slurm.sbatch("--wrap", f"srun {BURN} 60")
    wait_until(lambda: slurm.call("squeue", "-h", "-s", "-j", busy, "-o", "%i").count(".0"))
    submit(slurm, "sleep 1.2")
    wait_until(lambda: list(RESULTS.glob("*/end.json")))
    assert cpu_seconds(only_run()) < 0.1


def test_run_inside_a_job_counts_only_its_own_command(slurm):
    run = shlex.join([*HPCPROF, "run", "-q", "--profiler", "none"])
    # The test cluster does not end a job's orphans.
    body = f"{BURN} 60 & TRUTH_FILE=truth {run} srun -n1 {BURN} 0.8; kill $!"
    slurm.sbatch("-n", "2", "--wrap", body)
    slurm.wait()
    assert cpu_seconds(only_run()) == pytest.approx(confessed(), abs=0.2)
    assert not only_run().job.batch


@pytest.mark.parametrize(
    ("limit", "state"), [([], "CANCELLED"), (["--time-limit=1"], "TIMEOUT")], ids=["early", "late"]
)
def test_slurm_ending_the_job_loses_nothing(slurm, limit, state):
    # Slurm sends the same signals at the time limit, which would take a minute to reach.
    child = write(
        "child.py",
        """
        import time
        while time.process_time() < 0.6: pass
        open("burnt", "w")
        time.sleep(60)
        """,
    )
    job = submit(slurm, f"{sys.executable} {child}; true", *TWO_NODES, supervise=limit)
    wait_until(lambda: Path("burnt").exists() and len(list(RESULTS.glob("*/*/*/state.json"))) == 2)
    loggers = [first_state(node)["logger"]["pid"] for node in ("n2", "n3")]
    slurm.call("scancel", job)
    slurm.wait()
    assert only_run().job.state == state
    assert cpu_seconds(only_run()) == pytest.approx(0.6, abs=0.08)
    wait_until(lambda: not any(map(is_alive, loggers)))


def test_a_job_that_ignores_term_until_it_is_killed_is_still_cancelled(slurm):
    # It does Slurm's KILL itself, to spare the wait.
    flushed = "until grep -qs CANCELLED */*/nodes/*/state.json; do sleep 0.1; done"
    job = submit(slurm, f"trap '' TERM; touch ready; {flushed}; kill -KILL -- -$PPID 0")
    wait_until(Path("ready").exists)
    first_state()
    slurm.call("scancel", job)
    slurm.wait()
    assert only_run().job.state == "CANCELLED"


def test_requeued_attempts_are_kept_apart(slurm):
    job = submit(slurm, '[ -n "$SLURM_RESTART_COUNT" ] || sleep 60', "--requeue")
    first_state()
    slurm.call("scontrol", "requeue", job)
    wait_until(lambda: slurm.call("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
    time.sleep(2)  # slurmd refuses a launch in the second in which it ended the last one
    slurm.call("scontrol", "update", f"job={job}", "StartTime=now")
    slurm.wait()
    first, second = (read_run(RESULTS / name).job for name in (job, f"{job}.attempt2"))
    assert (first.state, second.state, second.attempt) == ("REQUEUED", "COMPLETED", 2)
    assert report_json(job)["job"]["state"] == "COMPLETED"


def test_each_task_of_an_array_has_its_own_run(slurm):
    job = submit(slurm, "exit $SLURM_ARRAY_TASK_ID", "-p", "wide", "--array", "0,3")
    slurm.wait()
    assert sorted(path.name for path in RESULTS.iterdir()) == [f"{job}_0", f"{job}_3"]
    assert report_json(f"{job}_3")["job"]["exit_code"] == 3
    plain_id = read_run(RESULTS / f"{job}_0").job.slurm_job_id
    assert locate([plain_id], RESULTS).path.name == f"{job}_0"


def test_a_heterogeneous_job_is_reported_as_its_first_component(slurm):
    script = write(
        "job.sbatch",
        f"""
        #!/bin/sh
        #SBATCH -p wide -n 1 -c 2 --mem 300
        #SBATCH hetjob
        #SBATCH -p wide -n 3 -c 1 --mem 100
        exec {shlex.join(SUPERVISE)} -- true
        """,
    )
    slurm.sbatch(script)
    slurm.wait()
    run = only_run()
    assert (run.request.cpus, run.request.tasks, run.request.memory_bytes) == (2, 1, 300 << 20)
    assert "first of its 2 components" in " ".join(run.notes)


def test_a_script_that_ran_only_on_another_node_keeps_its_text(slurm):
    inner = write("inner.sh", "#!/bin/bash\nsleep 2\necho done\n")
    script = write(
        "job.sh", "#!/bin/bash\n#SBATCH -p wide -N 2\nsrun -N1 -n1 -w n3 bash inner.sh\n"
    )
    hpcprof("submit", "--wait", "--from", script)
    slurm.wait()
    assert only_run().sources[str(inner)] == inner.read_text()
