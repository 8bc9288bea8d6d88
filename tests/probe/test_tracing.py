"""Exact hit counts, from real jobs."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.probe.helpers import line, newest_code, pythons, record
from tests.support import HPCPROF, need_modules, wait_until, write

TRACING = pythons(tracing=True)
WORK = """
@profile
def work(n):
    total = 0
    for i in range(n):
        total += i
    return total
"""
EVERY_KIND_OF_WORKER = """
import concurrent.futures, multiprocessing, os, threading
def main():
    work(1)
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(work, [10] * 4)
    with concurrent.futures.ProcessPoolExecutor(1) as executor:
        executor.submit(work, 1000).result()
    for _ in range(2):
        threads = [threading.Thread(target=work, args=(10000,)) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    os._exit(0)
if __name__ == "__main__":
    main()  # module level
"""
ALL_HITS = 1 + 3 * 40 + 1000 + 4 * 10000


@pytest.mark.parametrize("python", TRACING.values(), ids=list(TRACING))
def test_marked_hits_are_summed_over_every_kind_of_worker(python):
    code = record("--", python, write("job.py", WORK + EVERY_KIND_OF_WORKER))
    assert line(code, "total += i").hits == ALL_HITS
    assert {each.function for each in code.lines if each.hits} == {"work"}


@pytest.mark.parametrize("python", TRACING.values(), ids=list(TRACING))
def test_without_marks_all_of_the_users_code_is_traced(python):
    for name in ("first", "twin"):
        write(f"{name}.py", "def same(x):\n    return x\n")
    twins = "import first, twin\nfirst.same(1), first.same(1), twin.same(1)\n"
    raising = "def fail():\n    raise KeyError\ntry:\n    fail()\nexcept KeyError:\n    pass\n"
    program = WORK.replace("@profile", "") + EVERY_KIND_OF_WORKER.replace(
        'if __name__ == "__main__":\n', 'if __name__ == "__main__":\n    import extra\n'
    )
    write("extra.py", twins + raising)
    code = record("--profiler", "kernprof", "--", python, write("job.py", program))
    assert line(code, "total += i").hits == ALL_HITS
    for text in ("module level", "os._exit", "raise KeyError", "    fail()"):
        assert line(code, text).hits == 1, text
    assert line(code, "pool.map").hits == 3
    hits = {Path(each.file).stem: each.hits for each in code.lines if each.function == "same"}
    assert hits == {"first": 2, "twin": 1}
    assert {Path(each.file).parent for each in code.lines} == {Path.cwd()}


def test_imported_marks_in_an_imported_module_and_the_file_opens_in_line_profiler():
    shapes = """
        import functools
        from line_profiler import profile
        class Shape:
            @profile
            @property
            def area(self):
                return 6
        @profile
        @functools.lru_cache
        def cached(x):
            return -x
        @profile
        def steps():
            yield "step"
            return "done"
    """
    write("shapes.py", shapes)
    job = "from shapes import *\nShape().area, cached(1), cached(1), cached(2), list(steps())"
    code = record(write("job.py", job))
    hits = [line(code, text).hits for text in ("return 6", "return -x", "yield", "done")]
    assert hits == [1, 2, 1, 1]
    (lprof,) = Path("hpcprof-results").glob("*/nodes/*/lines.lprof")
    viewer = subprocess.check_output([sys.executable, "-m", "line_profiler", lprof], text=True)
    assert next(row for row in viewer.splitlines() if "return -x" in row).split()[1] == "2"


def test_functions_that_joblib_pickles_by_value():
    need_modules("joblib")
    job = WORK + "import joblib\njoblib.Parallel(2)(joblib.delayed(work)(10) for _ in range(7))"
    assert line(record(write("job.py", job)), "total += i").hits == 70


@pytest.mark.parametrize("python", TRACING.values(), ids=list(TRACING))
def test_a_script_that_calls_kernprof_gains_its_workers(python):
    program = EVERY_KIND_OF_WORKER.replace("os._exit(0)", "pass")
    write("job.py", WORK + program)
    code = record("--", "sh", "-c", f"{python} -m kernprof -l job.py")
    assert line(code, "total += i").hits == ALL_HITS
    assert Path("job.py.lprof").exists()


def test_hits_survive_exec():
    job = WORK + "import os\nwork(5)\nos.execvp('true', ['true'])"
    assert line(record(write("job.py", job)), "total += i").hits == 5


def test_a_killed_job_keeps_its_hits_and_the_line_that_was_running():
    program = """
        import os, time
        @profile
        def main():
            for i in range(9):
                last = i
            time.sleep(0.9); open("pid", "w").write(str(os.getpid())); time.sleep(60)
        main()
    """
    with subprocess.Popen([*HPCPROF, "run", "-q", write("job.py", program)]) as job:
        pid = wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        subprocess.run(["kill", "-KILL", pid], check=True)
    assert job.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    code = newest_code()
    running = line(code, "time.sleep")
    assert (line(code, "last = i").hits, running.hits) == (9, 1)
    assert running.seconds > 0.3


@pytest.mark.parametrize("python", TRACING.values(), ids=list(TRACING))
def test_trace_for_stops_tracing_in_every_thread(python):
    program = """
        import sys, threading, time
        def is_traced():
            monitoring = getattr(sys, "monitoring", None)
            return sys.gettrace() or (monitoring and monitoring.get_tool(4))
        @profile
        def wait(name):
            while is_traced():
                time.sleep(0.01)
            time.sleep(0.3)  # untraced
        thread = threading.Thread(target=wait, args=("thread",))
        thread.start()
        wait("main")
        thread.join()
    """
    code = record("--trace-for", "0.6s", "--", python, write("job.py", program), timeout=30)
    assert line(code, "while is_traced").hits >= 1
    assert line(code, "# untraced").seconds > 0.3
    assert any("Tracing stopped after 0.6 s" in note for note in code.notes)


def test_a_traced_lines_time_is_its_hits_times_the_time_per_hit():
    main = "@profile\ndef main():\n    work(1_500_000)\nmain()\n"
    code = record(write("job.py", WORK + main))
    traced = [each for each in code.lines if each.hits]
    assert [each.seconds for each in traced] == [each.traced_seconds for each in traced]
    callee = sum(each.seconds for each in traced if each.function == "work")
    assert 0 < callee <= line(code, "work(1_500_000)").seconds


def test_heavy_tracing_is_said_to_distort_and_light_tracing_is_not():
    heavy = record(write("job.py", WORK + "work(3_000_000)"))
    assert heavy.distorted
    assert any("--profiler sample" in note for note in heavy.notes)
    assert not record(write("job.py", WORK + "import time\nwork(9)\ntime.sleep(0.5)")).distorted


def test_without_line_profiler_marks_run_and_the_note_gives_the_command():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare env"], check=True)
    python = Path("bare env/bin/python").absolute()
    code = record("--", python, write("job.py", WORK + "work(3_000_000)"))
    assert not code.traced
    assert "work" in {each.function for each in code.lines}
    assert any(f"'{python}' -m pip install line_profiler" in note for note in code.notes)
