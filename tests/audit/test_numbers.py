"""A job's figures, held against seff and against arithmetic."""

import csv
import re

import pytest

from hpcprof.units import GIB, MIB
from tests.audit.helpers import SACCT, audited, document, dump, job, only_job
from tests.support import ROOT

PUBLIC = ROOT.parent / "shared/data/sacct/public"
WHOLE_DUMPS = [
    "all-fields.psv",
    "all-fields.trailing-pipe.psv",
    "all-fields.noconvert.us-delimited.txt",
    "sacct.json",
]


def seff():
    """By job id: CPU and memory efficiency as seff printed them, for the jobs that ran."""
    parts = {"21": "21+0", "22": "21+1"}
    for report in (SACCT / "seff.txt").read_text().split("\n\n"):
        found = dict(re.findall(r"(?m)^([^:]+): (.*)$", report))
        if found.get("Job Wall-clock time", "00:00:00") != "00:00:00":
            cpu, memory = (float(found[f"{x} Efficiency"].split("%")[0]) for x in ("CPU", "Memory"))
            yield parts.get(found["Job ID"], found["Job ID"]), cpu / 100, memory / 100


@pytest.mark.parametrize("name", [*WHOLE_DUMPS, "fixed-width.txt"])
def test_cpu_efficiency_agrees_with_seff(name):
    rows = {row.job_id: row for row in audited(SACCT / name).every_job()}
    expected = {job_id: cpu for job_id, cpu, _ in seff()}
    assert len(rows) == 23 and len(expected) == 16
    rated = {job_id: row.cpu_efficiency for job_id, row in rows.items() if row.rank}
    assert rated == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("name", WHOLE_DUMPS)
def test_memory_follows_current_seff(name):
    rows = {row.job_id: row for row in audited(SACCT / name).every_job()}
    # This seff is from before 24.05.5, and guesses at jobs of several tasks or with no sample.
    expected = {job_id: memory for job_id, _, memory in seff() if job_id not in ("9", "16", "19")}
    assert {job_id: rows[job_id].memory_efficiency for job_id in expected} == pytest.approx(
        expected, abs=1e-4
    )
    assert rows["19"].peak_memory_bytes == 246_796_288  # not MaxRSS times four tasks
    assert rows["16"].peak_memory_bytes == 16_605_184
    assert rows["9"].memory_efficiency is None
    assert rows["20"].flags == ("memory-over-request",)


@pytest.mark.parametrize("name", WHOLE_DUMPS[1:])
def test_every_layout_of_the_same_jobs_gives_the_same_audit(name):
    ours, theirs = (document(SACCT / file) for file in (name, WHOLE_DUMPS[0]))
    for row in (*ours["rows"], *theirs["rows"]):
        row["start"] = row["start"] is not None  # JSON's depends on the time zone here
    assert (ours["rows"], ours["total"]) == (theirs["rows"], theirs["total"])
    assert "a|b c é名" in [row["name"] for row in ours["rows"]]


def test_all_layouts_together_count_each_job_once():
    names = ["allocations-only.psv", "fixed-width.txt", *WHOLE_DUMPS[:3]]
    together, alone = audited(*(SACCT / name for name in names)), audited(SACCT / WHOLE_DUMPS[0])
    assert together.total.rated_jobs == alone.total.rated_jobs
    assert together.total.wasted_core_hours == pytest.approx(alone.total.wasted_core_hours)


def test_allocations_alone_are_unknown_and_unranked():
    result = audited(SACCT / "allocations-only.psv")
    assert result.total.wasted_core_hours is None and result.top_jobs == ()
    assert {(row.cpu_efficiency, row.rank) for row in result.every_job()} == {(None, None)}
    assert "sacct -X" in result.verdict


def test_steps_are_not_counted_twice():
    row = only_job(dump(job(steps=("batch", "extern", "0", "1"))))
    assert (row.cpu_efficiency, row.wasted_core_hours, row.core_hours) == (0.75, 1, 4)
    assert (row.memory_efficiency, row.wasted_gib_hours, row.time_efficiency) == (0.75, 1, 0.5)


