"""Spinning and overhead, against what each program measured itself."""

import os
import sys
from pathlib import Path

import pytest

from hpcprof.analysis import native
from tests.agent.helpers import only_run
from tests.native.helpers import build, by_function, need_sampling, points_off, profile, spun, total
from tests.support import hpcprof, need_modules, report_json, two_cpus, write

pytestmark = two_cpus


@pytest.fixture(autouse=True)
def sampling():
    need_sampling()


def test_uneven_openmp_threads_spin_and_the_folder_outlives_the_program():
    run, output = profile(build("uneven", "-fopenmp"), 20, 120, 10, OMP_WAIT_POLICY="active")
    assert spun(output) > 1
    assert points_off(run, "spinning_seconds", spun(output)) < 10
    # The first thread has most of a loop that both run, so none of its work is serial.
    first, second = sorted(run.nodes[0].native.threads[:2], key=lambda row: not row.is_main)
    assert (first.is_main, second.is_main) == (True, False)
    assert second.spinning_seconds > 0.8 * spun(output) > first.spinning_seconds
    assert first.alone_seconds < 0.1 * first.cpu_seconds
    os.remove("uneven")
    tables = report_json()
    libraries = {row["library"].partition(".")[0]: row for row in tables["libraries"]}
    assert libraries["libgomp"]["spinning_seconds"] > 0.8 * spun(output)
    assert libraries["uneven"]["spinning_seconds"] == 0
    seconds = sum(row["cpu_seconds"] for row in tables["libraries"])
    assert seconds == pytest.approx(total(run, "cpu_seconds"), abs=0.05)
    (crunch,) = [row for row in tables["native_functions"] if row["function"] == "crunch"]
    assert crunch["cpu_seconds"] == pytest.approx(20 * 0.13, rel=0.2)
    assert "Libraries" not in hpcprof("report").stdout
    assert "crunch" in hpcprof("report", "--all").stdout


def test_threads_that_sleep_as_they_wait_do_not_spin():
    run, _ = profile(build("uneven", "-fopenmp"), 15, 100, 30, OMP_WAIT_POLICY="passive")
    assert points_off(run, "spinning_seconds", 0) < 3


def submit(slurm, flags, body):
    hpcprof("submit", "--wait", "--from", write("job.sh", f"#!/bin/bash\n#SBATCH {flags}\n{body}"))
    slurm.wait()
    return only_run(), Path("said").read_text()


@pytest.mark.parametrize("yields", [0, 1])
def test_a_rank_that_waits_for_its_peer_spins(slurm, yields):
    build("uneven", "-DMPI", compiler="mpicc")
    # Two test clusters give the same job ids, and so the same names in /dev/shm.
    settings = "OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_backing_directory=$PWD"
    settings += f" OMPI_MCA_mpi_yield_when_idle={yields}"
    run, output = submit(slurm, "-n 2", f"{settings} srun --mpi=pmix ./uneven 25 140 10 >said")
    assert points_off(run, "spinning_seconds", spun(output)) < 10
    assert by_function(run)["crunch"].cpu_seconds > 2.5


def test_a_bound_task_is_followed_to_the_cpus_of_its_later_threads(slurm):
    source = write(
        "late.c",
        """
        #include <unistd.h>
        __attribute__((constructor)) void wait_first(void) { usleep(1500000); }
        """,
    )
    build("uneven", "-fopenmp", source)
    settings = "OMP_NUM_THREADS=2 OMP_PROC_BIND=true OMP_WAIT_POLICY=active"
    run, output = submit(slurm, "-c 2", f"{settings} srun -c 2 ./uneven 20 100 10 >said")
    assert spun(output) > 1
    assert points_off(run, "spinning_seconds", spun(output)) < 10


def test_numpys_idle_blas_thread_spins():
    need_modules("numpy")
    program = """
        import time
        import numpy as np
        a, needed = np.ones((200, 200)), 0
        for step in range(40):
            start = time.thread_time()
            a @ a
            needed += time.thread_time() - start
            while time.thread_time() < start + 0.06: sum(range(20000))
        print("spun", time.process_time() - time.thread_time(), "in products", needed)
        """
    run, output = profile(sys.executable, write("job.py", program), OPENBLAS_NUM_THREADS="2")
    # On a busy machine the main thread spins too, for at most its time in the products.
    products, margin = float(output.split()[-1]), 0.1 * total(run, "cpu_seconds")
    found = total(run, "spinning_seconds")
    assert spun(output) - margin < found < spun(output) + products + margin
    assert by_function(run)["blas_thread_server"].spinning_seconds > 0.3
    (main,) = [row for row in run.nodes[0].native.threads if row.is_main and row.cpu_seconds > 1]
    assert main.alone_seconds > 0.6 * (main.cpu_seconds - main.spinning_seconds)


def test_the_kernel_time_of_a_yield_loop_spins_and_that_of_its_neighbour_does_not():
    source = write(
        "yield.c",
        r"""
        #include <fcntl.h>
        #include <pthread.h>
        #include <sched.h>
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        volatile int done;
        char buffer[1 << 20];
        double used(void) {
            struct timespec t;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
            return t.tv_sec + t.tv_nsec / 1e9;
        }
        void *reads(void *unused) {
            int zeros = open("/dev/zero", O_RDONLY);
            while (used() < 4 && read(zeros, buffer, sizeof buffer) > 0);
            done = 1;
            return 0;
        }
        int main(void) {
            pthread_t reader;
            pthread_create(&reader, 0, reads, 0);
            while (!done) sched_yield();
            printf("spun %f\n", used());
        }
        """,
    )
    run, output = profile(build("yield", "-pthread", source=source))
    assert points_off(run, "spinning_seconds", spun(output)) < 15
    (kernel,) = [row for row in native.libraries(run) if row.library == native.KERNEL]
    assert kernel.overhead_seconds == pytest.approx(4, abs=1)


def test_collecting_garbage_is_overhead():
    program = """
        import gc, time
        graph, spent = [[i] for i in range(300_000)], 0
        while spent < 1.5:
            start = time.process_time()
            gc.collect()
            spent += (took := time.process_time() - start)
            while time.process_time() < start + 2 * took: sum(range(20000))
        print(spent)
        """
    run, output = profile(sys.executable, write("job.py", program))
    if not any("traverse" in name or "visit_" in name for name in by_function(run)):
        pytest.skip("this Python is stripped")
    assert points_off(run, "overhead_seconds", float(output)) < 15
    assert total(run, "spinning_seconds") == 0
    file = run.nodes[0].native
    assert file.collecting_seconds > 0.8 * total(run, "overhead_seconds") > file.serializing_seconds
