"""Each cause that two cores can show, in a real program of a second or two."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.analysis.real import CAUSES, number_of, summary_of, warnings
from tests.support import HPCPROF, hpcprof, two_cpus, wait_until, write

pytestmark = two_cpus

BUSY = "timeout {} sha256sum /dev/zero"
SPIN = "sum(range(2000))"


def python(name):
    return [sys.executable, CAUSES, name]


def shell(text):
    return ["sh", "-c", f"{text.format(busy=BUSY.format(1.5), long=BUSY.format(4.2))}; wait"]


def run(command, *options, cpus=2):
    done = hpcprof("run", "-q", "-c", cpus, "--results", "results", *options, "--", *command)
    return summary_of("results"), done.stdout


def expect(summary, *causes):
    assert warnings(summary) == list(causes), summary.findings
    if causes:
        assert summary.verdict == summary.findings[0].message
    return summary.findings[0] if causes else None


@pytest.mark.parametrize(
    ("program", "cause", "words"),
    [
        ("gil_bound", "gil-bound", "threads take turns"),
        ("pool_of_one", "too-few-workers", "1 worker on 2 cores"),
        ("pinned", "pinned", "pinned to 1 of its 2 CPUs"),
        ("straggler", "imbalance", "straggler"),
        ("system_calls", "kernel-time", "goes to the kernel"),
    ],
)
def test_a_python_program_gets_its_cause_and_no_other(program, cause, words):
    finding = expect(run(python(program))[0], cause)
    assert words in f"{finding.message} {finding.evidence}"


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("large_pool", "8 processes worked at once"),
        ("threads_in_a_pool", "2 processes ran 3 threads each"),
    ],
)
def test_workers_that_only_queue_are_information(program, words):
    summary, _ = run(python(program))
    expect(summary)
    assert words in next(f.evidence for f in summary.findings if f.id == "oversubscribed")


@pytest.mark.parametrize(
    ("program", "cause", "text"),
    [
        ("serial_phase", "serial-phase", SPIN),
        ("asleep", "stalled", "time.sleep"),
    ],
)
def test_a_line_is_blamed_with_the_figures_of_its_row_in_the_table(program, cause, text):
    summary, _ = run(python(program))
    finding = expect(summary, cause)
    assert (finding.file, finding.line) == (str(CAUSES), number_of(CAUSES, text))
    row = next(line for line in summary.code.lines if line.line == finding.line)
    share = row.own_wall_seconds / summary.run.job.elapsed_seconds
    assert finding.message.startswith(f"causes.py:{row.line} ")
    percent, idle = re.search(r"(\d+)% of the job: ([\d.]+) idle", finding.message).groups()
    assert int(percent) == pytest.approx(100 * share, abs=3)
    assert float(idle) == pytest.approx(row.idle_core_seconds, abs=0.15)


def test_time_spread_over_several_lines_is_blamed_on_their_caller():
    finding = expect(run(python("serial_in_callees"))[0], "serial")
    assert finding.line == number_of(CAUSES, "[featurize(item)")
    assert "with what it calls" in finding.message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        pytest.param(python("serial_phase"), "serial-phase", id="serial-phase"),
        pytest.param(python("gil_bound"), "gil-bound", id="gil-bound"),
        pytest.param(shell("{busy}"), "serial", id="serial"),
        pytest.param(["taskset", "-c", "0", *shell("{busy} & {busy}")], "pinned", id="pinned"),
        pytest.param(shell("{long} & {busy}"), "imbalance", id="imbalance"),
        pytest.param(["sleep", "1"], "stalled", id="stalled"),
    ],
)
def test_a_cause_is_found_without_line_data(command, cause):
    assert expect(run(command, "--profiler", "none")[0], cause).line is None


@pytest.mark.parametrize(
    ("command", "cpus"),
    [
        pytest.param(python("two_workers"), 2, id="a pool"),
        pytest.param(python("two_threads"), 2, id="threads that release the GIL"),
        pytest.param(python("serial"), 1, id="one core"),
        pytest.param(shell("{busy} & {busy}"), 2, id="two programs"),
    ],
)
def test_a_healthy_program_gets_no_warning(command, cpus):
    summary, _ = run(command, cpus=cpus)
    expect(summary)
    assert summary.recommendation.cpus_per_task is None
    assert summary.verdict.startswith("Healthy") or summary.findings[0].id == "contention"


def test_waiting_for_a_disk():
    summary, busy_share = run(python("synced_writes"))
    if float(busy_share) > 0.5:
        pytest.skip("writes to this file system do not wait")
    assert expect(summary, "io-wait").line == number_of(CAUSES, "os.pwrite")


def test_a_pool_that_waits_for_a_dead_worker():
    command = [*HPCPROF, "run", "-q", "-c2", "--interval=0.2", "--results=results", "--"]
    with subprocess.Popen([*command, *python("dead_worker")]) as job:
        wait_until(Path("died").exists)
        time.sleep(2)
        job.send_signal(signal.SIGTERM)
    summary = summary_of("results")
    finding = summary.findings[0]
    assert (finding.id, finding.line) == ("stalled", number_of(CAUSES, "pool.map"))
    assert "A worker" in finding.evidence
    assert summary.recommendation.directives == ()


def test_causes_in_how_a_job_is_launched(slurm):
    jobs = {
        "unused-nodes": ("{python} serial", "-N2", "-n2"),
        "unused-tasks": ("{python} serial", "-N1", "-n4"),
        "duplicate-tasks": ("srun {python} serial", "-N1", "-n2"),
        "too-few-workers": ("{python} two_workers", "-c8"),
    }
    for cause, (line, *request) in jobs.items():
        script = write("job.sh", "#!/bin/sh\n" + line.format(python=f"{sys.executable} {CAUSES}"))
        hpcprof("submit", "-p", "wide", *request, "--results", cause, "--from", script)
        if cause != "unused-nodes":  # the first two need one real core each
            slurm.wait()
    advice = {}
    for cause in jobs:
        summary = summary_of(cause)
        expect(summary, cause)
        advice[cause] = " ".join(summary.recommendation.directives)
    assert "--nodes=1" in advice["unused-nodes"]
    assert "--ntasks=1" in advice["unused-tasks"]
    assert "--cpus-per-task=2" in advice["too-few-workers"]
