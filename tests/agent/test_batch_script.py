"""A batch script cannot tell that it has a supervisor."""

import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from hpcprof.agent import signals
from tests.agent.helpers import first_state, is_alive, only_run, put_first, record, submit
from tests.support import hpcprof, report_json, wait_until, write

# Blocked signals wait their turn, so it can note every one that it is sent. Each note is one write,
# since an unbuffered print() makes two, and the other process may come between them.
LISTENER = """
import os, signal, sys
everything = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, everything)
who = b"script" if os.fork() else b"child"
os.write(1, b"ready\\n")
while not os.path.exists("stop"):
    if signal.sigpending():
        os.write(1, b"%s:%d\\n" % (who, signal.sigwait(everything)))
    else:
        __import__("time").sleep(0.01)
"""


def listening(slurm):
    job = submit(slurm, f"exec {sys.executable} {write('listener.py', LISTENER)} >>heard")
    wait_until(lambda: Path("heard").exists() and Path("heard").read_text().count("ready") == 2)
    first_state()
    return job


def heard(slurm, expected):
    def words():
        return [word for word in Path("heard").read_text().split() if word != "ready"]

    wait_until(lambda: len(words()) >= expected)
    time.sleep(0.6)
    found = Counter(words())
    Path("stop").touch()
    slurm.wait()
    return found


def test_every_catchable_signal_reaches_the_script_once(slurm):
    job = listening(slurm)
    # A CONT discards the stop signals that are still pending, so it goes first.
    numbers = sorted(n for n in signals.CATCHABLE if n < 36)
    for number in numbers:
        slurm.call("scancel", "--batch", f"--signal={number}", job)
        if number == signal.SIGCONT:
            wait_until(lambda: f"script:{signal.SIGCONT:d}" in Path("heard").read_text())
    assert heard(slurm, len(numbers)) == {f"script:{number}": 1 for number in numbers}


def test_a_signal_to_the_full_job_reaches_its_children_too(slurm):
    job = listening(slurm)
    numbers = [signal.SIGUSR1, signal.SIGTERM, signal.SIGPWR]
    for number in numbers:
        slurm.call("scancel", "--full", f"--signal={number:d}", job)
    everyone = {f"{who}:{number:d}": 1 for who in ("script", "child") for number in numbers}
    assert heard(slurm, 6) == everyone


def test_so_it_does_while_the_logger_is_held_up(slurm):
    job, logger = listening(slurm), first_state()["logger"]["pid"]
    os.kill(logger, signal.SIGSTOP)
    slurm.call("scancel", "--full", "--signal=USR1", job)
    time.sleep(1.5)
    os.kill(logger, signal.SIGCONT)
    assert heard(slurm, 2) == {"script:10": 1, "child:10": 1}
    assert "suspended" not in " ".join(only_run().notes)


def test_a_cancel_reaches_each_process_once_even_without_the_logger(slurm):
    job = listening(slurm)
    os.kill(first_state()["logger"]["pid"], signal.SIGKILL)
    slurm.call("scancel", job)
    assert heard(slurm, 4) == dict.fromkeys(["script:15", "script:18", "child:15", "child:18"], 1)
    assert only_run().job.state == "CANCELLED"


@pytest.mark.parametrize(
    ("limit", "state"), [([], "CANCELLED"), (["--time-limit=1"], "TIMEOUT")], ids=["early", "late"]
)
def test_the_ending_is_known_when_slurm_signals_only_the_script(slurm, limit, state):
    job = submit(slurm, "exec sleep 60", supervise=limit)
    first_state()
    for name in ("CONT", "TERM"):
        slurm.call("scancel", "--batch", f"--signal={name}", job)
    slurm.wait()
    assert (only_run().job.state, only_run().job.signal) == (state, signal.SIGTERM)


def test_a_suspension_is_left_out_as_slurm_leaves_it_out(slurm):
    job, began = submit(slurm, "until [ -e stop ]; do sleep 0.1; done"), time.monotonic()
    first_state()
    slurm.call("scontrol", "suspend", job)
    time.sleep(4.5)
    slurm.call("scontrol", "resume", job)
    Path("stop").touch()
    slurm.wait()
    assert only_run().job.state == "COMPLETED"
    assert only_run().job.elapsed_seconds < time.monotonic() - began - 3.4


def test_the_script_leads_its_own_process_group(slurm):
    body = "set -e; trap 'echo cleanup' TERM; sleep 30 & sleep 0.5; kill -- -$$; wait; echo end"
    submit(slurm, body)
    slurm.wait(20)
    assert Path("out").read_text().splitlines()[:2] == ["cleanup", "end"]
    assert only_run().job.state == "COMPLETED"


def test_the_script_stays_in_the_group_by_which_slurm_tracks_it(pgid_slurm):
    submit(pgid_slurm, "echo $SLURM_TASK_PID $(ps -o pgid= -p $$) >groups")
    pgid_slurm.wait()
    task, group = Path("groups").read_text().split()
    assert task == group


