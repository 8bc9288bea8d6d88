"""A site's policy: how it is read, and what it changes."""

import re

import pytest

from hpcprof.audit.measures import FLAGS, UNKNOWN
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.policy import Policy
from hpcprof.errors import HpcprofError
from hpcprof.slurm.sacct import DUMP_COMMAND
from tests.audit.helpers import audited, dump, job, only_job, policy
from tests.support import ROOT


@pytest.mark.parametrize(
    ("rule", "cells", "reason"),
    [
        ("users: [bo]", {"User": "bo"}, "user"),
        ("accounts: art", {"Account": "art"}, "account"),
        ("partitions: [test-*]", {"Partition": "test-arm"}, "partition"),
        ("qos: Urgent", {"QOS": "urgent"}, "qos"),
        ("gpu_jobs: yes", {"AllocTRES": "cpu=4,gres/gpu=1"}, "gpu"),
        ("memory_bound_jobs: true", {"ReqMem": "20G", "step": {"MaxRSS": "16G"}}, "memory-bound"),
        ("shorter_than: 1h", {"Elapsed": "00:30:00", "TotalCPU": "01:00:00"}, "short"),
    ],
)
def test_an_exempt_job_is_in_no_sum_and_is_stated(rule, cells, reason):
    result = audited(dump(job(1), job(2, **cells)), policy=policy(f"exempt:\n  {rule}"))
    assert (result.total.jobs, result.total.wasted_core_hours) == (1, 1)
    assert [(it.id, it.jobs, it.wasted_core_hours) for it in result.exempted] == [(reason, 1, 1)]
    assert [(row.rank, row.exempt) for row in result.every_job()] == [(1, None), (None, reason)]


@pytest.mark.parametrize("by", ["user", "job"])
def test_waste_under_the_floor_is_unranked_and_stated(by):
    content = dump(job(1), job(2, User="bo", TotalCPU="01:00:00"))
    result = audited(content, by=by, policy=policy("floor_core_hours: 2"))
    assert [(row.name, row.rank) for row in result.rankings["user"]] == [("bo", 1), ("ada", None)]
    assert [row.job_id for row in result.top_jobs] == ["2"]
    assert result.total.wasted_core_hours == 4 and f"leaves out 1 {by}" in result.notes[0]


def test_thresholds_decide_the_patterns():
    strict = policy("thresholds: {memory_efficiency: 90%, min_unused_memory: 500M}")
    assert only_job(dump(job()), policy=strict).patterns == ("excess-memory",)


def test_a_price_gives_costs():
    content = dump(job(TotalCPU="02:00:00"))
    result = audited(content, policy=policy("cost_per_core_hour: 0.25"))
    assert (result.total.wasted_cost, result.top_jobs[0].wasted_cost) == (0.5, 0.5)
    assert audited(content).total.wasted_cost is None


@pytest.mark.parametrize(
    "typed",
    [
        "Floor: 5\nExemptions:\n  Shorter-Than: 90 min\n  GPU: Yes\n  users: ada, 007\n",
        "\ufefffloor_core_hours: '5'\r\nexempt:\r\n\tshorter_than: 1:30:00\r\n\tgpu_jobs: on\r\n"
        "\tusers:\r\n\t- ada\r\n\t- 007\r\n",
    ],
)
def test_a_policy_as_people_type_it(typed):
    clean = (
        "{floor_core_hours: 5, exempt: {shorter_than: 1.5h, gpu_jobs: true, users: [ada, '007']}}"
    )
    assert policy(typed) == policy(clean) != Policy()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("exempt:\n  shorter_than: 10", "line 2: shorter_than: expected a time with its unit"),
        ("thresholds:\n  min_unused_memory: 4", "line 2: min_unused_memory: expected a size"),
        ("thresholds:\n  cpu_efficiency: 180", "such as 50% or 0.5"),
        ("thresholds:\n  cpu_efficiency: 180%", "such as 50% or 0.5"),
        ("cost_per_core_hour: -1", "0 or more"),
        ("cost_per_core_hour: 0,02", "expected a number"),
        ("exempts: {}", "'exempt'"),
    ],
)
def test_a_mistake_is_named(typed, message):
    with pytest.raises(HpcprofError, match=message):
        policy(typed)


@pytest.mark.parametrize("share", ["60", "60%", "0.6"])
def test_a_share_is_typed_as_on_the_command_line(share):
    found = policy(f"min_wasted_core_hours: 50\nthresholds:\n  cpu_efficiency: {share}")
    assert (found.floor_core_hours, found.thresholds.cpu_efficiency) == (50, 0.6)


def test_the_manual_has_the_usual_thresholds_the_dump_command_and_every_id():
    manual = (ROOT / "docs/audit.md").read_text()
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", manual)
    assert policy(example).thresholds == Policy().thresholds and DUMP_COMMAND in manual
    ids = [*UNKNOWN, *FLAGS, *(kind.id for kind in KINDS)]
    assert [name for name in ids if f"| `{name}` |" not in manual] == []