ZERO = {"TotalCPU": "00:00:00"}


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (job(State="RUNNING", **ZERO), "running"),
        (job(State="RUNNING"), "running"),
        (job(State="PENDING", Elapsed="00:00:00", steps=(), **ZERO), "not-started"),
        (job(State="TIMEOUT", **ZERO), "killed"),
        (job(State="CANCELLED by 1000", TotalCPU="00:00.003"), "killed"),
        (job(State="FAILED", step={"State": "CANCELLED"}, **ZERO), "killed"),
        (job(steps=(), **ZERO), "no-steps"),
        (job(TotalCPU=""), "not-recorded"),
        (job(step={"TRESUsageInTot": ""}, **ZERO), "not-recorded"),
        (job(TotalCPU="05:00:00"), "impossible"),
        (job(Elapsed="49710-06:28:15"), "impossible"),
    ],
)
def test_what_slurm_does_not_know_is_unknown(rows, reason):
    result = audited(dump(rows, job(2)))
    known, row = result.every_job()
    assert (row.unknown, row.cpu_efficiency, row.wasted_core_hours, row.rank) == (
        reason,
        *[None] * 3,
    )
    assert result.top_jobs == (known,) and result.total.wasted_core_hours == 1
    assert [(tally.id, tally.jobs) for tally in result.unknown] == [(reason, 1)]


@pytest.mark.parametrize(
    "rows",
    [
        job(**ZERO),
        job(State="FAILED", TotalCPU="00:00.004"),
        job(State="TIMEOUT", TotalCPU="00:00.004", step={"TRESUsageInTot": "cpu=00:00:00,mem=1M"}),
    ],
)
def test_a_true_zero_is_zero(rows):
    row = only_job(dump(rows))
    assert (row.cpu_efficiency, row.wasted_core_hours, row.patterns) == (0, 4, ("zero-cpu",))


def test_zero_is_true_where_only_the_step_rows_were_taken_out():
    worst, _ = audited(dump(job(1, steps=()), job(2, steps=(), **ZERO))).every_job()
    assert (worst.job_id, worst.cpu_efficiency) == ("2", 0)


def test_a_site_that_records_no_cpu_time_has_no_waste_on_record():
    result = audited(dump(*(job(number, **ZERO) for number in range(1, 30))))
    assert [(tally.id, tally.jobs) for tally in result.unknown] == [("not-recorded", 29)]


@pytest.mark.parametrize("cells", [ZERO, {"State": "TIMEOUT", "TotalCPU": "00:02.000"}])
def test_samples_stand_in_where_total_cpu_missed_the_work(cells):
    row = only_job(dump(job(step={"TRESUsageInTot": "cpu=02:00:00,energy=0,mem=1G"}, **cells)))
    assert (row.cpu_efficiency, row.flags) == (0.5, ("sampled-cpu",))


def test_a_job_on_several_nodes_without_srun_is_flagged():
    cells = {"NNodes": 4, "AllocCPUS": 64, "TotalCPU": "15:00:00"}
    assert only_job(dump(job(**cells))).flags == ("first-node-only", "first-node-memory")
    assert only_job(dump(job(steps=("batch", "0"), **cells))).flags == ()


def test_one_nodes_memory_is_not_held_against_the_request_of_all():
    row = only_job(dump(job(NNodes=4, AllocCPUS=64, TotalCPU="60:00:00", ReqMem="400G")))
    assert (row.flags, row.wasted_gib_hours, row.patterns) == (("first-node-memory",), None, ())


@pytest.mark.parametrize(
    ("written", "size"),
    [("2Gc", 8 * GIB), ("2Gn", 4 * GIB), ("2.50G", 2560 * MIB), ("0n", None), ("0?", None)],
)
def test_requested_memory(written, size):
    assert only_job(dump(job(ReqMem=written, NNodes=2))).requested_memory_bytes == size


def test_memory_is_the_largest_step_over_all_its_tasks():
    rows = job(steps=("batch", "0"), step={"MaxRSS": "512M"})
    rows[2]["NTasks"] = 4
    assert only_job(dump(rows)).peak_memory_bytes == 2 * GIB