def test_no_search_by_name_finds_the_agent(slurm):
    ready = "until [ -e */*/nodes/n3/state.json ]; do sleep 0.05; done"
    logger = "$(grep -ho '\"pid\": [0-9]*' */*/nodes/n*/state.json | cut -c8- | paste -sd,)"
    agents = f"ps -o comm=,args= -p $PPID --ppid $PPID --ppid {logger} -p {logger}"
    submit(slurm, f"{ready}; {agents} >seen", "-p", "wide", "-N", "2")
    slurm.wait()
    seen = [line for line in Path("seen").read_text().splitlines() if "hpcprof" in line]
    named = [line.split()[0] for line in seen if not line.startswith("ps ")]
    assert named.count("hpcprof") >= 5  # supervisor, witness, two loggers and their srun
    assert not {"python", "srun"} & set(named)
    assert "python" not in "".join(seen)


def test_the_path_that_slurm_shows_can_be_submitted_again(slurm):
    script = write(
        "jobs/chain.sbatch",
        """
        #!/bin/bash
        me=$(scontrol show job $SLURM_JOB_ID | sed -n 's/^ *Command=\\([^ ]*\\).*/\\1/p')
        until [ -e submitted ]; do sleep 0.1; done
        [ -n "$1" ] || sbatch "$me" again
        echo "$1 $(dirname "$me") $SLURM_JOB_NAME" >>done
        """,
    )
    hpcprof("submit", "--from", script)
    hpcprof("submit", "--from", script, "third")
    Path("submitted").touch()
    wait_until(lambda: Path("done").exists() and "again" in Path("done").read_text())
    assert f"again {script.parent} chain.sbatch" in Path("done").read_text()
    assert len(list(script.parent.iterdir())) == 2


def test_that_path_follows_later_edits_and_never_overwrites_the_script(slurm):
    script = write("job.sbatch", "#!/bin/sh\ntrue\n")
    for _ in range(2):
        job = hpcprof("submit", "--hold", "--from", script).stdout.strip()
    assert Path(slurm.call("squeue", "-h", "-j", job, "-o", "%o")).resolve() == script
    assert script.read_text() == "#!/bin/sh\ntrue\n"
    assert not list(Path().glob(".hpcprof*"))


def test_so_can_that_of_a_generated_script(slurm):
    job = hpcprof("submit", "--hold", "true").stdout.strip()
    path = slurm.call("squeue", "-h", "-j", job, "-o", "%o")
    slurm.call("sbatch", "--test-only", path)
    assert Path(path).stat().st_mode & 0o077 == 0


def test_the_next_job_removes_a_spool_that_a_kill_left(slurm):
    submit(
        slurm,
        "echo $HPCPROF_SPOOL-n1 >spool; until [ -e stop ]; do sleep .1; done; kill -9 -- -$PPID",
    )
    logger = first_state()["logger"]["pid"]
    spool = Path(Path("spool").read_text().strip())
    hpcprof("run", "-q", "--results", "first", "true")
    assert spool.is_dir()
    Path("stop").touch()
    wait_until(lambda: not is_alive(logger))
    hpcprof("run", "-q", "--results", "second", "true")
    assert not spool.exists()


def test_a_job_whose_logger_hangs_is_completed_and_not_judged():
    hang = "kill -STOP $(pgrep -P $PPID | grep -vx $$)"
    record("bash", "-c", f"until [ -e */*/*/*/state.json ]; do sleep .1; done; {hang}; sleep 3")
    report = report_json()
    assert report["job"]["state"] == "COMPLETED"
    assert "the record covers only" in report["verdict"]
    assert "stopped answering" in " ".join(report["notes"])
    assert {finding["severity"] for finding in report["findings"]} <= {"info"}
    assert not report["recommendation"]["directives"]


def test_a_removed_spool_is_made_again_and_told_of():
    program = """
        import os, shutil, time
        @profile
        def late():
            time.sleep(0.1)
        time.sleep(0.5)
        shutil.rmtree(folder := os.environ["HPCPROF_SPOOL"] + "-local")
        while not os.path.exists(folder + "/records"): time.sleep(0.05)
        late()
    """
    hpcprof("run", "-q", write("job.py", program))
    report = report_json()
    assert "removed hpcprof's folder" in " ".join(report["notes"])
    assert [line["hits"] for line in report["lines"] if line["line"] == 4] == [1]


@pytest.mark.parametrize("folder", ["module", "module/lib/python3.6/site-packages"])
def test_another_pythons_packages_on_pythonpath_are_the_jobs_alone(slurm, monkeypatch, folder):
    for name in ("numpy", "pandas", "psutil", "yaml", "jinja2", "rich"):
        write(f"{folder}/{name}/__init__.py", "raise SystemError('for another Python')")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath(folder))
    job = ["sh", "-c", "sleep 0.6; echo $PYTHONPATH >path"]
    assert "CPU efficiency" in hpcprof("run", "--", *job).stderr
    assert "CPU efficiency" in hpcprof("submit", "--wait", "--", *job).stderr
    assert Path("path").read_text().strip() == os.path.abspath(folder)


@pytest.mark.parametrize("fault", ["1 / 0", "import os; os.abort()"])
def test_a_failing_report_leaves_the_status_of_submit_alone(slurm, monkeypatch, fault):
    put_first(monkeypatch, "numpy", fault)
    done = hpcprof("submit", "--wait", "--", "sh", "-c", "exit 5", status=5)
    assert "Traceback" not in done.stderr
