"""Each line's time, against what the job measured for itself."""

import json
import sys
from pathlib import Path

import pytest

from hpcprof.analysis.code_model import FEWEST_SURE_SAMPLES
from tests.probe.helpers import EXTREMES, SPIN, line, newest_code, record
from tests.support import WORKLOADS, hpcprof, report_json, two_cpus, write

SECONDS = 5
# The aim is 3 points. So short a run adds up to 2 by chance.
SHARE_ERROR = 0.05
LOOPS = [("short", 40000), ("short", 600), ("forking", 150_000), ("operator", 300_000)]


def assert_true(name, printed):
    code, truth = newest_code(), json.loads(printed)
    found = [line(code, f"# {name}: {number}").seconds for number in range(len(truth))]
    assert found == pytest.approx(truth, abs=SHARE_ERROR * SECONDS)


@two_cpus
@pytest.mark.parametrize(("name", "size"), [*LOOPS, ("numpy", 1000), ("dataset", 4000)])
def test_each_line_gets_its_own_time(name, size):
    done = hpcprof(
        "run", "-q", "--", sys.executable, WORKLOADS / "timed_lines.py", name, SECONDS, size
    )
    assert_true(name, done.stdout)


@two_cpus
@pytest.mark.parametrize("python", EXTREMES.values(), ids=list(EXTREMES))
def test_short_lines_in_a_slurm_job(slurm, python):
    script = WORKLOADS / "timed_lines.py"
    options = ["--wait", "-c", 2, "--python", python, "--output", "out"]
    hpcprof("submit", *options, script, "short", SECONDS, 4000)
    assert_true("short", Path("out").read_text().splitlines()[0])
    assert line(newest_code(), "# short: 0").cores_busy == pytest.approx(1, abs=0.15)


def test_a_sample_says_whether_its_thread_was_running_or_waiting():
    program = """
import threading
def nap():
    time.sleep(1.5)  # napping
threading.Thread(target=nap).start()
helper = threading.Thread(target=spin, args=(1,))
helper.start()
helper.join()
"""
    code = record(write("job.py", SPIN + program))
    assert line(code, "# spinning").running_share > 0.9
    assert line(code, "# napping").running_share < 0.1
    assert line(code, "helper.join").running_share < 0.1
    cpu = {each.function: each.cpu_seconds for each in code.functions}
    assert (cpu["spin"], cpu["nap"]) == pytest.approx((1, 0), abs=0.25)


def test_workers_and_helper_threads_are_sampled_inside_libraries():
    program = """
        import copy, fractions, multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(copy.deepcopy, [[fractions.Fraction(n) for n in range(60_000)]] * 2)
    """
    code = record(write("job.py", program))
    (path,) = Path("hpcprof-results").glob("*/nodes/*/profile.json")
    profile = json.loads(path.read_text())
    ran = {
        (row["role"], Path(profile["frames"][index]["file"]).name)
        for row in profile["library_stacks"]
        for index in row["frames"]
        if row["running_seconds"]
    }
    assert {("worker", "copy.py"), ("helper", "reduction.py"), ("main", "fractions.py")} <= ran
    # A worker's stack begins with its parent's frames, which are none of its doing.
    assert len(code.processes) == 1


def test_brief_lines_are_rough_and_none_has_more_cores_than_the_job():
    body = "".join(f"sum(range({150_000 + n}))\n" for n in range(300))
    hpcprof("run", "-q", "-c", 1, write("job.py", body))
    lines = report_json()["lines"]
    assert len(lines) > 10
    assert all(0 < each["samples"] < FEWEST_SURE_SAMPLES for each in lines)
    assert max(each["cores_busy"] for each in lines) <= 1
