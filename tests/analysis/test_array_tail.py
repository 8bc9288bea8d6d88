"""A few long tasks in an array are named and explained; scatter and others' load are not."""

import random
from dataclasses import replace

import pytest

from tests.analysis.builders import Phase, make_array, make_run

USUAL = Phase(600, 1)


def task(number, phase=USUAL, count=20, node="n1", state="COMPLETED", sources=None):
    job = {"id": f"77_{number}", "array_task_id": number, "array_task_count": count}
    job |= {"state": state, "started_at": 1e9}
    request = {"time_limit_seconds": 7200}
    return make_run(
        phase, cpus=1, name=node, interval=300, job=job, request=request, sources=sources
    )


def array(*special, count=20):
    runs = {number: task(number, count=count) for number in range(count)}
    return make_array("77", (runs | {run.job.array_task_id: run for run in special}).values())


def tail_of(summary):
    return next((f.finding for f in summary.findings if f.finding.id == "long-tail"), None)


@pytest.mark.parametrize("count", [4, 20, 200])
def test_a_task_with_more_work_leads_the_verdict(count):
    summary = array(task(2, Phase(3600, 1), count), count=count)
    found = tail_of(summary)
    assert (summary.lead, summary.verdict, summary.healthy) == (found, found.message, False)
    assert found.severity == "warning"
    assert found.message.startswith("Task 2 took") and "finishing time" in found.message
    assert "6.0x the typical CPU time, so it had more work" in found.evidence
    assert "about 6 parts" in found.fix and "(--array=2 --time=01:30:00)" in found.fix
    assert f"(--array=0-1,3{f'-{count - 1}' * (count > 4)} --time=00:15:00)" in found.fix
    assert [each.task_id for each in summary.tasks if each.finding == "long-tail"] == [2]


def test_a_task_that_waited_is_not_told_to_split():
    found = tail_of(array(task(2, Phase(3600, 1 / 6))))
    assert "extra time waiting" in found.evidence
    assert found.fix.startswith("Find what task 2 waited for (hpcprof report 77_2)")


def test_a_slow_node_is_blamed_only_if_all_its_tasks_are_long():
    slow = [task(number, Phase(2400, 1), node="n9") for number in (3, 4, 11)]
    assert "--exclude=n9" in tail_of(array(*slow)).fix
    assert "--array=3-4,11 " in tail_of(array(*slow, task(0, node="n9"))).fix
    assert "may just be slower" in tail_of(array(slow[0])).evidence


def test_others_load_is_no_tail_and_hides_none():
    assert tail_of(array(task(2, Phase(3600, 1 / 6, waiting=5 / 6)))) is None
    crowded = [task(number, Phase(2400, 0.25, waiting=0.75)) for number in range(10, 20)]
    assert tail_of(array(*crowded, task(2, Phase(3600, 1)))).message.startswith("Task 2 ")


def test_with_queueing_unknown_only_more_work_counts():
    def unmeasured(phase):
        return task(2, replace(phase, waiting=float("nan")))

    assert tail_of(array(unmeasured(Phase(3600, 1 / 6)))) is None
    assert tail_of(array(unmeasured(Phase(3600, 1))))


@pytest.mark.parametrize("count", [5, 30, 100])
@pytest.mark.parametrize("seed", range(3))
def test_ordinary_scatter_is_no_tail(count, seed):
    draw = random.Random(seed)
    for seconds in (lambda: 600 * draw.lognormvariate(0, 0.3), lambda: draw.uniform(200, 1000)):
        runs = [task(number, Phase(seconds(), 1), count) for number in range(count)]
        assert tail_of(make_array("77", runs)) is None


def test_a_brief_wait_among_brief_tasks_is_no_tail():
    usual = [task(number, Phase(1, 1), 8) for number in range(1, 8)]
    assert tail_of(make_array("77", [task(0, Phase(4, 0.25), 8), *usual])) is None
    assert tail_of(make_array("77", [task(0, Phase(4, 1), 8), *usual]))


def test_two_kinds_of_task_are_no_tail():
    assert tail_of(array(*(task(number, Phase(3600, 1)) for number in range(10)))) is None


def test_a_task_that_timed_out_gets_twice_the_limit():
    summary = array(task(2, Phase(7200, 1), state="TIMEOUT"))
    assert summary.verdict.startswith("1 of 20 tasks did not complete: 2. Task 2 had run for")
    assert "(--array=2 --time=04:00:00)" in summary.lead.fix


def test_the_rest_are_not_listed_while_some_have_no_record():
    found = tail_of(array(task(2, Phase(3600, 1), count=30)))
    assert found.fix.endswith("the rest (--time=00:15:00).")


def test_a_script_that_divides_by_the_arrays_size_is_warned():
    sources = {"job.sh": "./part $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT"}
    assert (
        "changes $SLURM_ARRAY_TASK_COUNT"
        in tail_of(array(task(2, Phase(3600, 1), sources=sources))).fix
    )
