"""GPUs, Jobstats' figures, billing and lost jobs, and who is blamed for what."""

import base64
import gzip
import json
import math
import tracemalloc

import pytest

from hpcprof.units import GIB
from tests.audit.helpers import SACCT, audited, document, dump, gpu_job, job, only_job, policy
from tests.report.rendering import render

SERIAL = {"AllocCPUS": 64, "TotalCPU": "01:00:00"}


def figures(row, names):
    return tuple(getattr(row, name) for name in names.split())


@pytest.mark.parametrize(
    ("percent", "use", "patterns"),
    [(0, 0, ("zero-gpu",)), (80, 0.2, ("low-gpu",)), (380, 0.95, ())],
)
def test_slurms_gpu_use_is_a_sum_over_the_gpus(percent, use, patterns):
    row = only_job(dump(gpu_job(percent=percent)))
    assert figures(row, "gpu_hours gpu_efficiency gpu_source patterns") == (
        4,
        use,
        "slurm",
        patterns,
    )
    assert row.wasted_gpu_hours == pytest.approx(4 * (1 - use))
    assert row.peak_gpu_memory_bytes == percent << 20


def test_each_step_counts_for_as_long_as_it_ran():
    rows = gpu_job(percent=400, steps=("batch", "0", "1"))
    rows[1]["TRESUsageInTot"] = "cpu=00:00:01,gres/gpumem=0,gres/gpuutil=0,mem=1M"
    rows[2]["Elapsed"], rows[3]["Elapsed"] = "00:15:00", "00:06:00"
    assert only_job(dump(rows)).gpu_efficiency == 0.35
    assert only_job(dump(rows[::-1])).gpu_efficiency == 0.35


def test_the_mean_over_tasks_stands_in_for_their_total():
    rows = gpu_job(step={"NTasks": 4, "TRESUsageInAve": "gres/gpuutil=60,mem=1G"})
    assert only_job(dump(rows, without=["TRESUsageInTot"])).gpu_efficiency == 0.6


def without_readings(step):
    rows = gpu_job(percent=0, steps=("batch", "extern", "0"))
    for row in rows[1:]:
        if row["JobName"] in step:
            row["TRESUsageInTot"] = ""
    return rows


@pytest.mark.parametrize(
    ("rows", "rules"),
    [
        (gpu_job(), ""),
        (without_readings(["0"]), ""),
        (without_readings(["batch", "0"]), ""),
        (gpu_job(percent=0, AllocTRES="cpu=4,gres/gpu:1g.10gb=4,gres/gpu=4,mem=4G"), ""),
        (gpu_job(percent=0, NNodes=2, AllocTRES="cpu=4,gres/gpu=4,mem=4G,node=2"), ""),
        (gpu_job(percent=2**40), ""),
        (gpu_job(percent=0), "partitions: {c*: {gpuutil_works: no}}"),
    ],
    ids=["no reading", "a step unread", "extern alone", "MIG", "one node", "infinite", "policy"],
)
def test_unknown_gpu_use_is_unknown_and_the_job_is_a_gpu_job(rows, rules):
    for row in rows:
        row["TotalCPU"] = "00:30:00"
    result = audited(dump(rows), policy=policy(rules or "{}"))
    [row], [user] = result.every_job(), result.rankings["user"]
    assert figures(row, "gpu_hours gpu_efficiency wasted_gpu_hours") == (4, None, None)
    assert figures(user.usage, "gpu_jobs unrated_gpu_hours over_aim") == (1, 4, [])
    assert "gpu-unknown" in row.flags and "1 GPU job" in render(result, "text")


def test_a_dump_that_cannot_show_gpus_has_no_gpu_hours():
    assert audited(dump(job())).total.gpu_hours is None
    assert audited(dump(job(AllocTRES="cpu=4"))).total.gpu_hours == 0


def comment(nodes=None, **stats):
    node = {"cpus": 4, "total_memory": 4 * GIB, "used_memory": GIB + 1, "total_time": 7200}
    node |= {"gpu_utilization": {"0": 10, "1": 50}, "gpu_used_memory": {"0": GIB, "1": GIB}}
    content = {"gpus": 2, "total_time": 3600, "nodes": {"n1": node | (nodes or {})}} | stats
    return packed(json.dumps(content).encode())


