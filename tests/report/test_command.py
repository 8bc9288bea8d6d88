import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.synthetic import WASTEFUL, write_array, write_job
from hpcprof.cli.main import main
from tests.support import hpcprof


@pytest.fixture
def run():
    return write_job(Path("hpcprof-results"), WASTEFUL)


@pytest.fixture
def report(capsys):
    def call(*args, status=0):
        assert main(["report", *map(str, args)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_a_job_is_found_as_the_newest_by_id_or_by_folder(run, report):
    newest = report()
    assert newest.startswith(f"Job {run.name} ")
    assert report(run.name) == report(run) == newest
    shutil.move("hpcprof-results", "elsewhere")
    assert "--results" in report(run.name, status=2)
    assert report("--results", "elsewhere", run.name) == newest


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("r.json", '{\n  "format_version": 1'),
        ("r.CSV", "file,line,"),
        ("r.md", "## Job"),
        ("r.html", "<!doctype html>"),
        ("r.speedscope.json", '{"$schema"'),
        ("r.txt", "Job"),
        ("r.4812", "Job"),
    ],
)
def test_the_format_follows_the_files_name(run, report, name, start):
    assert report("-o", name) == ""
    assert Path(name).read_text().lower().startswith(start.lower())


def test_format_beats_the_files_name(run, report):
    report("-o", "r.csv", "--format", "json")
    assert json.loads(Path("r.csv").read_text())["job"]["id"] == run.name


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-o", "r.pdf"], "Add --format"),
        (["-o", "nowhere/r.json"], "there is no folder nowhere"),
        (["-o", "."], "is a folder"),
        (["--top", "0"], "above 0"),
        (["--table", "line"], "It has: commands, core_time, cores"),
    ],
)
def test_a_mistake_gets_one_message(run, report, args, message):
    assert message in report(*args, status=2)
    assert os.listdir() == ["hpcprof-results"]


def test_a_jobs_record_is_never_overwritten(run, report):
    for path in (run / "manifest.json", next(run.glob("nodes/*/cpu.csv"))):
        before = path.read_bytes()
        assert "part of a job's record" in report("-o", path, status=2)
        assert path.read_bytes() == before
    report("-o", run / "report.json")


def test_a_write_that_fails_leaves_the_old_file(run):
    Path("r.json").write_text("old")

    def small_quota():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = hpcprof("report", "-o", "r.json", status=2, preexec_fn=small_quota, env=environment)
    assert done.stderr == "hpcprof: cannot write r.json: File too large.\n"
    assert Path("r.json").read_text() == "old"
    assert sorted(os.listdir()) == ["hpcprof-results", "r.json"]


def test_a_replaced_file_keeps_its_link_and_permissions(run, report):
    Path("private.txt").touch(mode=0o600)
    Path("latest.txt").symlink_to("private.txt")
    report("-o", "latest.txt")
    assert Path("private.txt").read_text().startswith("Job")
    assert Path("private.txt").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(run, report):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        report("--table", "job", "-o", "pipe")
        assert reader.read().startswith("Usage")
    assert Path("pipe").is_fifo()


def test_a_damaged_task_does_not_hide_the_rest_of_its_array(report):
    folders = write_array(Path("hpcprof-results"), 3)
    (folders[1] / "manifest.json").write_text("{")
    document = json.loads(report("5000", "--format", "json"))
    assert len(document["tasks"]) == 2
    assert any("1 of the 3 task folders could not be read" in note for note in document["notes"])


def test_a_report_in_the_c_locale_is_ascii_and_loads_nothing_heavy(run):
    command = [sys.executable, "-X", "importtime", "-m", "hpcprof", "report"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"LC_ALL": "C"})
    assert done.stdout.startswith(b"Job")
    assert done.stdout.isascii()
    loaded = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert b"numpy" in loaded
    assert not loaded & {b"pandas", b"jinja2"}
