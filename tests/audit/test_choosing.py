"""Which jobs count, and how much of each; and the exports that follow from that."""

import csv
import io
import json
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from benchmarks.synthetic import write_job
from benchmarks.synthetic_jobs import TASK
from hpcprof.audit.selection import Selection
from hpcprof.cli.main import main
from tests.audit import cluster_dump
from tests.audit.helpers import SACCT, audited, dump, gpu_job, job, saved
from tests.report.rendering import render
from tests.support import need_program

JOBS = dump(
    job(1, Cluster="north"),
    job("2_1", Cluster="north", User="ada2", Partition="gpu-a", State="TIMEOUT"),
    job("2_2", Cluster="north", User="ada2", Partition="gpu-b", State="OUT_OF_MEMORY"),
    job("2_[3-9]", Cluster="north", User="ada2", State="PENDING", Elapsed="00:00:00", steps=()),
    job(21, Cluster="south", User="bo", QOS="long", State="CANCELLED by 7"),
)


@pytest.fixture
def audit(capsys):
    def run(*args, content=JOBS, status=0):
        assert main(["audit", str(saved(content)), *map(str, args)]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--state timeout,OOM", "2_1 2_2"),
        ("-s CA -s cd", "1 21"),
        ("-j 2", "2_1 2_2 2_[3-9]"),
        ("-j 2_2,21", "21 2_2"),
        ("-M south", "21"),
        ("-M all -q LONG", "21"),
        ("-r gpu-* -u ada?", "2_1 2_2"),
        ("-u ada", "1"),
    ],
)
def test_filters(audit, options, ids):
    rows = json.loads(audit(*options.split(), "--by=job", "--format=json").out)["rows"]
    assert sorted(row["job_id"] for row in rows) == ids.split()


@pytest.mark.parametrize(
    ("by", "jobs"), [("qos", {"normal": 4, "long": 1}), ("cluster", {"north": 4, "south": 1})]
)
def test_grouping_by_qos_and_cluster(audit, by, jobs):
    rows = json.loads(audit("--by", by, "--format=json").out)["rows"]
    assert {row[by]: row["jobs"] for row in rows} == jobs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--state timout", "Did you mean 'TIMEOUT'"),
        ("-j 12.batch", "not a job's id"),
        ("--clip", "needs a period"),
        ("--by job --format prometheus", "another --by"),
        ("--history a.json -o a.json", "is the history"),
        ("--history absent/a.json", "folder does not exist"),
    ],
)
def test_a_mistaken_choice_is_named(audit, options, message):
    assert message in audit(*options.split(), status=2).err


@pytest.mark.parametrize("by", [[], ["--by=job"], ["--by=qos"]])
def test_an_empty_period_keeps_the_same_columns(audit, by):
    [header] = audit(*by, "--until=2020-01-01", "--format=csv").out.splitlines()
    assert header == audit(*by, "--format=csv").out.splitlines()[0]
    empty, full = (
        json.loads(audit(*by, "--format=json", *more).out) for more in (["-E2020-01-01"], [])
    )
    assert (list(empty), list(empty["total"])) == (list(full), list(full["total"]))


def test_with_clip_weeks_add_up_to_the_month():
    long = {"Elapsed": "10-00:00:00", "Start": "2026-02-27T12:00:00", "TotalCPU": "5-00:00:00"}
    midnight = {"Start": "2026-03-08T23:00:00", "State": "FAILED"}
    content = "".join(cluster_dump.lines(200)) + dump(
        gpu_job(1, percent=100, **long), job(2, **midnight)
    )
    mondays = [datetime(2026, 3, 2) + timedelta(weeks=n) for n in range(5)]

    def between(first, last, **more):
        return audited(content, selection=Selection(mondays[first], mondays[last], **more))

    month, weeks = between(0, 4, clip=True), [between(n, n + 1, clip=True) for n in range(4)]
    for name in (
        "core_hours",
        "wasted_core_hours",
        "wasted_gib_hours",
        "gpu_hours",
        "lost_core_hours",
    ):
        parts = [getattr(week.total, name) for week in weeks]
        assert sum(parts) == pytest.approx(getattr(month.total, name))
        assert [getattr(week.usage, name) for week in month.weeks] == pytest.approx(parts)
    assert between(0, 4).total.core_hours > month.total.core_hours
    assert (str(month.first_day), str(month.last_day)) == ("2026-03-02", "2026-03-29")
    rows = {row.job_id: row for row in weeks[1].every_job()}
    assert "2" not in rows
    assert (rows["1"].core_hours, rows["1"].wasted_gpu_hours, rows["1"].cpu_efficiency) == (
        48,
        36,
        0.125,
    )


def test_csv_by_job_has_every_cell_of_the_plain_writer(audit):
    write_job(Path("runs"), TASK)
    odd = dump(gpu_job(900, JobName='=a,"b" \x1b é', percent=37), job("901_[1-3,7]", User="-1"))
    sources = [SACCT / "all-fields.psv", saved(odd), Path("runs")]

    def cells(text):
        rows = csv.reader(io.StringIO(text))
        return [
            [float(c) if re.fullmatch(r"\d+\.\d+|[\d.]+e-\d+", c) else c for c in r] for r in rows
        ]

    fast = audit(*sources[1:], "--by=job", "--format=csv", content=sources[0]).out
    assert (
        cells(fast) == cells(render(audited(*sources, by="job"), "csv")) and len(cells(fast)) == 27
    )


def test_prometheus_passes_promtool_with_bounded_labels_that_add_up(audit):
    names = ['a"b\\c\x1b{', "x" * 90 + "1", "x" * 90 + "2", *(f"user{n}" for n in range(40))]
    jobs = (gpu_job(n, User=name, percent=n, AllocCPUS=99 - n) for n, name in enumerate(names, 1))
    audit("--top=5", "--cost=1", "-o", "audit.prom", content=dump(*jobs, job(99, State="odd")))
    text = Path("audit.prom").read_text()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    users = [float(v) for k, v in samples.items() if k.startswith("hpcprof_audit_user_gpu_seconds")]
    assert (
        len(users) == 5
        and sum(users) == float(samples["hpcprof_audit_gpu_seconds"]) == 43 * 4 * 3600
    )
    assert set(re.findall(r"^\w+\{(\w+)=", text, re.M)) == {"user", "partition", "state", "pattern"}
    empty = audit("--format=prometheus", "-E2020-01-01").out
    assert "hpcprof_audit_jobs 0\n" in empty and "efficiency" not in empty
    for metrics in (text, empty):
        check = [need_program("promtool"), "check", "metrics"]
        done = subprocess.run(check, input=metrics, text=True, capture_output=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
