"""Real programs under the real logger, against what they measured themselves."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from hpcprof.record import layout
from tests.agent.helpers import RESULTS, confessed, only_run, submit
from tests.support import hpcprof, need_modules, need_program, report_json, write

WORKLOAD = [sys.executable, str(Path(__file__).with_name("workload.py"))]
# Each hides a file of /proc from the logger, as another kernel would.
HIDE = """
    from hpcprof.agent import procfs
    read, kept_read, hidden = procfs.read, procfs.KeptFile.read, {!r}
    procfs.read = lambda path: None if path.endswith(hidden) else read(path)
    procfs.KeptFile.read = lambda self: None if self._path.endswith(hidden) else kept_read(self)
"""


def hide(monkeypatch, *names):
    hook = write("hook/sitecustomize.py", HIDE.format(tuple(f"/{name}" for name in names)))
    monkeypatch.setenv("PYTHONPATH", str(hook.parent))


def run(*command, status=0):
    """The report, and the last figures of the log's storage and waiting columns."""
    options = "-q", "--profiler", "sample", "--interval", "0.2"
    hpcprof("run", *options, "--", *command, status=status)
    samples = only_run().nodes[0].samples
    return report_json(), samples.storage_seconds[-1], samples.waiting_seconds[-1]


def seconds(report, **wanted):
    return sum(row["seconds"] for row in report["waits"] if wanted.items() <= row.items())


@pytest.mark.parametrize("hidden", [(), ("syscall",), ("wchan",), ("schedstat",)], ids=str)
def test_a_pipeline_names_who_holds_it_up(monkeypatch, hidden):
    hide(monkeypatch, *hidden)
    pipeline = "timeout 2 seq 999999999 2>/dev/null | gzip -9 > /dev/null"
    report, _, waiting = run("bash", "-c", pipeline)
    first = report["waits"][0]
    assert (first["name"], first["kind"], first["peer"]) == ("seq", "pipe-write", "gzip")
    assert first["held_up_seconds"] == pytest.approx(first["seconds"], abs=0.05)
    assert seconds(report, name="bash", kind="child", held_up_seconds=0) > 1
    assert waiting == pytest.approx(first["seconds"], abs=0.6)


def test_waits_that_cannot_be_read_are_unknown(monkeypatch):
    hide(monkeypatch, "wchan", "syscall")
    report, storage, waiting = run("sleep", "1")
    assert math.isnan(storage)
    assert math.isnan(waiting)
    assert report["waits"] == []
    assert any("waits are unknown" in note for note in report["notes"])


def test_a_program_that_never_sleeps_has_no_waiting():
    _, storage, waiting = run("awk", "BEGIN { while (n < 2e7) n++ }")
    assert waiting == 0
    assert storage < 0.3


def test_each_kind_is_told_and_a_sleeping_program_waits_on_one_core():
    report, _, waiting = run(*WORKLOAD, "one_of_each")
    for kind in ("timer", "network", "local-socket", "file-lock", "lock"):
        assert seconds(report, kind=kind) == pytest.approx(confessed(), abs=0.6), kind
    assert waiting == pytest.approx(confessed(), abs=0.7)


@pytest.mark.parametrize(
    "arguments",
    [("locked_pool", "3", "spawn"), ("locked_pool", "24", "fork"), ("locked_threads", "4")],
    ids=" ".join,
)
def test_workers_that_take_turns_at_a_lock_are_held_up(arguments):
    report, _, waiting = run(*WORKLOAD, *arguments)
    assert waiting == pytest.approx(confessed(), rel=0.3)
    assert report["waits"][0]["kind"] == "lock"
    assert len(report["waits"]) < 12


@pytest.mark.parametrize(("workers", "hidden"), [(4, ("syscall",)), (48, ()), (48, ("syscall",))])
def test_an_idle_pool_is_not_held_up(monkeypatch, workers, hidden):
    hide(monkeypatch, *hidden)
    report, _, waiting = run(*WORKLOAD, "idle_pool", workers)
    assert seconds(report, subprocess=True) > 2 * workers
    assert waiting < 0.1 * seconds(report, subprocess=True)


