"""Who comes first, the patterns that jobs show, and the trend."""

from datetime import date, datetime

import pytest

from hpcprof.audit.selection import Selection
from hpcprof.errors import HpcprofError
from tests.audit.helpers import audited, dump, job, only_job

# ada wastes 1 + 90 of 104 core-hours, and bo 3 of 4.
CLUSTER = dump(
    job(1),
    job(2, AllocCPUS=100, TotalCPU="10:00:00", Partition="big", Start="2026-03-15T23:30:00"),
    job(3, User="bo", Account="art", TotalCPU="01:00:00"),
    job(4, User="cy", State="RUNNING"),
)


def test_rankings_go_by_waste_and_weigh_by_core_hours():
    result = audited(CLUSTER)
    ranked = {
        by: [(row.name, row.rank, row.usage.wasted_core_hours) for row in rows]
        for by, rows in result.rankings.items()
    }
    assert ranked == {
        "user": [("ada", 1, 91), ("bo", 2, 3), ("cy", None, None)],
        "account": [("lab", 1, 91), ("art", 2, 3)],
        "partition": [("big", 1, 90), ("cpu", 2, 4)],
    }
    assert result.rankings["user"][0].usage.cpu_efficiency == pytest.approx(13 / 104)
    assert [row.job_id for row in result.top_jobs] == ["2", "3", "1"]


def test_the_verdict_says_how_much_whose_and_what_is_unknown():
    assert audited(CLUSTER + "stray words\n").verdict == (
        "94.0 core-hours were wasted: 87% of the CPU time allocated to 3 jobs. "
        "1 of 3 users accounts for 97% of that. The use of another 4.0 core-hours is unknown. "
        "Some of the input could not be read."
    )


def test_memory_and_time_are_weighted_too():
    total = audited(dump(job(1), job(2, ReqMem="60G", Timelimit="10:00:00"))).total
    assert (total.wasted_gib_hours, total.unused_limit_core_hours) == pytest.approx((58, 40))
    assert (total.memory_efficiency, total.time_efficiency) == pytest.approx((6 / 64, 8 / 48))


def test_a_job_counts_in_the_week_that_it_ended():
    weeks = [(week.monday, week.usage.wasted_core_hours) for week in audited(CLUSTER).weeks]
    assert weeks == [(date(2026, 3, 2), 4), (date(2026, 3, 16), 90)]


def test_an_array_is_ranked_as_one_and_listed_by_task():
    result = audited(dump(*(job(f"7_{i}") for i in range(3)), job(8, TotalCPU="02:00:00")))
    folded = [(row.job_id, row.tasks, row.wasted_core_hours) for row in result.top_jobs]
    assert folded == [("7_*", 3, 3), ("8", 1, 2)]
    assert [row.job_id for row in result.every_job()] == ["8", "7_0", "7_1", "7_2"]


SRUN = {"steps": ("0", "batch")}


@pytest.mark.parametrize(
    ("cells", "pattern"),
    [
        ({}, None),
        ({"TotalCPU": "59:00.000"}, "serial"),
        ({"TotalCPU": "59:00.000", "AllocCPUS": 2, "step": {"MaxRSS": "2G"}}, None),
        ({"TotalCPU": "59:00.000", "AllocTRES": "cpu=4,gres/gpu=1"}, None),
        ({"TotalCPU": "59:00.000", "ReqMem": "20G", "step": {"MaxRSS": "19G"}}, None),
        ({"TotalCPU": "00:10.000"}, "zero-cpu"),
        ({"TotalCPU": "00:00.010", "Elapsed": "00:00:30"}, None),
        ({"NNodes": 4, **SRUN}, "spread"),
        ({"NNodes": 2, "AllocCPUS": 16, **SRUN}, None),
        ({"ReqMem": "64G"}, "excess-memory"),
        ({"step": {"MaxRSS": "100M"}}, None),
        ({"ReqMem": "64G", "State": "OUT_OF_MEMORY"}, None),
        ({"Timelimit": "2-00:00:00"}, "excess-time"),
        ({"Timelimit": "2-00:00:00", "State": "FAILED"}, None),
        ({"Timelimit": "UNLIMITED"}, None),
    ],
)
def test_patterns(cells, pattern):
    assert only_job(dump(job(**cells))).patterns == ((pattern,) if pattern else ())


def test_a_pattern_names_its_size_and_its_users():
    serial = {"TotalCPU": "01:00:00"}
    [found] = audited(dump(job(1, **serial), job(2, User="bo", AllocCPUS=8, **serial))).patterns
    assert (found.id, found.jobs, found.amount, found.users) == ("serial", 2, 10, ("bo", "ada"))


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        (Selection(users=("bo", "cy")), {"3", "4"}),
        (Selection(accounts=("ART",)), {"3"}),
        (Selection(users=("ada",), partitions=("cpu",)), {"1"}),
        (Selection(since=datetime(2026, 3, 16)), {"2", "4"}),
        (Selection(until=datetime(2026, 3, 15)), {"1", "3", "4"}),
    ],
)
def test_choosing_jobs(selection, ids):
    result = audited(CLUSTER, selection=selection)
    assert {row.job_id for row in result.every_job()} == ids and result.notes == ()


def test_a_choice_that_cannot_work_is_said():
    assert "--user" in audited(CLUSTER, selection=Selection(users=("ada", "ado"))).notes[0]
    with pytest.raises(HpcprofError, match="names no account"):
        audited(dump(job(), without=["Account"]), selection=Selection(accounts=("lab",)))


def test_a_group_of_one_job_has_that_jobs_efficiency():
    result = audited(dump(job(AllocCPUS=4, Elapsed="10:00:00", TotalCPU="17:00:00")))
    assert result.total.cpu_efficiency == result.top_jobs[0].cpu_efficiency == 0.425
