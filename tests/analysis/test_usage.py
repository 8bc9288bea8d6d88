from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.analysis.summary import summarize
from hpcprof.analysis.timeline import MAX_BINS
from hpcprof.collect.model import Cgroup, Job, Node, Run
from hpcprof.errors import HpcprofError
from hpcprof.units import GIB, MIB
from tests.analysis.builders import Phase, make_node, make_run


def has_note(summary, words):
    return any(words in note for note in summary.notes)


def test_efficiency_is_cpu_time_over_elapsed_time_and_allocated_cpus():
    summary = summarize(make_run(Phase(600, 1), Phase(200, 13), cpus=16))
    assert summary.cpu.seconds == pytest.approx(3200)
    assert summary.cpu.efficiency == pytest.approx(3200 / (800 * 16))
    assert summary.cpu.cores_busy_mean == pytest.approx(4)
    assert summary.cpu.idle_core_seconds == pytest.approx(9600)
    assert summary.cpu.core_hours == pytest.approx(800 * 16 / 3600)
    assert [core.busy for core in summary.cores] == pytest.approx([1] + [0.25] * 12 + [0] * 3)


def test_a_job_that_used_nothing_is_at_zero_and_not_unknown():
    assert summarize(make_run(Phase(100, 0), cpus=4)).cpu.efficiency == 0


def test_efficiency_above_the_allocation_is_explained_and_not_given():
    summary = summarize(make_run(Phase(100, 7.5), cpus=2, usable=8))
    assert summary.cpu.beyond_allocation
    assert summary.cpu.efficiency is summary.cpu.idle_core_seconds is None
    assert summary.nodes[0].cpu_efficiency is None
    assert summary.cpu.cores_busy_mean == pytest.approx(7.5)
    assert has_note(summary, "not bound to its allocation")
    assert [finding.id for finding in summary.findings] == ["oversubscribed"]


def test_tick_rounding_is_not_mistaken_for_overuse():
    cpu = summarize(make_run(Phase(3, 2.02), cpus=2)).cpu
    assert (cpu.efficiency, cpu.idle_core_seconds) == (1, 0)


def test_an_unobserved_node_is_named_and_never_idle():
    request = {"memory_per_node_bytes": 64 * GIB}
    summary = summarize(
        make_run(nodes=[make_node(Phase(100, 8), cpus=8), Node("n2", 8)], request=request)
    )
    assert (summary.cpu.allocated, summary.cpu.observed) == (16, 8)
    assert summary.cpu.efficiency == pytest.approx(1)
    assert [node.observed for node in summary.nodes] == [True, False]
    assert {core.node for core in summary.cores} == {"n1"}
    assert summary.memory.efficiency is None
    assert has_note(summary, "Unobserved: n2")
    assert summary.findings == summary.recommendation.directives == ()
    assert "unobserved" in summary.verdict


def test_the_time_after_a_logger_died_is_a_gap():
    summary = summarize(make_run(Phase(100, 4), cpus=4, job={"elapsed_seconds": 400.0}))
    assert summary.cpu.efficiency == pytest.approx(1)
    assert summary.timeline.edges[-1] == 400
    assert np.isnan(summary.timeline.cores_mean[-1])
    assert np.isnan(summary.timeline.cores_max[-1])
    assert "not observed" in summary.recommendation.explanation


@pytest.mark.parametrize("state", ["RUNNING", "INTERRUPTED", "FAILED"])
def test_a_job_with_no_log_has_unknown_figures(state):
    summary = summarize(make_run(nodes=[Node("n1", 4)], job={"state": state}))
    assert summary.cpu.efficiency is summary.cpu.seconds is summary.memory.peak_bytes is None
    assert summary.timeline is None
    assert "Healthy" not in summary.verdict


def test_a_run_with_no_job_has_no_figures():
    summary = summarize(Run(Job()))
    assert summary.cpu.allocated is summary.cpu.efficiency is None
    assert summary.findings == summary.cores == summary.nodes == ()


@pytest.mark.parametrize(("counted", "noted"), [(401.0, False), (520.0, True), (300.0, True)])
def test_a_cgroup_that_disagrees_gets_a_note(counted, noted):
    run = make_run(Phase(100, 4), cpus=4, cgroup=Cgroup(2, counted, None, 0))
    assert has_note(summarize(run), "cgroup") == noted
    assert not has_note(summarize(replace(run, job=replace(run.job, batch=False))), "cgroup")


def test_peaks_on_different_nodes_at_different_times_are_not_added():
    low, high = Phase(50, 1, memory=GIB), Phase(50, 1, memory=9 * GIB)
    nodes = [make_node(low, high, cpus=1), make_node(high, low, cpus=1, name="n2")]
    assert summarize(make_run(nodes=nodes)).memory.peak_bytes == 10 * GIB


def test_the_reading_after_the_job_let_go_of_its_memory_is_not_shown_as_none_held():
    run = make_run(Phase(9, 1, memory=GIB), Phase(1, 1, memory=0), cpus=1)
    assert list(summarize(run).timeline.memory_bytes) == [GIB] * 10


def test_thinning_keeps_a_one_second_peak_and_gap():
    steady = Phase(3001, 4)
    phases = [steady, Phase(1, 16, memory=GIB), steady, Phase(1, 0), steady]
    timeline = summarize(make_run(*phases, cpus=16)).timeline
    assert len(timeline.cores_mean) == MAX_BINS
    assert timeline.cores_max.max() == pytest.approx(16)
    assert timeline.cores_min.min() == 0
    assert timeline.memory_bytes.max() == GIB
    assert np.median(timeline.memory_bytes) == 200 * MIB


phases = st.builds(
    Phase,
    seconds=st.floats(0.1, 700),
    cores=st.sampled_from([0, 0.1, 1, 2.5, 4]),
    waiting=st.sampled_from([0, 0.5, 9]),
    blocked=st.sampled_from([0, 1]),
)


@settings(max_examples=60)
@given(
    st.lists(phases, min_size=1, max_size=4),
    st.lists(st.sampled_from([0.3, 1.0, 7.0]), min_size=1, max_size=3),
    st.sampled_from(["COMPLETED", "RUNNING", "TIMEOUT", "OUT_OF_MEMORY"]),
)
def test_the_timeline_adds_up_to_the_cpu_time_of_any_job(phases, intervals, state):
    nodes = [make_node(*phases, cpus=4, name=f"n{i}", interval=t) for i, t in enumerate(intervals)]
    summary = summarize(make_run(nodes=nodes, job={"state": state}))
    timeline = summary.timeline
    assert np.diff(timeline.edges) @ timeline.cores_mean == pytest.approx(summary.cpu.seconds)
    assert (timeline.cores_min <= timeline.cores_mean).all()
    assert (timeline.cores_mean <= timeline.cores_max).all()
    assert len({finding.id for finding in summary.findings}) == len(summary.findings)


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"cpu_warnin": 0.5}, "Did you mean 'cpu_warning'"),
        ({"cpu_warning": 80}, "0.8 for 80%"),
        ({"time_headroom": 0.5}, "1 or more"),
    ],
)
def test_a_bad_threshold_is_named(thresholds, message):
    with pytest.raises(HpcprofError, match=message):
        summarize(make_run(Phase(10, 1), cpus=1), thresholds)
