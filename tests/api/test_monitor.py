"""The monitor, held against CPU time that each workload measured for itself."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from array import array

import pytest

import hpcprof
from hpcprof.api.watcher import halved
from hpcprof.units import MIB
from tests.support import write

# Uses the CPU time of each line of input, and answers with its total so far.
WORKER = """
import sys, time
for line in sys.stdin:
    end = time.process_time() + float(line)
    while time.process_time() < end: pass
    print(time.process_time(), flush=True)
"""


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def worker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-S", "-c", WORKER], **pipes)


def work(process, seconds):
    print(seconds, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def run(program):
    """In a fresh interpreter, which has no threads or memory left by other tests."""
    script = write("program.py", program)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return [float(word) for word in done.stdout.split()]


def test_threads_and_children_count_and_nothing_outside_the_block():
    with worker() as old:
        before = work(old, 0.2)
        with hpcprof.monitor(0.01) as m:
            start = time.process_time()
            thread = threading.Thread(target=spin, args=[0.1])
            thread.start()
            with worker() as new:
                children = work(new, 0.1) + work(old, 0.1) - before
            thread.join()
            own = time.process_time() - start
        work(old, 0.1)
    assert own > 0.1
    assert m.cpu_seconds == pytest.approx(own + children, abs=0.04)
    assert m.cores_busy == m.cpu_seconds / m.wall_seconds
    last = m.samples.iloc[-1]
    assert (last.seconds, last.cpu_seconds) == (m.wall_seconds, m.cpu_seconds)
    assert m.samples.cpu_seconds.is_monotonic_increasing
    assert m.samples.processes.max() >= 3


def test_sampling_is_not_the_block_s_time_and_goes_on_while_the_gil_is_held():
    cpu, samples = run("""
        import ctypes, hpcprof
        sleep_with_the_gil = ctypes.PyDLL(None).usleep
        with hpcprof.monitor(0.01) as m:
            sleep_with_the_gil(600_000)
        print(m.cpu_seconds, len(m.samples))
    """)
    assert cpu < 0.003
    assert samples > 10


def test_samples_show_when_the_work_was_done():
    with worker() as process:
        work(process, 0)
        with hpcprof.monitor(0.01) as m:
            start = time.monotonic()
            time.sleep(0.3)
            busy_from = time.monotonic() - start
            work(process, 0.2)
    early = m.samples[m.samples.seconds < busy_from]
    assert len(early) > 0
    assert m.cpu_seconds - early.cpu_seconds.max() > 0.18


def test_peak_memory_is_the_block_s_own_even_between_samples():
    base, brief, later = run(f"""
        import hpcprof
        for size in (0, 200, 0):
            with hpcprof.monitor(10) as m:
                b"x" * (size * {MIB})
            print(m.peak_memory_bytes / {MIB})
    """)
    assert brief - base == pytest.approx(200, abs=10)
    assert later == pytest.approx(base, abs=10)


def test_forked_workers_share_their_pages_and_do_not_end_the_recording():
    growth, processes = run(f"""
        import os, sys, time, hpcprof
        with hpcprof.monitor() as empty:
            pass
        shared = b"x" * (100 * {MIB})
        with hpcprof.monitor(0.01) as m:
            for seconds in (0, 0.5, 0.5):
                if os.fork() == 0:
                    time.sleep(seconds)
                    sys.exit()
            try:
                while True:
                    os.wait()  # would never end if the watcher were a child
            except ChildProcessError:
                pass
        print((m.peak_memory_bytes - empty.peak_memory_bytes) / {MIB}, m.samples.processes.max())
    """)
    assert 90 < growth < 150
    assert processes >= 3


def test_an_error_passes_through_and_leaves_the_figures():
    m = hpcprof.monitor()
    with pytest.raises(hpcprof.HpcprofError, match="only after"), m:
        spin(0.02)
        m.cpu_seconds  # noqa: B018
    assert m.cpu_seconds >= 0.02


@pytest.mark.parametrize("fault", ["cannot start", "killed"])
def test_losing_the_watcher_costs_only_the_samples(fault, monkeypatch):
    if fault == "cannot start":
        monkeypatch.setattr(sys, "executable", "/no/such/python")
    with hpcprof.monitor() as m:
        if fault == "killed":
            os.kill(m._watcher.pid, signal.SIGKILL)
        spin(0.02)
    assert m.cpu_seconds >= 0.02
    assert m.peak_memory_bytes is None and m.samples.empty
    assert "peak memory unknown (the sampling process" in str(m)


def test_a_decorator_covers_the_outermost_call(capsys):
    m = hpcprof.monitor()

    @m
    def countdown(n):
        spin(0.02)
        return n and countdown(n - 1) + 1

    assert (countdown(3), countdown.__name__) == (3, "countdown")
    assert m.cpu_seconds >= 0.08
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("hpcprof: ") and line.endswith(f"countdown: {m}")


def test_generators_and_coroutines_are_covered_to_their_end():
    m = hpcprof.monitor()

    @m
    def generate():
        yield 1
        spin(0.02)

    @m
    async def wait():
        await asyncio.sleep(0)
        spin(0.05)
        return 2

    assert list(generate()) == [1] and m.cpu_seconds >= 0.02
    assert asyncio.run(wait()) == 2 and m.cpu_seconds >= 0.05


def test_a_decorator_needs_no_brackets(capsys):
    assert hpcprof.monitor(abs)(-1) == 1
    assert "hpcprof: abs: " in capsys.readouterr().err


@pytest.mark.parametrize("interval", [0, 0.001, float("nan"), float("inf")])
def test_impossible_intervals(interval):
    with pytest.raises(hpcprof.HpcprofError, match=r"0\.01 seconds or more"):
        hpcprof.monitor(interval)


def test_thinning_a_long_record_keeps_totals_and_peaks():
    rows = [[0, 0, 0, 5, 1, 1], [1, 1, 0, 9, 3, 1], [2, 2, 1, 5, 1, 4], [3, 2, 2, 6, 1, 1]]
    thinned = halved(array("d", [value for row in rows for value in row]))
    assert list(thinned) == [*rows[0], 2, 2, 1, 9, 3, 4, *rows[3]]
