"""What is particular to one profiler."""

import cProfile
import gc
import json
import pstats
import sys
from xml.etree import ElementTree

import pytest

from hpcprof.agent.profile.functions import paths
from hpcprof.agent.profile.functions.flame_graph import flame_graph
from hpcprof.agent.profile.functions.py_spy import read_samples
from hpcprof.collect.functions import read_functions
from hpcprof.probe.functions.cprofile import _entries
from tests.functions.helpers import functions, node_folder, notes, record
from tests.probe.helpers import pythons
from tests.support import ROOT, need_modules, write

THREADS = """
    import os, threading, time

    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    def short():
        time.sleep(0.01)

    def long():
        time.sleep(0.3)

    def work():
        for _ in range(3):
            short()
        fib(10)

    if os.fork() == 0:
        fib(10)
        os._exit(0)
    sleeper = threading.Thread(target=long)
    sleeper.start()
    for _ in range(5):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    sleeper.join()
    os.wait()
"""


def oldest_and_newest_pythons():
    """cProfile was rebuilt for 3.12."""
    return [
        *list(pythons(before=(3, 12)).values())[:1],
        *list(pythons(since=(3, 12)).values())[-1:],
    ]


@pytest.mark.parametrize("python", oldest_and_newest_pythons())
def test_cprofile_counts_each_thread_and_fork_apart(python):
    assert record("cprofile", write("job.py", THREADS), python=python).stderr == ""
    table = functions()
    assert (table["fib"].calls, table["short"].calls, table["long"].calls) == (6 * 177, 15, 1)
    assert table["long"].seconds >= 0.3 and table["short"].seconds >= 0.15
    assert table["long"].self_seconds < 0.1
    stats = pstats.Stats(str(node_folder() / "functions.prof")).stats
    primitive, calls, _, _, callers = next(row for key, row in stats.items() if key[2] == "fib")
    assert (primitive, calls) == (6, 6 * 177)
    assert {key[2]: row[0] for key, row in callers.items()} == {"work": 5, "fib": 6 * 176}
    assert "a profiler of its own" not in notes()


@pytest.mark.parametrize("python", [sys.executable, *list(pythons(since=(3, 12)).values())[-1:]])
def test_a_job_may_run_cprofile_itself(python):
    script = """
        import cProfile, pstats, sys
        def leaf(): pass
        with cProfile.Profile() as own:
            leaf()
        print([row[1] for key, row in pstats.Stats(own).stats.items() if key[2] == "leaf"])
        print(sys.version_info >= (3, 12))
    """
    counts, can_share = record("cprofile", write("job.py", script), python=python).stdout.split()
    assert counts == "[1]"
    if can_share == "True":
        assert functions()["leaf"].calls == 1
    else:
        assert "a profiler of its own" in notes()


def test_cprofile_keeps_no_frame_of_another_thread_alive():
    script = """
        import gc, threading, time, weakref
        gc.disable()
        class Buffer: pass
        def work():
            buffer = Buffer()
            time.sleep(0.1)
            return weakref.ref(buffer)
        print(work()())
    """
    assert record("cprofile", write("job.py", script)).stdout == "None\n"


def test_a_finalizer_cannot_disturb_the_reading_of_cprofile():
    many = [eval(f"lambda: {n}") for n in range(2000)]

    class Garbage:
        def __del__(self):
            for function in many:
                function()

    with cProfile.Profile() as profiler:
        Garbage()
        gc.collect()
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        codes = [entry.code for entry in _entries(profiler)]
    assert len(codes) == len(set(codes)) > len(many)
    assert gc.isenabled()


def test_pyinstrument_hides_no_module_and_its_page_holds_names_as_text():
    write("html.py", "MINE = True")
    script = """
        import html, time
        exec(compile("def nap(): time.sleep(0.1)", "</script><b>", "exec"))
        nap()
        assert html.MINE
    """
    record("pyinstrument", write("job.py", script))
    assert functions()["sleep"].self_seconds >= 0.1
    data = (node_folder() / "pyinstrument.html").read_text().partition("const sessionData = ")[2]
    assert data.count("</script>") == 1
    page = json.JSONDecoder().raw_decode(data)[0]
    assert page["frame_tree"]["time"] >= 0.1 and page["session"]["cpu_time"] > 0


