"""Real programs, whose lines take known amounts."""

import json
import sys
from collections import defaultdict

import pytest

from hpcprof.agent import sharing
from hpcprof.collect.files import read_json
from hpcprof.record import layout
from hpcprof.record.memory_files import MemoryFile
from hpcprof.units import MIB
from tests.agent.helpers import started
from tests.memory.helpers import SHAPES, finding, line_of
from tests.record.test_schema import as_json
from tests.support import DATA, hpcprof, report_json, write


def mebibytes(report, mark):
    place = str(SHAPES), line_of(mark)
    lines = (line for line in report["lines"] if (line["file"], line["line"]) == place)
    return sum(line["memory_growth_bytes"] for line in lines) / MIB


def test_a_spike_between_two_rows_goes_to_its_line_once_however_often_it_comes(recorded):
    report = report_json(recorded("spike"))
    assert mebibytes(report, "spike") == pytest.approx(300, rel=0.1)
    assert mebibytes(report, "load") == pytest.approx(200, rel=0.1)
    memory = report["memory"]
    assert (memory["peak_file"], memory["peak_line"]) == (str(SHAPES), line_of("spike"))
    assert "memory-growth" not in [each["id"] for each in report["findings"]]


def test_the_pages_of_a_mapped_file_are_no_growth(recorded):
    assert mebibytes(report_json(recorded("spike")), "file") < 5


def test_a_scripts_line_and_its_command_have_all_that_they_held(recorded):
    report = report_json(recorded("spike"))
    (line,) = (it for it in report["lines"] if it["file"].endswith("job.sh") and it["line"] == 2)
    (command,) = (it for it in report["commands"] if it["name"].startswith("python"))
    assert line["memory_growth_bytes"] == pytest.approx(505 * MIB, rel=0.03)
    assert command["memory_growth_bytes"] == pytest.approx(505 * MIB, rel=0.03)


def test_workers_grow_by_what_they_copy_and_not_by_what_they_share(recorded):
    report = report_json(recorded("pool"))
    assert mebibytes(report, "parent") == pytest.approx(400, rel=0.1)
    assert mebibytes(report, "share") < 20
    loop = (it for it in report["lines"] if it["line"] in (line_of("copy") - 1, line_of("copy")))
    assert sum(it["memory_growth_bytes"] for it in loop) == pytest.approx(200 * MIB, rel=0.1)
    assert report["memory"]["peak_bytes"] == pytest.approx(620 * MIB, rel=0.05)


def test_a_leak_goes_to_its_line_and_not_to_the_one_that_takes_the_time(recorded):
    report = report_json(recorded("leak"))
    found = finding(report, "memory-growth")
    assert (found["severity"], found["line"]) == ("warning", line_of("leak"))
    assert mebibytes(report, "leak") > 0.75 * 300
    assert "Healthy" not in report["verdict"]


def test_a_program_that_is_no_python_has_its_scripts_line():
    write("job.sh", "sleep 0.3\n{ head -c 150M /dev/zero; sleep 1.5; } | tail -n 1 >/dev/null\n")
    hpcprof("run", "-q", "--", "bash", "job.sh")
    report = report_json()
    (tail,) = (command for command in report["commands"] if command["name"] == "tail")
    assert tail["memory_growth_bytes"] == pytest.approx(150 * MIB, rel=0.1)
    assert report["memory"]["peak_line"] == 2


def test_the_text_has_the_peaks_line_and_a_chart_where_memory_is_a_finding(recorded):
    steady, leaking = (hpcprof("report", recorded(shape)).stdout for shape in ("spike", "leak"))
    assert f"MiB at memory_shapes.py:{line_of('spike')}" in steady
    assert ("\nMemory\n" in steady, "\nMemory\n" in leaking) == (False, True)


def test_the_page_marks_the_peak_splits_the_groups_and_has_a_column(recorded):
    page = hpcprof("report", recorded("pool"), "--format", "html").stdout
    assert '<circle class="peak"' in page
    assert "workers, line 2</span>" in page
    assert 'data-figure="memory"' in page.partition('class="listing"')[2]


def test_compare_has_the_change_of_each_line(recorded):
    runs = recorded("leak"), recorded("mended")
    lines = json.loads(hpcprof("compare", *runs, "--format", "json").stdout)["lines"]
    (line,) = (each for each in lines if each["before_line"] == line_of("leak"))
    assert line["difference_memory_growth_bytes"] < -200 * MIB
    assert "# leak" in hpcprof("compare", *runs).stdout.partition("Memory by line")[2]


def test_an_older_record_has_no_figures():
    report = report_json(DATA / "node/one-task-of-16")
    assert {line["memory_growth_bytes"] for line in report["lines"]} == {None}
    assert (report["memory"]["peak_file"], report["memory"]["peak_line"]) == (None, None)


def test_the_reader_takes_all_that_is_written(recorded):
    (path,) = recorded("pool").rglob(layout.MEMORY)
    content = as_json(read_json(MemoryFile, path.parent, path.name), defaultdict(set))
    assert content == json.loads(path.read_text())


def test_a_large_forks_shared_pages_are_counted_from_a_sample():
    program = """
        import os, sys
        data = bytearray(b"x") * (400 << 20)
        if not os.fork():
            data[: 100 << 20 : 4096] = bytes(25600)
            print(os.getpid(), flush=True)
        sys.stdin.read()
    """
    with started(sys.executable, write("fork.py", program), stdin=-1, stdout=-1) as parent:
        pages = sharing.read(int(parent.stdout.readline()), is_related=True)
    assert pages.private == pytest.approx(100 * MIB, abs=10 * MIB)
    assert pages.shared_anonymous == pytest.approx(303 * MIB, abs=10 * MIB)
