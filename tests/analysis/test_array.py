import pytest

from hpcprof.analysis.summary import summarize
from hpcprof.units import GIB
from tests.analysis.builders import Phase, make_array, make_run

REQUEST = {"memory_per_node_bytes": 32 * GIB, "time_limit_seconds": 8 * 3600}


def task(number, seconds=600, cores=1, gibibytes=1, count=20, **job):
    job |= {"id": f"77_{number}", "array_task_id": number, "array_task_count": count}
    phase = Phase(seconds, cores, memory=gibibytes * GIB)
    return make_run(phase, cpus=8, interval=30, job=job, request=REQUEST)


def array(*special, numbers=range(20), **fields):
    runs = {number: task(number, 600 + number % 20, **fields) for number in numbers}
    runs |= {run.job.array_task_id: run for run in special}
    return make_array("77", iter(runs.values()))


def test_a_cause_that_all_tasks_share_is_told_once():
    summary = array()
    assert summary.efficiency == pytest.approx(1 / 8)
    assert (summary.findings[0].finding.id, summary.findings[0].tasks) == ("serial", 20)
    assert summary.verdict.startswith("All 20 tasks")
    spread = summary.elapsed_spread
    assert (spread.minimum, spread.median, spread.maximum) == (600, 609.5, 619)
    assert summary.outliers == ()
    assert summary.recommendation.core_hours_saved == pytest.approx(7 * 20 * 609.5 / 3600)


def test_a_finding_about_the_request_quotes_the_advice_for_the_whole_array():
    summary = array(cores=8, gibibytes=28)
    assert [found.finding.id for found in summary.findings] == ["time-overrequest"]
    assert summary.findings[0].finding.fix == f"Request --time={summary.recommendation.time}."


def test_the_advice_covers_the_most_demanding_task():
    summary = array(task(3, seconds=3600), task(5, gibibytes=10), task(7, cores=4))
    advice = summary.recommendation
    assert (advice.cpus_per_task, advice.mem, advice.time) == (4, "12G", "01:30:00")
    assert {(outlier.task_id, outlier.metric) for outlier in summary.outliers} == {
        (3, "elapsed_seconds"),
        (5, "peak_memory_bytes"),
        (7, "cpu_efficiency"),
    }
    assert not any("--cpus-per-task=1" in found.finding.fix for found in summary.findings)
    alone = summarize(task(3)).findings[0]
    assert ", or request --cpus-per-task=1" in alone.fix
    tail, shared, *_ = (found.finding for found in summary.findings)
    assert summary.verdict.startswith(f"{tail.message} ") and shared.id in summary.verdict
    assert shared.fix == alone.fix.partition(", or request")[0] + "."


@pytest.mark.parametrize(
    ("state", "directive"), [("OUT_OF_MEMORY", "--mem=64G"), ("TIMEOUT", "--time=16:00:00")]
)
def test_one_task_killed_at_a_limit_raises_it_and_lowers_nothing(state, directive):
    summary = array(task(4, state=state))
    assert summary.recommendation.directives == (f"#SBATCH {directive}",)
    assert summary.failed_task_ids == (4,)
    assert summary.verdict.startswith("1 of 20 tasks did not complete: 4.")


def test_a_task_that_failed_at_once_is_no_outlier_and_is_owned_up_to():
    summary = array(task(4, seconds=2, state="FAILED", exit_code=1))
    assert summary.states == {"COMPLETED": 19, "FAILED": 1}
    assert summary.outliers == ()
    assert "leaving aside the 1" in summary.recommendation.explanation


@pytest.mark.parametrize(
    ("numbers", "count", "named"),
    [
        ([0, 1, 3, 4], 5, (2,)),
        ([0, 10, 30, 40], 5, (20,)),
        ([1, 2, 3], 9, ()),
        ([1, 2, 500, 10**9], 5, ()),
    ],
)
def test_missing_tasks_are_counted_and_named_where_that_is_possible(numbers, count, named):
    summary = array(numbers=numbers, count=count)
    assert (summary.missing_tasks, summary.missing_task_ids) == (count - len(numbers), named)
    assert summary.recommendation.directives == ()
    assert "no record" in summary.notes[0]


def test_a_requeued_task_counts_once():
    runs = [task(0, attempt=2, count=1), task(0, state="CANCELLED", count=1)]
    assert [(t.attempt, t.state) for t in make_array("77", runs).tasks] == [(2, "COMPLETED")]
