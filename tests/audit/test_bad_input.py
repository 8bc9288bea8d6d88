"""Bad input costs only its own jobs, and is always counted and explained."""

import gzip
import os
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpcprof.audit import table
from hpcprof.audit.dump import json_jobs, stream
from hpcprof.errors import HpcprofError
from hpcprof.slurm.sacct import DUMP_COMMAND
from tests.audit import cluster_dump
from tests.audit.helpers import SACCT, audited, document, dump, job, saved
from tests.report.rendering import render

GOOD = dump(job(1))


def test_skipped_rows_are_counted_with_their_reason_and_line():
    lines = dump(job(1), job(2, Elapsed="soon"), job(3, AllocCPUS="n/a", steps=()), job(4)).split(
        "\n"
    )
    lines[6:6] = ["slurmdbd: error: timed out", "9|cut|ada"]
    result = audited("Title\n" + "\n".join(lines))
    assert {(entry.reason, entry.rows, entry.first_line) for entry in result.skipped} == {
        ("no readable Elapsed", 1, 5),
        ("no readable AllocCPUS", 1, 7),
        ("not a row of the table", 1, 8),
        ("more or fewer cells than there are columns", 1, 9),
        ("a step whose job has no readable row", 1, None),
    }
    assert (result.skipped_rows, result.total.jobs, result.total.wasted_core_hours) == (5, 2, 2)


def test_a_row_above_the_header_is_counted():
    header, rows = dump(job(1, steps=())).split("\n", 1)
    result = audited(rows.replace("1|", "2|", 1) + header + "\n" + rows)
    assert result.total.jobs + result.skipped_rows == 2


def test_a_point_between_thousands_is_not_a_fraction_of_a_cpu():
    result = audited(dump(job(1, AllocCPUS="1.024", steps=()), job(2, AllocCPUS="1.02K")))
    assert ([row.cpus for row in result.every_job()], result.skipped_rows) == ([1044], 1)


@pytest.mark.parametrize("column", ["Elapsed", "TotalCPU"])
def test_a_time_that_may_have_lost_its_seconds_is_said(column):
    [note] = audited(dump(job(**{column: "59:00"}))).notes
    assert column in note and "minutes and seconds" in note


@pytest.mark.parametrize("memory", ["lots", "4000"])
def test_an_unreadable_optional_cell_is_unknown_and_said(memory):
    result = audited(dump(job(ReqMem=memory)))
    assert (result.total.wasted_core_hours, result.total.memory_efficiency) == (1, None)
    assert "ReqMem" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "missing"), [("default.txt", "Elapsed or TotalCPU"), ("long.txt", "TotalCPU")]
)
def test_missing_columns_get_the_command_to_run(name, missing):
    with pytest.raises(HpcprofError) as error:
        audited(SACCT / name)
    assert f"has no {missing} column" in str(error.value) and DUMP_COMMAND in str(error.value)


BAD_FILES = {
    "is empty": b"",
    "has no header": b"1|ada|COMPLETED\n",
    "is not text": bytes(range(256)) * 16,
    "is a workbook": b"PK\x03\x04...",
    "is damaged": gzip.compress(b"x" * 99)[:12],
    "has no list of jobs": b'{"errors": []}',
    "cut short": b'{"jobs": [' + b'{"a":' * 100_000,
    "cannot be read": Path("absent.txt"),
    "holds no run folders": Path(),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_alone_and_passed_over_among_others(cause):
    with pytest.raises(HpcprofError, match=cause):
        audited(BAD_FILES[cause])
    result = audited(BAD_FILES[cause], GOOD)
    assert result.total.wasted_core_hours == 1 and cause in result.skipped[0].reason


def test_a_dump_with_no_readable_job_is_refused():
    with pytest.raises(HpcprofError, match="1 row skipped, from line 2: no readable Elapsed"):
        audited(dump(job(Elapsed="soon")))
    assert audited(GOOD.split("\n")[0] + "\n").total.jobs == 0


def test_the_wrong_fields_are_refused():
    with pytest.raises(HpcprofError, match="4 columns of --fields"):
        audited(GOOD.split("\n", 1)[1], fields=["JobID", "Elapsed", "NCPUS", "TotalCPU"])


@pytest.mark.parametrize(
    "whole",
    [gzip.compress("".join(cluster_dump.lines(200)).encode()), (SACCT / "sacct.json").read_bytes()],
    ids=["gzip", "json"],
)
def test_a_file_cut_short_gives_the_jobs_before_the_cut(whole):
    result = audited(whole[: len(whole) // 2])
    assert 5 < result.total.jobs < audited(whole).total.jobs
    assert "cut short" in result.skipped[0].reason


def test_an_oversized_file_is_refused_unread():
    path = saved(GOOD)
    os.truncate(path, stream.MAX_BYTES + 1)  # sparse
    with pytest.raises(HpcprofError, match="over the limit of 64 GiB"):
        audited(path)


@pytest.mark.parametrize(
    ("module", "limit", "content"),
    [
        (stream, "MAX_BYTES", gzip.compress(b"\n" * 100_000)),
        (stream, "MAX_LINE_BYTES", b"x" * 100_000),
        (json_jobs, "MAX_JOB_CHARACTERS", b'{"jobs": [{"name": "' + b"x" * 100_000),
    ],
    ids=["unpacked size", "line", "job"],
)
def test_size_limits(module, limit, content, monkeypatch):
    monkeypatch.setattr(module, limit, 50_000)
    with pytest.raises(HpcprofError, match="over the limit"):
        audited(content)


def test_too_many_jobs(monkeypatch):
    monkeypatch.setattr(table, "MAX_JOBS", 1)
    with pytest.raises(HpcprofError, match="shorter period"):
        audited(dump(job(1), job(2)))


SAMPLES = [
    "".join(cluster_dump.lines(2)).encode(),
    (SACCT / "fixed-width.txt").read_bytes()[:800],
    (SACCT / "sacct.json").read_bytes().replace(b" ", b"").replace(b"\n", b"")[:9000],
]
DAMAGE = st.sampled_from(
    [b"", b"|", b"\n", b'"', b" ", b"9" * 20, b"9" * 9, b"-", b"e99", b"\xff", b"+"]
)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(range(len(SAMPLES))),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), DAMAGE), min_size=1, max_size=6),
)
def test_a_damaged_dump_gives_an_audit_or_a_message(sample, edits):
    content = SAMPLES[sample]
    for where, length, new in edits:
        at = int(where * len(content))
        content = content[:at] + new + content[at + length :]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            total = document(content)["total"]
        except HpcprofError as error:
            assert str(error).startswith("dump")
        else:
            assert 0 <= (total["wasted_core_hours"] or 0) <= (total["core_hours"] or 0)
            assert render(audited(content), "text").startswith("Audit")
