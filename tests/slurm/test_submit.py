"""The main job, end to end, on a real Slurm."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hpcprof.slurm import watch
from hpcprof.slurm.client import Submitted
from tests.slurm.helpers import generate, recorded_runs, save, without_hpcprof
from tests.support import HPCPROF, hpcprof, report_json, wait_until, write

# Each measures itself, since a busy machine gives a job less than its cores.
SERIAL = """
    import time
    began = time.monotonic()

    @profile
    def work(rounds):
        for _ in range(rounds):
            sum(range(20_000))

    work(3000)
    while time.process_time() < 3:
        sum(range(20_000))
    print(time.process_time(), time.monotonic() - began)
"""
WORKERS = """
    import multiprocessing, os, time
    began = time.monotonic()

    def work(_):
        while time.process_time() < 4:
            sum(range(20_000))

    if __name__ == "__main__":
        workers = [multiprocessing.Process(target=work, args=(n,)) for n in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        print(sum(os.times()[:4]), time.monotonic() - began)
"""


def submit(*args, **options):
    done = hpcprof("submit", *args, **options)
    assert re.fullmatch(r"\d+\n", done.stdout), done
    return done.stdout.strip(), done.stderr


def output(job_id):
    return Path(f"slurm-{job_id}.out").read_text()


def assert_efficiency_is_the_jobs_own(job_id, cpu):
    seconds, elapsed = map(float, output(job_id).split()[:2])
    assert (cpu["requested"], cpu["allocated"]) == (2, 2)
    assert cpu["seconds"] == pytest.approx(seconds, rel=0.1)
    # The job's clock misses its own start, so a slow start can only lower the true figure.
    assert 0.7 < cpu["efficiency"] / (seconds / elapsed / 2) < 1.05


def test_a_marked_serial_script_has_exact_hits_and_half_of_two_cores(slurm):
    write("serial.py", SERIAL)
    job_id, errors = submit("-c", "2", "--wait", "serial.py")
    assert f"job {job_id} ended: COMPLETED" in errors
    assert "sum(range(20_000))" in errors
    report = report_json(job_id)
    hits = {line["line"]: line["hits"] for line in report["lines"] if line["function"] == "work"}
    assert (hits[6], hits[7]) == (3001, 3000)
    assert report["cpu"]["efficiency"] < 0.53
    assert_efficiency_is_the_jobs_own(job_id, report["cpu"])


def test_two_busy_workers_are_both_counted(slurm):
    write("workers.py", WORKERS)
    job_id, _ = submit("-c", "2", "--wait", "workers.py")
    assert_efficiency_is_the_jobs_own(job_id, report_json(job_id)["cpu"])


def test_wait_gives_the_jobs_status_and_the_end_of_its_output(slurm):
    write("fails.py", "import sys\nprint(input())\nprint('why', file=sys.stderr)\nsys.exit(3)")
    write("in.txt", "hello\n")
    job_id, errors = submit(
        "--wait", "-i", "in.txt", "-o", "logs/%j.out", "-e", "err", "fails.py", status=3
    )
    assert Path(f"logs/{job_id}.out").read_text() == "hello\n"
    assert "made the folder logs" in errors
    assert f"logs/{job_id}.out" in errors and "  | why\n" in errors


def test_an_existing_script_keeps_its_name_folder_arguments_and_signals(slurm, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))  # Debian's .bash_logout fails under set -e
    script = """
        #!/bin/bash -l
        #SBATCH --signal=B:USR1@60 -t 5
        set -eu
        trap 'echo checkpoint; exit 4' USR1
        dirname "$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=//p')"
        echo "$SLURM_JOB_NAME" "$@"
        sleep 60 &
        trap 'kill $!' EXIT
        touch ready
        wait
    """
    source = write("jobs/long.sbatch", script)
    job_id, _ = submit("--from", source, "--", "-x", "a b")
    wait_until(Path("ready").exists)
    slurm.call("scancel", "--batch", "--signal=USR1", job_id)
    outcome = watch.wait(Submitted(job_id), lambda words: None)
    assert (outcome.state, outcome.status) == ("FAILED", 4)
    said = [line for line in output(job_id).splitlines() if not line.startswith("hpcprof: ")]
    assert said[-3:] == [str(source.parent), "long.sbatch -x a b", "checkpoint"]
    assert sorted(os.listdir(source.parent)) == [f".hpcprof-{source.name}", source.name]
    assert [run.name for run in recorded_runs()] == [job_id]


def test_a_script_that_submits_itself_again_chooses_its_own_arguments(slurm):
    script = '#!/bin/sh\necho "$#" >>counts\n[ -e again ] || { touch again; sbatch "$0"; }\n'
    submit("--from", save(script), "one\nword")
    wait_until(lambda: len(recorded_runs()) == 2)
    assert Path("counts").read_text() == "1\n0\n"


def test_awkward_text_reaches_slurm_and_flags_beat_its_variables(slurm, monkeypatch):
    name = "a \"b\" #c 'd' \\ $(e)"
    script = save(generate("-H", "-J", name, "echo", "x\n#PBS -N other"))
    assert slurm.call("squeue", "-h", "-o", "%j", "-j", slurm.sbatch(script)) == name
    monkeypatch.setenv("SBATCH_TIMELIMIT", "9")
    monkeypatch.setenv("SBATCH_WAIT", "1")
    write("job.yaml", "time: 1:00:00\nhold: true\ncommand: hostname")
    job_id, _ = submit("--spec", "job.yaml", "-t", "10:00")
    assert slurm.call("squeue", "-h", "-o", "%l", "-j", job_id) == "10:00"


def test_each_task_on_each_node_runs_once_with_its_cpus(slurm):
    write("task.py", "import os\nprint(os.environ['SLURMD_NODENAME'], os.environ['SLURM_PROCID'])")
    job_id, _ = submit("-p", "wide", "-N2", "-n2", "-c2", "task.py")
    slurm.wait()
    assert {"n2 0", "n3 1"} == {line for line in output(job_id).splitlines() if line[0] == "n"}
    assert sorted(path.name for path in recorded_runs()[0].glob("nodes/*")) == ["n2", "n3"]


def test_wait_for_an_array_gives_its_worst_task(slurm):
    command = ("sh", "-c", 'echo task "$0"; exit "$0"', "${{SLURM_ARRAY_TASK_ID}}")
    job_id, errors = submit("-p", "wide", "--array=0,5", "--wait", *command, status=5)
    assert [run.name for run in recorded_runs()] == [f"{job_id}_0", f"{job_id}_5"]
    assert "  | task 5\n" in errors


def waiting(*args):
    process = subprocess.Popen(
        [*HPCPROF, "submit", "--wait", *args],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    job_id = process.stdout.readline().strip()
    assert "waiting in the queue (JobHeldUser)" in process.stderr.readline()
    return process, job_id


def test_a_job_cancelled_in_the_queue_is_not_a_success(slurm):
    process, job_id = waiting("--hold", "hostname")
    slurm.call("scancel", job_id)
    assert "ended before it started: CANCELLED" in process.communicate()[1]
    assert process.returncode == 1


def test_interrupting_the_wait_leaves_the_job_alone(slurm):
    process, job_id = waiting("--hold", "hostname")
    process.send_signal(signal.SIGINT)
    assert f"scancel {job_id}" in process.communicate()[1]
    assert process.returncode == 130
    assert slurm.call("squeue", "-h", "-o", "%T", "-j", job_id) == "PENDING"


def test_a_job_that_slurm_has_forgotten_is_not_a_success(slurm):
    assert watch.wait(Submitted("999999"), print) == watch.Outcome(state=None)
    assert watch.Outcome(state=None).status == 1


def test_a_node_without_hpcprof_warns_once_and_runs_the_job(slurm):
    script = save(without_hpcprof(generate("sh", "-c", "echo ran; exit 6")))
    job_id = slurm.sbatch(script)
    assert watch.wait(Submitted(job_id), lambda words: None).status == 6
    assert output(job_id).splitlines() == [
        "hpcprof: cannot start on this node, so the job runs without profiling",
        "ran",
    ]


def test_the_id_is_printed_whatever_sbatch_is_told(slurm):
    job_id, _ = submit("--quiet", "--from", save("#!/bin/sh\n#SBATCH --hold\nexit 3\n"))
    assert slurm.call("squeue", "-h", "-o", "%i") == job_id
    submit("--from", save("#!/bin/sh\n#SBATCH --wait\nexit 3\n"))


def test_sbatchs_refusal_is_passed_on(slurm):
    done = hpcprof("submit", "-p", "nope", "hostname", status=2)
    assert done.stdout == ""
    assert "sbatch refused the job" in done.stderr and "invalid partition" in done.stderr


@pytest.mark.parametrize(("word", "said"), [("gone.py", "no file"), ("gone", "no program gone")])
def test_a_job_that_cannot_start_is_not_queued(word, said):
    assert said in hpcprof("submit", word, status=2).stderr


def test_without_slurm_it_points_to_run(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    assert "`hpcprof run`" in hpcprof("submit", write("a.py", ""), status=2).stderr


def test_an_arrays_report_has_the_keys_of_a_run_and_adds_up_its_lines(slurm):
    write(
        "a.py",
        """
        import sys
        @profile
        def count(n):
            for _ in range(n):
                pass
        count(int(sys.argv[1]))
        """,
    )
    flags = ("--wait", "-p", "wide", "-c", "2", "--array", "3,4")
    job = hpcprof("submit", *flags, "a.py", "${{SLURM_ARRAY_TASK_ID}}").stdout.strip()
    report = report_json(job)
    assert (report["job"]["id"], report["job"]["state"]) == (job, "COMPLETED")
    assert (report["cpu"]["requested"], report["cpu"]["allocated"]) == (2, 2)
    assert [line["hits"] for line in report["lines"] if line["line"] == 5] == [7]
