import json
import os
import pty
import subprocess
from pathlib import Path

from hpcprof.report.subjects.jobs import progress
from tests.report import subjects
from tests.report.rendering import render
from tests.support import HPCPROF, hpcprof, write

# It ends when the test says so, so that no step depends on the machine's speed.
JOB = """
    import os, time
    while not os.path.exists("stop"):
        time.sleep(0.02)
"""


def start(*args, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([*HPCPROF, *args], stdin=subprocess.DEVNULL, text=True, **streams)


def read_until(stream, words):
    for line in stream:
        if words in line:
            return line
    raise AssertionError(f"the output ended without {words!r}")


def test_following_waits_shows_progress_and_ends_with_the_report(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    leader, terminal = pty.openpty()
    piped = start("report", "--follow")
    as_json = start("report", "--follow", "--format", "json")
    watched = start("report", "--follow", stdout=terminal)
    os.close(terminal)
    with piped, as_json, watched, open(leader, encoding="utf-8") as screen:
        try:
            read_until(piped.stdout, "Waiting for a job to start")
            with start("run", "-c", "1", "--interval", "0.2", write("job.py", JOB)):
                try:
                    assert "\x1b" not in read_until(piped.stdout, "of 1 core busy")
                    read_until(as_json.stderr, "RUNNING")
                    read_until(screen, "Cores busy over time")
                finally:
                    Path("stop").touch()
            read_until(screen, "COMPLETED")
            read_until(piped.stdout, "COMPLETED")
            assert json.load(as_json.stdout)["job"]["state"] == "COMPLETED"
            assert [follower.wait() for follower in (piped, as_json, watched)] == [0, 0, 0]
        finally:
            for follower in (piped, as_json, watched):
                follower.kill()


def test_a_job_cancelled_in_the_queue_is_not_waited_for(slurm):
    job = slurm.sbatch("--hold", "--wrap", "true")
    with start("report", job, "--follow") as follower:
        read_until(follower.stdout, f"Job {job} is waiting in the queue (JobHeldUser)")
        slurm.call("scancel", job)
        assert follower.wait() == 2
        assert "is not in the queue and has no record" in follower.stderr.read()


def test_a_folder_that_does_not_exist_is_not_waited_for():
    assert "does not exist" in hpcprof("report", "typo", "--follow", status=2).stderr


def test_cores_memory_and_hot_lines_fit_a_small_window():
    window = "\n".join(render(progress(subjects.summary()), "text").splitlines()[:23])
    assert "Now: 13.0 of 16 cores busy, 2.0 GiB, at train.py:41" in window
    assert "Cores busy over time" in window
    assert subjects.SLOW_SOURCE in window
