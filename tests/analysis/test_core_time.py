"""Every core-second of the allocation is in one part, at any size."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.analysis.summary import summarize
from hpcprof.collect.model import Node
from hpcprof.collect.run import read_run
from tests.analysis.builders import Phase, make_node, make_process, make_run
from tests.report.rendering import render
from tests.support import DATA


def seen(seconds, cores, **more):
    """A phase of a record that has native samples and waits."""
    return Phase(seconds, cores, **{"kernel": 0, "spinning": 0, "sleeping": 0} | more)


def shares(run):
    time = summarize(run).core_time
    return {part: round(time.share(part), 3) for part in time.totals if time.share(part) > 5e-4}


@pytest.mark.parametrize("nodes", [1, 8])
@pytest.mark.parametrize("cpus", [2, 16, 128])
def test_each_part_has_its_share_at_any_size(cpus, nodes):
    phases = (
        seen(10, cpus),
        seen(10, cpus, spinning=cpus / 2),
        seen(10, cpus, kernel=0.5),
        seen(10, cpus / 2, waiting=cpus),
        seen(20, 0, blocked=cpus / 2),
        seen(20, 0, sleeping=4 * cpus),
        seen(20, 0),
    )
    run = make_run(nodes=[make_node(*phases, cpus=cpus, name=f"n{n}") for n in range(nodes)])
    assert shares(run) == {
        "working": 0.25,
        "spinning": 0.05,
        "overhead": 0.05,
        "queued": 0.05,
        "storage": 0.1,
        "waiting": 0.2,
        "no-work": 0.3,
    }
    cpu = summarize(run).cpu
    assert (cpu.efficiency, cpu.useful_efficiency) == pytest.approx((0.35, 0.25))


def test_threads_that_queue_on_one_cpu_leave_the_others_unreachable():
    pinned = make_process(2, 100, 100, threads=16, on=(0,))
    shell = make_process(1, 0.01, 100, on=tuple(range(16)))
    run = make_run(seen(100, 1, waiting=15), cpus=16, processes=[shell, pinned])
    assert shares(run) == {"working": 0.062, "unreachable": 0.938}


def test_spinning_that_is_logged_late_is_all_counted():
    assert shares(make_run(seen(9, 2), seen(1, 2, spinning=10), cpus=2))["spinning"] == 0.5


def test_a_node_with_no_log_is_unknown_and_not_idle():
    run = make_run(nodes=[make_node(seen(100, 4), cpus=4), Node("n2", 4)])
    assert shares(run) == {"working": 0.5, "unknown": 0.5}
    assert summarize(run).cpu.useful_efficiency == pytest.approx(1)


def test_what_was_not_measured_is_absent_and_said_to_be():
    summary = summarize(make_run(Phase(100, 1), cpus=4))
    assert summary.cpu.useful_efficiency is None
    assert not {"spinning", "waiting"} & set(summary.core_time.totals)
    assert "Spinning could not be seen" in render(summary, "text", table="core_time")


FIGURE = st.floats(0, 1)
PHASES = st.lists(st.tuples(st.floats(0.3, 30), *[FIGURE] * 6), min_size=1, max_size=5)


@settings(max_examples=40)
@given(PHASES, st.sampled_from([1, 2, 64]), st.floats(1, 3))
def test_the_parts_add_up_to_the_allocation(phases, cpus, outlives_its_log):
    run = make_run(
        *(
            seen(s, cpus * busy, spinning=cpus * busy * spin, kernel=kernel, **waits)
            for s, busy, spin, kernel, *asleep in phases
            for waits in [dict(zip(("waiting", "blocked", "sleeping"), asleep, strict=True))]
        ),
        cpus=cpus,
    )
    elapsed = run.job.elapsed_seconds * outlives_its_log
    summary = summarize(replace(run, job=replace(run.job, elapsed_seconds=elapsed)))
    totals = summary.core_time.totals
    assert min(totals.values()) >= 0
    assert sum(totals.values()) == pytest.approx(cpus * elapsed, rel=1e-9)
    busy = sum(totals.get(part, 0) for part in ("working", "spinning", "overhead"))
    assert busy == pytest.approx(summary.cpu.seconds, abs=1e-9)
    assert np.sum(list(summary.core_time.cores.values()), axis=0) == pytest.approx(cpus, rel=0.03)


@pytest.mark.parametrize("folder", [DATA / "run-format-1", *sorted((DATA / "node").iterdir())])
def test_the_parts_of_a_stored_record_add_up(folder):
    report = json.loads(render(summarize(read_run(folder)), "json"))
    whole = report["cpu"]["allocated"] * report["job"]["elapsed_seconds"]
    assert sum(part["core_seconds"] for part in report["core_time"]) == pytest.approx(whole)


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_the_bar_is_under_the_verdict_and_useful_efficiency_beside_seffs(format):
    spinning = render(summarize(make_run(seen(100, 4, spinning=2), cpus=4)), format)
    assert spinning.index("CPU efficiency 100%") < spinning.index("Useful 50%")
    assert spinning.index("Useful 50%") < spinning.index("spinning 50%")
    assert spinning.index("spinning 50%") < spinning.index("Cores busy over time")
    assert "Useful" not in render(summarize(make_run(seen(100, 4), cpus=4)), format)