def test_parked_blas_threads_are_not_held_up_and_their_library_is_named(monkeypatch):
    need_modules("numpy")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    report, _, waiting = run(*WORKLOAD, "parked_blas")
    (process,) = report["processes"]
    assert "libopenblas" in process["loaded_libraries"]
    assert waiting < 0.6


def test_synced_writes_wait_for_storage():
    _, storage, waiting = run(*WORKLOAD, "synced_writes")
    assert storage == pytest.approx(confessed(), abs=0.6)
    assert waiting < 0.3


def test_a_program_in_step_with_the_readings_is_seen_in_both_waits():
    report, _, _ = run(*WORKLOAD, "periodic", "0.2", "6")
    # Looks at the readings' times would find only one of them.
    assert seconds(report, kind="timer") > 0.05
    assert seconds(report, kind="local-socket") > 0.5


def test_named_pipes_and_a_reader_with_nothing_to_read():
    script = """
        mkfifo unopened full
        timeout 2 sort unopened &
        sleep 2 < full &
        yes > full &
        timeout 2 awk 'BEGIN { while (1) n++ }' | tee log
        wait
    """
    report, _, _ = run("bash", write("job.sh", script))
    assert seconds(report, name="sort", kind="pipe-open") > 1
    assert seconds(report, name="yes", kind="pipe-write", peer="sleep") > 1
    (tee,) = (row for row in report["waits"] if row["name"] == "tee" and row["peer"] == "awk")
    assert tee["held_up_seconds"] < 0.7 * tee["seconds"]
    record = next(RESULTS.glob("*/nodes/*/waits.json")).read_text()
    assert "unopened" not in record


def test_threads_are_listed_by_name_with_their_cpu_time():
    source = """
        #define _GNU_SOURCE
        #include <omp.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            #pragma omp parallel num_threads(4)
            if (omp_get_thread_num()) {
                char name[16];
                struct timespec used = {0, 0};
                sprintf(name, "solver-%d", omp_get_thread_num());
                pthread_setname_np(pthread_self(), name);
                while (used.tv_nsec < 2e8) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
            }
            sleep(1);
        }
    """
    compile_it = [need_program("gcc"), "-fopenmp", write("a.c", source), "-o", "model"]
    subprocess.run(compile_it, check=True)
    report, _, _ = run("env", "OMP_WAIT_POLICY=passive", "./model")
    solvers = report["threads"][0]
    assert (solvers["program"], solvers["name"], solvers["threads"]) == ("model", "solver-N", 3)
    assert solvers["cpu_seconds"] == pytest.approx(0.6, abs=0.15)
    assert report["processes"][0]["loaded_libraries"] == ["libgomp"]


def test_a_job_of_commands_is_told_of_its_waits_however_small():
    run("bash", "-c", "yes | sleep 1.5")
    assert "yes waits for sleep to empty the pipe" in hpcprof("report").stdout


def test_a_python_job_is_told_of_its_waits_only_if_it_wasted_much():
    program = """
        import os, time
        while time.process_time() < 0.5: pass
        os.system("yes | sleep 2.5")
    """
    run(sys.executable, write("job.py", program))
    assert "yes waits for" not in hpcprof("report").stdout
    # The same job on a large allocation.
    manifest = next(RESULTS.glob("*/" + layout.MANIFEST))
    content = json.loads(manifest.read_text())
    content["nodes"][0]["allocated_cpus"] = 128
    manifest.write_text(json.dumps(content))
    assert "yes waits for sleep to empty the pipe" in hpcprof("report").stdout


def test_ranks_on_slurm_wait_and_srun_does_not(slurm):
    need_modules("mpi4py")
    code = "from mpi4py import MPI; import time; time.sleep(3)"
    body = f"OMPI_MCA_btl=self,vader srun --mpi=pmix {sys.executable} -c '{code}'"
    submit(slurm, body, "-n2", supervise=["--profiler=sample"])
    slurm.wait()
    report = report_json()
    ranks = [row for row in report["processes"] if row["rank"] is not None]
    assert [{"libmpi", "libpmix"} <= set(row["loaded_libraries"]) for row in ranks] == [True] * 2
    assert seconds(report, kind="timer") > 3
    assert seconds(report, name="srun") == seconds(report, name="srun", held_up_seconds=0) > 2
