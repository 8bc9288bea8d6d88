"""The logger against workloads that report what the kernel charged them."""

import os
import sys

import pandas as pd
import pytest

from hpcprof.record import layout
from hpcprof.units import MIB
from tests.agent.helpers import TRUTH, confessed, cpu_seconds, only_run, record, started
from tests.support import NODE_FILES, hpcprof, write

# A process confesses just before it exits, and Python then takes a few milliseconds to do so.
EXIT_COST = 0.02


@pytest.fixture(autouse=True)
def truth_file(isolated, monkeypatch):
    monkeypatch.setenv("TRUTH_FILE", os.path.abspath("truth"))


@pytest.mark.parametrize("shape", ["serial", "workers", "shortlived", "orphan", "bursty", "brief"])
def test_cpu_seconds_match_the_truth(shape):
    run = record(*TRUTH, shape, "1.2")
    tolerance = 0.03 if shape == "shortlived" else 0.02
    assert cpu_seconds(run) == pytest.approx(confessed(), abs=tolerance * confessed() + EXIT_COST)
    samples = run.nodes[0].samples
    assert samples.per_cpu_seconds[-1].sum() == pytest.approx(cpu_seconds(run), abs=0.01)


def test_a_shell_job_matches_its_own_times():
    script = "for i in $(seq 8); do head -c 30M /dev/zero | sha1sum; done >/dev/null; times >times"
    run = record("bash", "-c", script)
    with open("times") as file:
        truth = sum(float(word[2:-1]) for word in file.read().split())
    assert cpu_seconds(run) == pytest.approx(truth, abs=0.02 * truth + EXIT_COST)


def test_children_that_nobody_waits_for_count_as_last_seen():
    script = write(
        "careless.py",
        """
        import os, signal, time
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for _ in range(2):
            if os.fork() == 0:
                while time.process_time() < 0.3: pass
                time.sleep(0.5)
                os._exit(0)
            try: os.wait()
            except ChildProcessError: pass
        print(time.process_time() + 0.6, file=open("truth", "w"))
        """,
    )
    run = record(sys.executable, script, options=["--interval", "0.05"])
    assert cpu_seconds(run) == pytest.approx(confessed(), abs=0.06)


def test_another_job_on_the_same_cpus_is_not_counted():
    spin = [sys.executable, "-c", "while True: pass"]
    with started(*spin), started(*spin):
        run = record(*TRUTH, "serial", "0.5", options=["--interval", "0.2"])
    assert cpu_seconds(run) == pytest.approx(confessed(), abs=0.02 * confessed() + EXIT_COST)
    assert run.nodes[0].samples.wait_seconds[-1] > 0


def test_time_lands_on_the_cpu_that_ran_it():
    cpu = max(os.sched_getaffinity(0))
    (node,) = record("taskset", "-c", cpu, *TRUTH, "serial", 1, options=["--interval", "0.2"]).nodes
    shares = node.samples.per_cpu_seconds[-1] / node.samples.cpu_seconds[-1]
    assert shares[node.cpu_ids.index(cpu)] > 0.7
    assert node.processes[0].affinity[-1].cpu_ids == (cpu,)


def test_shared_pages_count_once():
    run = record(*TRUTH, "sharedmem", "1.5")
    assert run.nodes[0].peak_memory_bytes == pytest.approx(511 * MIB, rel=0.05)


def test_private_memory_of_workers_adds_up():
    script = write(
        "private.py",
        """
        import multiprocessing, time
        def hold(barrier):
            block = b"x" * (200 << 20)
            barrier.wait()
            time.sleep(0.7)
        barrier = multiprocessing.Barrier(3)
        for _ in range(3):
            multiprocessing.get_context("fork").Process(target=hold, args=(barrier,)).start()
        """,
    )
    run = record(sys.executable, script, options=["--interval", "0.2"])
    assert run.nodes[0].peak_memory_bytes == pytest.approx(620 * MIB, rel=0.05)


@pytest.mark.parametrize("afterwards", ["pass", "time.sleep(1.1)"])
def test_a_peak_shorter_than_an_interval_is_kept(afterwards):
    run = record(sys.executable, "-c", f"import time; b'x' * (300 << 20); {afterwards}")
    assert run.nodes[0].peak_memory_bytes == pytest.approx(310 * MIB, rel=0.05)


def test_an_early_peak_does_not_come_back_at_the_end():
    hold = f"{sys.executable} -c 'import time; x = b\"x\" * (100 << 20); time.sleep(0.5)'"
    (node,) = record("sh", "-c", f"{hold}; sleep 0.5", options=["--interval", "0.1"]).nodes
    assert node.samples.memory_bytes[-1] < 10 * MIB < 100 * MIB < node.peak_memory_bytes


def test_the_supervisors_own_memory_is_not_the_jobs():
    assert record("sleep", "0.8").nodes[0].peak_memory_bytes < 5 * MIB


def test_the_log_is_a_csv_that_pandas_reads():
    run = record("sleep", "0.7", options=["-c", "1", "--interval", "0.1"])
    (node,) = run.nodes
    log = pd.read_csv(run.path / "nodes" / node.name / "cpu.csv")
    assert log["seconds"].is_monotonic_increasing
    assert log["seconds"].iloc[-1] == run.job.elapsed_seconds
    assert list(log.filter(regex=r"^cpu\d")) == [f"cpu{node.cpu_ids[0]}_seconds"]
    assert (run.request.cpus, node.allocated_cpus, node.machine_cpus) == (1, 1, os.cpu_count())


def test_evidence_on_each_process(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    monkeypatch.setenv("API_TOKEN", "hunter2")
    script = write(
        "threads.py",
        """
        import os, threading, time
        for _ in range(3):
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        with open(os.devnull, "wb") as sink:
            sink.write(bytes(5_000_000))
        while time.thread_time() < 0.8: pass
        """,
    )
    command = ["sh", "-c", f"{sys.executable} {script}; true"]
    hpcprof("run", "-q", "--profiler", "sample", "--interval", "0.1", *command)
    run = only_run()
    shell, python = sorted(run.nodes[0].processes, key=lambda process: process.name != "sh")
    assert (python.parent_pid, python.rank, python.mpi) == (shell.pid, 3, False)
    assert python.variables["OMP_NUM_THREADS"] == "7"
    assert python.max_threads == 4  # the sampler's thread is not the user's
    assert python.sleeping_threads > 1
    assert python.write_bytes >= 5_000_000
    assert 5_000_000 <= run.nodes[0].samples.write_bytes[-1] < 6_000_000
    assert not any(b"hunter2" in path.read_bytes() for path in run.path.rglob("*.*"))


def test_files_are_few_however_many_processes():
    job = f"for i in $(seq 12); do {sys.executable} -c 'import time; time.sleep(.2)' & done; wait"
    hpcprof("run", "-q", "bash", "-c", job)
    names = [path.name for path in only_run().path.rglob("*") if path.is_file()]
    assert len(names) == len(set(names))
    assert set(names) <= {layout.MANIFEST, layout.END, layout.SOURCES, *NODE_FILES}