def test_pyinstrument_goes_on_roughly_after_a_recursion_error_stops_it():
    script = """
        import time
        def dive(depth):
            if depth > 900: time.sleep(0.03)
            dive(depth + 1) if depth < 905 else endless()
        def endless():
            sum(range(100_000)), endless()
        def nap(): time.sleep(1)
        try: dive(0)
        except RecursionError: nap()
    """
    record("pyinstrument", write("job.py", script))
    assert functions()["nap"].seconds > 0.5
    assert "stopped early" in notes()
    assert "dive" in (node_folder() / "pyinstrument.html").read_text()


def test_the_example_shows_blas_under_py_spy_native():
    need_modules("scipy")
    done = record("py-spy", "--native", ROOT / "examples" / "dot_three_ways.py", "0.5")
    assert done.stdout.count("GFLOP/s") == 3
    table = functions()
    assert table["python_loop"].self_seconds > 0
    assert {"numpy_dot", "blas_dgemm"} <= table.keys()
    assert [each for each in table.values() if "blas" in each.file and ".so" in each.file]


def test_py_spy_s_samples_share_out_the_time_that_it_took():
    lines = [
        "py-spy> Sampling process 100 times a second for 4 seconds.",
        "thread (7): MainThread;<module> (/a (copy)/b;c.py:1);f (/a.py:3) 30",
        "thread (7): MainThread;0x7f (/libc.so.6);<module> (/a.py:1);0x7f12 (/lib/libm.so.6) 9",
        "thread (7): MainThread 1",
        "thread (8): Thread-1 (work);work (/a.py:9) 10",
    ]
    assert read_samples(lines, 4.0) == {
        (("/a (copy)/b;c.py", 1, "<module>"), ("/a.py", 3, "f")): 3.0,
        (("/a.py", 1, "<module>"), ("/lib/libm.so.6", 0, "<libm.so.6>")): 0.9,
        (("/a.py", 9, "work"),): 1.0,
    }


def test_paths_are_bounded_and_totals_stay_exact(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 20)
    main, kept = ("a.py", 1, "main"), paths.Paths()
    for line in range(100):
        kept.add({(main, ("a.py", line, "f"), main): 1.0})
    assert len(kept.in_order()) <= 20
    assert sum(seconds for _, seconds in kept.in_order()) == 100
    rows = {(row.function, row.line): (row.self_seconds, row.seconds) for row in kept.rows()}
    assert (rows["main", 1], rows["f", 0], len(rows)) == ((100, 100), (0, 1), 101)


def test_a_flame_graph_is_to_scale_and_holds_names_as_text():
    main, odd = ("a.py", 1, "main"), ("a.py", 5, "<script>\x1b&")
    root = ElementTree.fromstring(flame_graph([((main,), 1.0), ((main, odd), 3.0)]))
    boxes = [(box[0].text, box[1].get("x"), box[1].get("width")) for box in root[1:]]
    assert boxes == [
        ("main (a.py:1): 4.0 s, 100.0%", "0.0", "1200.0"),
        ("<script>\\x1b& (a.py:5): 3.0 s, 75.0%", "300.0", "900.0"),
    ]


def test_a_damaged_node_costs_only_its_own_functions(tmp_path):
    row = {"file": "a.py", "line": 1, "function": "f", "calls": 2, "self_seconds": 1, "seconds": 3}
    for node in "ab":
        write(f"nodes/{node}/functions.json", json.dumps({"functions": [row, {"file": 1}]}))
    write("nodes/c/functions.json", '{"functions": [')
    problems = []
    (found,) = read_functions(tmp_path, "abcd", problems)
    assert (found.calls, found.self_seconds, found.seconds) == (4, 2, 6)
    assert len(problems) == 1 and "node c" in problems[0]
