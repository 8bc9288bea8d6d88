"""Whole cores, hardware threads, and records that lack a part."""

from dataclasses import replace

import numpy as np
import pytest

from hpcprof.analysis.case import build_case
from hpcprof.analysis.summary import summarize
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.collect.model import Cgroup
from hpcprof.units import GIB, MIB
from tests.analysis.builders import Phase, make_node, make_process, make_run
from tests.analysis.real import warnings


def siblings(cpus):
    return tuple((cpu, cpu + 1) for cpu in range(0, cpus, 2))


def test_half_a_core_saves_nothing():
    summary = summarize(make_run(Phase(600, 1), cpus=2, smt_siblings=siblings(2)))
    assert summary.recommendation.cpus_per_task is None
    assert "fewer core-hours" not in summary.findings[0].fix


@pytest.mark.parametrize(
    "node", [{"smt_siblings": siblings(16)}, {"offered_cpus": 8}], ids=["smt", "nomultithread"]
)
def test_savings_are_in_whole_cores(node):
    asked = node.get("offered_cpus", 16)
    request = {"cpus": asked, "cpus_per_task": asked}
    advice = summarize(make_run(Phase(3600, 1), cpus=16, request=request, **node)).recommendation
    assert advice.cpus_per_task == 1
    assert advice.core_hours_saved == pytest.approx(14)


def test_a_request_that_was_rounded_up_is_not_advised_again():
    run = make_run(Phase(600, 0.1), cpus=2, request={"cpus": 1, "cpus_per_task": 1})
    assert not summarize(run).recommendation.core_hours_saved


def test_one_thread_on_each_core_is_what_nomultithread_asked_for():
    request = {"cpus": 8, "cpus_per_task": 8}
    workers = [make_process(pid, 600, 600) for pid in range(2, 10)]
    run = make_run(Phase(600, 8), cpus=16, offered_cpus=8, request=request, processes=workers)
    summary = summarize(run)
    assert (summary.cpu.efficiency, warnings(summary)) == (0.5, [])


@pytest.mark.parametrize("affinity", [range(16), None], ids=["read", "unread"])
def test_a_task_that_used_the_cpus_of_the_others_keeps_them(affinity):
    pool = [make_process(pid, 450, 600, step="0", rank=0, on=affinity) for pid in range(2, 18)]
    request = {"cpus_per_task": None, "tasks": 16}
    summary = summarize(make_run(Phase(600, 12), cpus=16, request=request, processes=pool))
    advice = summary.recommendation
    assert "#SBATCH --ntasks=1" in advice.directives
    assert advice.cpus_per_task >= 12


def test_time_between_many_steps_is_not_called_a_sleep():
    sruns = [make_process(n + 2, 0.01, n + 1, start=n, name="srun") for n in range(100)]
    finding = summarize(make_run(Phase(100, 0.4), cpus=1, processes=sruns)).findings[0]
    assert (finding.id, "one srun" in finding.fix) == ("stalled", True)


def test_a_node_whose_cgroup_worked_did_not_do_nothing():
    def run(kernel_seconds):
        quiet = make_node(Phase(600, 0), cpus=8, name="n2", cgroup=Cgroup(2, kernel_seconds, 1, 0))
        return make_run(nodes=[make_node(Phase(600, 8), cpus=8), quiet])

    assert "unused-nodes" in warnings(summarize(run(1.0)))
    summary = summarize(run(4000.0))
    assert "unused-nodes" not in [finding.id for finding in summary.findings]
    assert not warnings(summary) and not summary.recommendation.directives
    assert "cgroup counted" in summary.verdict


def test_waits_that_were_read_in_turns_make_no_phases():
    workers = [make_process(pid, 300, 600, inspected_cpu_seconds=300) for pid in range(2, 34)]
    node = make_node(Phase(600, 16, waiting=16), cpus=16, processes=workers)
    lumps = node.samples.wait_seconds[np.arange(601) // 60 * 60]
    log = replace(node.samples, wait_seconds=lumps, unread_processes=np.full(601, 30))
    summary = summarize(make_run(nodes=[replace(node, samples=log)]))
    case = build_case(summary.run, summary.cpu, summary.code, Thresholds())
    assert case.account.runnable == pytest.approx(32)


def test_threads_that_were_not_read_are_not_diagnosed():
    process = make_process(2, 600, 600, max_threads=500, thread_cpu_seconds=(), unread=True)
    summary = summarize(make_run(Phase(600, 1), cpus=16, processes=[process]))
    assert not warnings(summary)
    assert "mostly unread" in " ".join(summary.notes)


def test_a_request_that_only_the_agent_would_overflow_is_raised():
    def advice(agent):
        phase, request = Phase(600, 1, memory=180 * MIB), {"memory_per_node_bytes": 200 * MIB}
        run = make_run(phase, cpus=1, request=request, agent_memory_bytes=agent)
        return summarize(run).recommendation.mem

    assert (advice(None), advice(15 * MIB)) == (None, "300M")


def test_memory_by_gpu_does_not_shrink_with_the_cpus():
    request = {"memory_per_gpu_bytes": 8 * GIB, "memory_bytes": 8 * GIB}
    run = make_run(Phase(600, 1, memory=6 * GIB), cpus=16, request=request, memory_bytes=8 * GIB)
    advice = summarize(run).recommendation
    assert (advice.cpus_per_task, advice.mem) == (1, None)
