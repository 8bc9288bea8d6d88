"""Jobs that were refused memory here, and ones that the emulated node's kernel killed."""

import pytest

from hpcprof.agent.growth.errors import ErrorOutput, last_error
from hpcprof.units import GIB
from tests.agent.helpers import started
from tests.memory.helpers import finding, line_of
from tests.support import DATA, hpcprof, need_program, report_json, write


def test_a_leak_that_meets_its_ulimit_is_not_given_more(recorded):
    report = report_json(recorded("limited"))
    first, second, *_ = report["findings"]
    assert (first["id"], second["id"]) == ("out-of-memory", "memory-growth")
    assert first["line"] == second["line"] == line_of("leak")
    assert "`ulimit -v` allowed the process 300 MiB" in first["evidence"]
    assert first["fix"].startswith("More memory will not help")


def test_a_memory_error_has_its_tracebacks_line(recorded):
    first = report_json(recorded("huge", "2>errors"))["findings"][0]
    assert (first["id"], first["line"]) == ("out-of-memory", line_of("huge"))
    assert "MemoryError" in first["message"]


def test_a_failure_that_the_record_cannot_explain_still_leads(recorded):
    report = report_json(recorded("huge"))
    assert "out-of-memory" not in [each["id"] for each in report["findings"]]
    assert report["verdict"].startswith("The job failed with exit status 1.")


def test_a_full_java_heap_needs_a_larger_heap():
    java = need_program("java")
    body = "var all = new java.util.ArrayList<long[]>(); for (;;) all.add(new long[1 << 17]);"
    write("Fill.java", f"class Fill {{ public static void main(String[] a) {{ {body} }} }}")
    write("job.sh", f"echo start\n{java} -Xmx64m Fill.java 2>errors\n")
    hpcprof("run", "-q", "--", "bash", "job.sh", status=1)
    first = report_json()["findings"][0]
    assert (first["id"], first["line"]) == ("out-of-memory", 2)
    assert "-Xmx128m" in first["fix"]


def test_a_killed_worker_is_named_with_its_line_and_the_hang():
    report = report_json(DATA / "memory/oom-pool")
    first = finding(report, "out-of-memory")
    assert "kept.append" in first["source"]
    assert "a worker, python (pid" in first["message"]
    assert "It then hung for" in first["message"]


def test_workers_that_each_hold_a_copy_are_too_many():
    first = finding(report_json(DATA / "memory/copies"), "out-of-memory")
    assert first["fix"].startswith("Run 2 in place of 4 workers")


IN_A_WORKER = '''multiprocessing.pool.RemoteTraceback:
"""
Traceback (most recent call last):
  File "/home/a/job.py", line 7, in work
MemoryError
"""

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/home/a/job.py", line 12, in <module>
MemoryError
'''
NUMPY = (
    '3: Traceback (most recent call last):\r\n3:   File "job.py", line 4, in <module>\r\n'
    "3: numpy._core._exceptions._ArrayMemoryError: Unable to allocate 7.50 GiB for an array\r\n"
)


@pytest.mark.parametrize(
    ("output", "kind", "wanted", "lines"),
    [
        (IN_A_WORKER, "python", None, [7]),
        (NUMPY, "python", 7.5 * GIB, [4]),
        ("\x1b[1;35mMemoryError\x1b[0m\n", "python", None, []),
        ("Error: cannot allocate vector of size 2.0 Gb\n", "refused", 2 * GIB, []),
        ("  what():  std::bad_alloc\n", "refused", None, []),
        ("java.lang.OutOfMemoryError: Metaspace\n", "java-other", None, []),
    ],
)
def test_last_words(output, kind, wanted, lines):
    error = last_error(output)
    assert (error.kind, error.wanted_bytes, error.lines) == (kind, wanted, lines)


@pytest.mark.parametrize(
    "output",
    ["torch.OutOfMemoryError: CUDA out of memory.\n", "    except MemoryError:\n", "memory: 3 GiB"],
)
def test_other_words_on_memory_are_no_failure(output):
    assert last_error(output) is None


def test_an_earlier_runs_error_in_the_same_file_is_not_this_ones():
    with (
        write("errors", "MemoryError\n").open("a") as file,
        started("sleep", "60", stderr=file) as job,
    ):
        output = ErrorOutput()
        output.follow(job.pid)
        assert output.errors() == []
        print("std::bad_alloc", file=file, flush=True)
        assert [error.kind for error in output.errors()] == ["refused"]