def packed(content):
    return "JS1:" + base64.b64encode(gzip.compress(content)).decode()


def with_comment(text, **cells):
    return dump(job(AdminComment=text, step={"AdminComment": ""}, **cells))


@pytest.mark.parametrize("text", [comment(), f"moved by staff; {comment()} "])
def test_jobstats_has_the_better_figures_and_is_named(text):
    result = audited(with_comment(text))
    [row] = result.every_job()
    assert figures(row, "cpu_efficiency peak_memory_bytes gpus") == (0.5, GIB + 1, 2)
    assert figures(row, "gpu_efficiency gpu_source flags") == (0.3, "jobstats", ("jobstats",))
    assert "from Jobstats" in render(result, "text")


def test_jobstats_rates_a_killed_job_in_a_dump_without_steps():
    content = dump(job(AdminComment=comment(), State="TIMEOUT", TotalCPU="00:00:00", steps=()))
    assert only_job(content).cpu_efficiency == 0.5


@pytest.mark.parametrize(
    ("text", "damaged"),
    [
        ("JS1:Short", False),
        ("JS1:None", False),
        ("moved by staff", False),
        (comment(total_time=90_000), False),
        (comment()[:60], True),
        ("JS1:!!!", True),
        (packed(b"[]"), True),
        (packed(b"[" * 100_000), True),
        (comment({"total_time": "much"}), True),
        (comment({"used_memory": math.nan}), True),
    ],
    ids=range(10),
)
def test_a_comment_of_no_use_leaves_slurms_figures(text, damaged):
    result = audited(with_comment(text))
    assert figures(result.total, "cpu_efficiency memory_efficiency") == (0.75, 0.75)
    assert any("Jobstats" in note for note in result.notes) == damaged


def test_jobstats_figures_for_only_some_nodes_or_gpus_are_not_taken():
    assert only_job(with_comment(comment(), NNodes=2)).cpu_efficiency == 0.75
    row = only_job(with_comment(comment(gpus=4)))
    assert figures(row, "cpu_efficiency gpus gpu_efficiency") == (0.5, 4, None)


def test_of_two_records_of_a_job_the_one_with_the_comment_is_kept():
    assert only_job(with_comment(""), with_comment(comment())).gpu_source == "jobstats"