def test_other_columns_stand_in_for_the_usual_ones():
    cells = {"UserCPU": "02:00:00", "SystemCPU": "01:00:00", "ElapsedRaw": 3600}
    rows = job(
        AllocTRES="cpu=4,gres/gpu:a100=2,mem=8G", NodeList="n[1-2,5]", TimelimitRaw=90, **cells
    )
    usual = ("TotalCPU", "Elapsed", "AllocCPUS", "NNodes", "Timelimit", "ReqMem")
    row = only_job(dump(rows, without=usual))
    assert (row.cpu_efficiency, row.nodes, row.gpus) == (0.75, 3, 2)
    assert (row.time_limit_seconds, row.requested_memory_bytes) == (5400, 8 * GIB)


def test_each_attempt_at_a_requeued_job_counts_with_its_own_steps():
    first = job(State="REQUEUED", step={"MaxRSS": "1G"})
    second = job(Start="2026-03-02T12:00:00", TotalCPU="01:00:00")
    rows = audited(dump(first, second)).every_job()
    assert [(row.wasted_core_hours, row.peak_memory_bytes) for row in rows] == [
        (3, 3 * GIB),
        (1, GIB),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_record_from_while_a_job_ran_gives_way(order):
    running = job(State="RUNNING", Elapsed="00:10:00", **ZERO)
    result = audited(*[dump(running), dump(job())][::order])
    assert (result.total.jobs, result.total.wasted_core_hours, result.duplicate_jobs) == (1, 1, 1)


@pytest.mark.parametrize(
    "other", [{"Cluster": "b"}, {"User": "bo"}, {"Start": "2027-01-01T00:00:00"}]
)
def test_different_jobs_with_one_id_both_count(other):
    assert audited(dump(job(Cluster="a"), job(**{"Cluster": "a"} | other))).total.jobs == 2


def test_dumps_that_each_lack_some_steps_are_flagged():
    row = only_job(dump(job(TotalCPU="01:00:00")), dump(job()))
    assert (row.cpu_efficiency, row.flags) == (0.75, ("partial",))


@pytest.mark.parametrize(
    ("name", "jobs", "job_id", "efficiency", "skipped"),
    [
        ("gcm_one_multiline.txt", 2, "201844", 56_241_355 / 178_905_088, 1),
        ("gcm_output_invalid_utf8.txt", 2, "3557891", 1 / 99, 5),
        ("greenalgorithms.txt", 2, "556141", None, 0),
        ("issue_nauhpc4_truncated.txt", 1, "15715316_97+", None, 0),
        ("issue_reportseff25_requeue.txt", 4, "235929", 2146 / 2153, 0),
        ("json_sarc_21_8_8.json", 1, "55978384", None, 0),
        ("json_sarc_23_11_5.json", 1, "4", None, 0),
        ("json_slurmrestd_25.11_completed.json", 1, "5749", None, 0),
        ("reportseff_24418435.txt", 1, "24418435", 5249 / 5262, 0),
        ("reportseff_issue16_multistep.txt", 1, "65638294", 431_781 / (16 * 27_363), 0),
        ("reportseff_issue58_timeout.txt", 1, "1234", 3666 / (2 * 3629), 0),
        ("reportseff_partition_limit.txt", 1, "24371655", 5387 / 5396, 0),
        ("reportseff_unlimited.txt", 1, "6196869", 38_988_024 / (720 * 1_088_199), 0),
        ("slurm2sql_data1.txt", 2, "43974388", 15 / (2 * 12_805), 0),
        ("sonar_fox_2024.txt", 29, "973821", 41_367 / (6 * 7164), 0),
    ],
)
def test_dumps_that_other_projects_published(name, jobs, job_id, efficiency, skipped):
    if not PUBLIC.is_dir():
        pytest.skip("the published dumps are not part of this repository")
    sources = csv.DictReader((PUBLIC / "SOURCES.tsv").read_text().splitlines(), delimiter="\t")
    fields = next(source["fields"] for source in sources if source["file"] == name)
    result = audited(PUBLIC / name, fields=() if fields.startswith("(") else fields.split(","))
    rows = {row.job_id: row for row in result.every_job()}
    assert (result.total.jobs, result.skipped_rows) == (jobs, skipped)
    assert rows[job_id].cpu_efficiency == pytest.approx(efficiency)
