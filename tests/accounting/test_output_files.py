"""Which job an output file's name leads to."""

import os
from pathlib import Path

import pytest

from hpcprof.accounting import output_files
from hpcprof.accounting.asking import Answer
from hpcprof.errors import HpcprofError
from tests.accounting.rows import START, rows


@pytest.fixture(autouse=True)
def known_jobs(monkeypatch):
    def job(job_id, number=None, **cells):
        return rows(JobID=job_id, JobIDRaw=number or job_id, **{"User": str(os.getuid())} | cells)

    jobs = [
        job("4812"),
        job("4813", State="RUNNING", Elapsed="00:00:01"),
        job("5000_2", "5002"),
        job("5000_7", "5007"),
        job("2", Start=str(START - 10**6)),
        job("1234", User="somebody-else"),
    ]
    monkeypatch.setattr(output_files, "ask", lambda *_: Answer(None, jobs))


def job_of(name, content=b"\xff text"):
    Path(name).write_bytes(content)
    os.utime(name, (START + 600, START + 600))
    found = output_files.jobs_of_outputs([name], None).get(name)
    return found and found.job_id


@pytest.mark.parametrize(
    ("name", "job_id"),
    [
        ("exp_2_4812.out", "4812"),
        ("slurm-4812.n01.out", "4812"),
        ("4812-train.out", "4812"),
        ("job4813.stderr", "4813"),
        ("train-20260101-4812-1234.err", "4812"),
        ("job.sh.o4812", "4812"),
        ("5000_7.log", "5000_7"),
        ("exp2-5000-002.out", "5000_2"),
        ("5000_7_5007.out", "5000_7"),
        ("train.log", None),
    ],
)
def test_a_number_counts_where_slurm_bears_it_out(name, job_id):
    assert job_of(name) == job_id


@pytest.mark.parametrize("name", ["run_2.log", "seed-1234.out", "4812-4813.out", "a-99.out"])
def test_a_name_that_fits_no_job_or_several_asks_for_the_id(name):
    with pytest.raises(HpcprofError, match="Give the job's id"):
        job_of(name)


@pytest.mark.parametrize(
    ("name", "content", "job_id"),
    [
        ("slurm-12_3.out", b"\0binary output", "12_3"),
        ("log", b"hpcprof: for this job's report, run: hpcprof report '/a b/55.attempt2'\n", "55"),
        ("profile-2.out", b"\xfb\0\0", None),
    ],
)
def test_what_needs_no_word_from_slurm(name, content, job_id):
    assert job_of(name, content) == job_id