def test_a_comment_is_bounded_when_unpacked():
    content = with_comment(packed(b" " * (100 << 20)))
    tracemalloc.start()
    result = audited(content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40 << 20 and "over 4 MiB" in result.notes[0] and result.total.rated_jobs == 1


def test_json_has_the_gpu_use_and_the_comment_too():
    stored = json.loads((SACCT / "sacct.json").read_text())
    first, second = [job for job in stored["jobs"] if job["time"]["elapsed"] > 1][:2]
    first["comment"]["administrator"] = comment(
        {"total_time": 1}, total_time=first["time"]["elapsed"]
    )
    second["tres"]["allocated"].append({"type": "gres", "name": "gpu", "count": 2})
    second["steps"][1:] = []
    second["steps"][0]["time"]["elapsed"] = second["time"]["elapsed"]
    second["steps"][0]["tres"]["requested"]["total"] += [
        {"type": "gres", "name": "gpuutil", "count": 150}
    ]
    rows = audited(json.dumps({"jobs": [first, second]})).every_job()
    assert {row.gpu_source: row.gpu_efficiency for row in rows} == {"jobstats": 0.3, "slurm": 0.75}


def test_slurm_24_11_gives_the_same_answers_from_text_and_json():
    text, data = (document(SACCT / f"slurm-24.11.{form}.gz") for form in ("txt", "json"))

    def ended(report):
        # The two were dumped seconds apart, while jobs 67 to 69 ran. JSON's dates need a time zone.
        rows = (row | {"rank": None, "start": None} for row in report["rows"])
        return [row for row in rows if row["job_id"] not in ("67", "68", "69")]

    assert ended(text) == ended(data) and len(ended(text)) > 50


@pytest.mark.parametrize(
    ("rows", "billing", "wasted"),
    [
        (gpu_job(percent=0), 132, 1 + 128),
        (gpu_job(percent=300), 132, 32),
        (gpu_job(), 132, None),
        (job(AllocTRES="billing=8,cpu=4,mem=4G"), 8, 2),
        (job(AllocTRES="billing=2,cpu=4,mem=4G"), 2, 0.5),
        (job(AllocTRES="billing=104,cpu=4,mem=300G"), 104, 1 + 99),
        (job(AllocTRES="cpu=4,mem=4G"), None, None),
        (job(AllocTRES="billing=1E60,cpu=4,mem=4G"), None, None),
    ],
)
def test_waste_is_weighted_by_billing(rows, billing, wasted):
    total = audited(dump(rows)).total
    assert (total.billing_hours, total.wasted_billing_hours) == pytest.approx((billing, wasted))


def test_billing_of_unknown_use_does_not_thin_out_the_wasted_share():
    jobs = gpu_job(1, percent=0, TotalCPU="04:00:00"), gpu_job(2)
    result = audited(dump(*jobs), rank="billing")
    assert result.total.billing_hours == 264 and "97% of the amount" in result.verdict
    assert "97% of 132 billing-hours" in render(result, "text")


def test_core_hours_by_final_state_whether_or_not_their_use_is_known():
    ends = ["COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "CANCELLED by 7", "NODE_FAIL"]
    content = dump(
        *(job(n, State=end, AllocCPUS=n, TotalCPU="00:00:00") for n, end in enumerate(ends, 1))
    )
    result = audited(content)
    assert (result.total.lost_jobs, result.total.lost_core_hours) == (3, 2 + 3 + 4)
    assert [(row.state, row.core_hours) for row in result.states if not row.lost] == [
        ("NODE_FAIL", 6),
        ("CANCELLED", 5),
        ("COMPLETED", 1),
    ]
    assert audited(dump(job(), without=["State"])).total.lost_core_hours is None


def test_like_jobs_that_die_again_and_again_are_a_pattern():
    ours = [job(n, State="FAILED", JobName=f"fit{n}") for n in (1, 2, 3)]
    others = [job(4, State="FAILED"), job(5, State="FAILED", User="bo", JobName="fit5")]
    [found] = audited(dump(*ours, *others, job(6, JobName="fit6"))).patterns
    assert (found.id, found.jobs, found.amount, found.users) == (
        "repeated-failure",
        3,
        12,
        ("ada",),
    )
    assert audited(dump(*ours[:2])).patterns == ()
    assert audited(dump(*ours, *(job(n, JobName="fit") for n in range(10, 30)))).patterns == ()


MIXED = dump(
    job(1, User="cpu", AllocTRES="billing=64,cpu=64,mem=4G", **SERIAL),
    job(2, User="memory", TotalCPU="04:00:00", AllocTRES="billing=4,cpu=4,mem=100G"),
    gpu_job(
        3,
        User="gpu",
        percent=0,
        TotalCPU="04:00:00",
        AllocTRES="billing=12,cpu=4,gres/gpu=4,mem=4G",
    ),
    gpu_job(4, User="billing", percent=100, TotalCPU="04:00:00"),
    job(5, User="lost", State="FAILED", TotalCPU="04:00:00", AllocTRES="billing=4,cpu=4,mem=4G"),
)


@pytest.mark.parametrize("rank", ["cpu", "memory", "gpu", "billing", "lost"])
def test_each_rank_puts_its_own_worst_first(rank):
    result = audited(MIXED, rank=rank)
    assert result.rankings["user"][0].name == next(result.every_job()).user == rank
    assert render(result, "text").split("By user")[1].splitlines()[2].split()[0] == rank


@pytest.mark.parametrize(
    ("rows", "lead", "start"),
    [
        (job(2, **SERIAL), "cpu", "64.0 core-hours were wasted"),
        (gpu_job(2, percent=0), "gpu", "4.0 GPU-hours were wasted"),
        (job(2, ReqMem="1500G"), "memory", "1,498 GiB-hours were wasted"),
        (job(2, State="TIMEOUT"), "lost", "4.0 core-hours were lost: 1 job timed out."),
    ],
)
def test_the_largest_waste_leads_and_ranks_stay_by_cpu(rows, lead, start):
    result = audited(dump(job(1), rows))
    assert (result.lead, result.rank) == (lead, "cpu") and result.verdict.startswith(start)
    assert start.split(":")[0] in render(result, "html")


def test_a_large_efficient_user_is_not_the_worst_and_each_has_a_reason():
    large = job(1, User="large", AllocCPUS=4000, TotalCPU="3800:00:00")
    result = audited(dump(large, job(2, User="small", **SERIAL)))
    assert [row.name for row in result.rankings["user"]] == ["large", "small"]
    text = " ".join(render(result, "text").split())
    assert text.index("small") < text.index("large") and "accounts for" not in text
    assert "small Used 2% of the CPU time and wasted 63.0 core-hours, mostly in serial jobs" in text
    assert "large Efficient: used 95% of the CPU time" in text
    assert [row.job_id for row in result.worst_jobs("cpu", True)] == ["2"]


def memory(peak, requested, usage=""):
    step = {"MaxRSS": peak, "TRESUsageInTot": f"mem={peak}{usage}"}
    return job(ReqMem=requested, step=step, **SERIAL)


@pytest.mark.parametrize(
    ("rows", "excused"),
    [
        (gpu_job(percent=380, **SERIAL), 63),
        (gpu_job(percent=40, **SERIAL), 0),
        (gpu_job(**SERIAL), 63),
        (gpu_job(AllocCPUS=64, TotalCPU="00:00:01"), 0),
        (memory("250G", "4Gc"), 63),
        (memory("128G", "2Gc"), 63),
        (memory("400G", "500G"), 63),
        (memory("100G", "256G"), 0),
        (job(AllocCPUS=64, TotalCPU="00:00:01", ReqMem="500G", step={"MaxRSS": "400G"}), 0),
    ],
)
def test_cores_beside_a_busy_gpu_or_held_for_memory_are_not_blamed(rows, excused):
    total = audited(dump(rows)).total
    assert total.excused_core_hours == excused and total.wasted_core_hours >= 63
    assert total.wastes["cpu"].over_aim == (not excused)


@pytest.mark.parametrize(
    ("rows", "rules", "doubtful"),
    [
        (memory("400G", "500G", ",vmem=0"), "", True),
        (memory("499G", "500G"), "", True),
        (memory("400G", "500G"), "maxrss_includes_cache: true", True),
        (memory("400G", "500G", ",vmem=410G"), "", False),
        (memory("499G", "500G", ",vmem=0"), "maxrss_includes_cache: false", False),
    ],
)
def test_a_peak_that_may_be_page_cache_makes_no_job_memory_bound(rows, rules, doubtful):
    result = audited(dump(rows), policy=policy(f"exempt: {{memory_bound_jobs: true}}\n{rules}"))
    [row] = result.every_job()
    assert (row.exempt, row.excused_core_hours) == ((None, 0) if doubtful else ("memory-bound", 63))
    assert ("page cache" in " ".join(render(result, "text").split())) == doubtful


def test_the_peak_of_one_of_several_steps_at_once_is_not_held_against_the_request():
    assert only_job(dump(job(ReqMem="64G", steps=("batch", "0", "1")))).patterns == ()


@pytest.mark.parametrize("limit", ["UNLIMITED", "Partition_Limit", "365-00:00:00"])
def test_no_time_limit_is_no_time_efficiency(limit):
    result = audited(dump(job(Timelimit=limit)))
    assert (result.total.time_efficiency, result.total.patterns) == (None, {})


def test_thresholds_and_prices_by_partition():
    rules = policy(
        """
        cost_per_core_hour: 1
        partitions:
          gpu-*: {cost_per_gpu_hour: 10, thresholds: {gpu_efficiency: 20%}}
          viz, debug: {cost_per_core_hour: 0.5, thresholds: {cpu_efficiency: 50%}}
        """
    )
    content = dump(
        job(1),
        job(2, User="bo", Partition="viz"),
        gpu_job(3, User="cy", Partition="gpu-a", percent=100),
    )

    def outcome(rules):
        rows = audited(content, policy=rules).rankings["user"]
        return [(row.usage.wasted_cost, len(row.usage.over_aim)) for row in rows]

    assert outcome(rules) == [(1, 1), (0.5, 0), (31, 0)]
    assert outcome(rules.with_core_price(2)) == [(2, 1), (2, 0), (32, 0)]
