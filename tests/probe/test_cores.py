"""Cores per line, against what the job measured for itself."""

import json
import math
import sys

import pytest

from tests.probe.helpers import SPIN, line, newest_code
from tests.support import WORKLOADS, hpcprof, report_json, two_cpus, write

CORES_ERROR, ROUNDS = 0.15, 10

pytestmark = two_cpus


def test_phases_shorter_than_the_logging_interval():
    done = hpcprof("run", "-q", "-c", 2, WORKLOADS / "measured_phases.py", ROUNDS)
    truth = json.loads(done.stdout)
    code, report = newest_code(), report_json()
    phases = [line(code, f"# phase {number}") for number in range(4)]
    total = sum(seconds for seconds, _ in truth)
    # Each start and end of a phase is misplaced by about half of the time between two samples, and
    # those errors are independent. Three and a half standard deviations are allowed.
    samples = sum(each.samples for each in phases)
    share_error = 3.5 * 0.5 * math.sqrt(2 * ROUNDS) / samples
    assert samples > 6 * ROUNDS
    assert [each.cores_busy for each in phases] == pytest.approx(
        [cores for _, cores in truth], abs=CORES_ERROR
    )
    assert [each.wall_seconds / total for each in phases] == pytest.approx(
        [seconds / total for seconds, _ in truth], abs=share_error
    )

    idle = 2 * report["job"]["elapsed_seconds"] - report["cpu"]["seconds"]
    charged = sum(each["idle_core_seconds"] or 0 for each in report["lines"])
    assert charged + code.idle_outside_python_seconds == pytest.approx(idle, abs=0.01)
    in_phases = sum(seconds * (2 - cores) for seconds, cores in truth)
    assert in_phases - CORES_ERROR * total < charged <= idle + 0.01
    # Idle time goes to the innermost line, so a line that only calls has next to none.
    asleep = truth[2][0]
    error = 2 * share_error * total + CORES_ERROR * asleep
    assert phases[2].idle_core_seconds == pytest.approx(2 * asleep, abs=error)
    assert phases[0].idle_core_seconds < 0.2 * phases[0].wall_seconds


def test_a_line_that_waits_for_other_programs_shows_their_cores():
    program = """
        import os, subprocess, time
        time.sleep(0.5)  # alone
        busy = "i=0; while [ $i -lt 400000 ]; do i=$((i+1)); done"
        began = time.monotonic()
        subprocess.run(["sh", "-c", f"({busy}) & {busy}; wait"])
        print(sum(os.times()[2:4]) / (time.monotonic() - began))
        time.sleep(0.2)
    """
    cores = float(hpcprof("run", "-q", "-c", 2, write("job.py", program)).stdout)
    code = newest_code()
    assert line(code, "subprocess.run").cores_busy == pytest.approx(cores, abs=CORES_ERROR)
    assert line(code, "# alone").cores_busy < CORES_ERROR
    assert any("other programs" in note for note in code.notes)


def test_idle_time_outside_python_is_the_remainder():
    write("job.py", "from time import *\nt = time(); sleep(0.5); print(time() - t)")
    script = f"sleep 1; {sys.executable} job.py"
    slept = float(hpcprof("run", "-q", "-c", 2, "--", "sh", "-c", script).stdout)
    code = newest_code()
    assert line(code, "sleep").idle_core_seconds == pytest.approx(2 * slept, rel=0.3)
    assert code.idle_outside_python_seconds > 1.9


def test_a_call_that_holds_the_gil_gets_its_time():
    program = """
began = time.monotonic()
spin(0.3)
middle = time.monotonic()
sum(range(30_000_000))
print(middle - began, time.monotonic() - middle)
"""
    spinning, held = map(
        float, hpcprof("run", "-q", write("job.py", SPIN + program)).stdout.split()
    )
    code = newest_code()
    found = [line(code, text).seconds for text in ("spin(0.3)", "30_000_000")]
    assert found == pytest.approx([spinning, held], abs=0.15 * (spinning + held))
