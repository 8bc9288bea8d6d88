"""What holds for cProfile, pyinstrument and py-spy alike."""

import json
import os
import pstats
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from hpcprof.record import layout
from tests.functions.helpers import NATIVE_FILES, functions, need, node_folder, notes, record
from tests.support import HPCPROF, NODE_FILES, hpcprof, report_json, wait_until, write

each_profiler = pytest.mark.parametrize("profiler", NATIVE_FILES)

JOB = """
    import json, multiprocessing, sys, time

    def leaf():
        pass

    def compute(_):
        began, cpu = time.monotonic(), time.thread_time()
        while time.monotonic() < began + 1:
            sum(range(20000))
        for _ in range(500):
            leaf()
        return time.monotonic() - began, time.thread_time() - cpu

    def nap():
        began = time.monotonic()
        time.sleep(0.5)
        return time.monotonic() - began

    def main():
        began = time.monotonic()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            times = pool.map(compute, range(2))
        print(json.dumps([*map(sum, zip(*times)), nap(), time.monotonic() - began]))
        print("to stderr", file=sys.stderr)
        sys.exit(3)

    main()
"""


def names_in(path):
    """The functions in a profiler's own file, read as its own viewer would."""
    if path.suffix == ".prof":
        return " ".join(name for _, _, name in pstats.Stats(str(path)).stats)
    if path.suffix == ".svg":
        return " ".join(ElementTree.parse(path).getroot().itertext())
    return path.read_text().partition("const sessionData")[2]


@each_profiler
def test_a_job_with_workers(profiler):
    done = record(profiler, write("job.py", JOB), status=3)
    seconds, cpu_seconds, nap_seconds, main_seconds = json.loads(done.stdout)
    assert done.stderr == "to stderr\n"

    table = functions()
    compute, nap = table["compute"], table["nap"]
    assert (compute.file, compute.line) == (str(Path("job.py").absolute()), 6)
    # py-spy starts once a process is running, which takes a while on a busy machine.
    # There it also shifts time from one phase to the next.
    least, most = (0.1, 2) if profiler == "py-spy" else (0.9, 1.5)
    assert least < compute.seconds / seconds < most
    assert least < table["main"].seconds / main_seconds < most
    if profiler != "py-spy":
        assert least < nap.seconds / nap_seconds < most
        assert nap.cpu_seconds < 0.1
        assert compute.cpu_seconds == pytest.approx(cpu_seconds, rel=0.25, abs=0.05)
    assert not [name for name in table if name.endswith("_handle_tasks")]
    assert not [each for each in table.values() if "/hpcprof/probe/" in each.file]
    if profiler == "cprofile":
        assert (table["leaf"].calls, compute.calls, table["main"].calls) == (1000, 2, 1)
    else:
        assert compute.calls is None
    assert "compute" in names_in(node_folder() / NATIVE_FILES[profiler])
    others = {path.name for path in node_folder().iterdir()} - NODE_FILES
    assert others == {layout.FUNCTIONS, NATIVE_FILES[profiler]}
    assert "recorded nothing" not in notes() and "a profiler of its own" not in notes()


@each_profiler
def test_sigterm_to_every_process_keeps_a_call_that_never_ended(profiler):
    need(profiler)
    script = """
        import time
        def endless():
            began = time.monotonic()
            while time.monotonic() < began + 1.5: pass
            print(flush=True)
            while True: pass
        def main():
            endless()
        main()
    """
    options = ["-q", "--profiler", profiler, "--python", sys.executable]
    command = [*HPCPROF, "run", *options, write("job.py", script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        for process in [psutil.Process(run.pid), *psutil.Process(run.pid).children(True)]:
            process.terminate()  # as Slurm does, py-spy included
    assert run.returncode == -signal.SIGTERM
    table = functions()
    assert table["main"].seconds >= table["endless"].seconds > 0.5
    assert table["endless"].self_seconds > 0.1 > table["main"].self_seconds
    assert table["endless"].calls == (1 if profiler == "cprofile" else None)
    assert "endless" in names_in(node_folder() / NATIVE_FILES[profiler])
    assert "recorded nothing" not in notes()


def test_submitted_to_two_nodes_and_cancelled(slurm):
    script = """
        import os, time
        def leaf(): pass
        def main():
            for _ in range(100): leaf()
            time.sleep(1)
            open(os.environ["SLURM_PROCID"] + ".ready", "w")
            time.sleep(60)
        main()
    """
    options = ["-p", "wide", "-N", 2, "-n", 4, "--profiler", "cprofile", "--python", sys.executable]
    job = hpcprof("submit", *options, write("job.py", script)).stdout.strip()
    wait_until(lambda: len(list(Path().glob("*.ready"))) == 4)
    wait_until(lambda: len(list(Path().glob("hpcprof-results/*/nodes/*/state.json"))) == 2)
    slurm.call("scancel", job)
    slurm.wait()
    report = report_json(job)
    rows = {row["function"]: row for row in report["functions"]}
    assert report["job"]["state"] == "CANCELLED"
    assert (rows["leaf"]["calls"], rows["main"]["calls"]) == (400, 4)
    assert {"file", "function", "calls", "self_seconds", "seconds"} <= rows["main"].keys()
    files = list(Path().glob("hpcprof-results/*/nodes/*/functions.prof"))
    assert len(files) == 2
    bare = {row["function"]: row["calls"] for row in report_json(*files)["functions"]}
    assert bare["leaf"] == 400


NAP = "import time\ndef nap(): time.sleep(0.4)\nnap()\nprint('fine')\n"


def test_a_python_without_pyinstrument_is_sampled_instead():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    done = record("pyinstrument", write("job.py", NAP), python="bare/bin/python")
    assert done.stdout == "fine\n"
    assert "has no pyinstrument" in done.stderr and "pip install pyinstrument" in done.stderr
    assert functions()["nap"].seconds > 0.2
    assert "has no pyinstrument" in notes() and "hpcprof's own sampler" in notes()


def test_a_job_that_py_spy_may_not_read_is_sampled_instead():
    """A process that is not dumpable refuses ptrace, except to root's CAP_SYS_PTRACE."""
    need("py-spy")
    write("job.py", NAP.replace("0.4", "1"))
    write("site/sitecustomize.py", "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)")
    as_user = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    job = ["sh", "-c", f"PYTHONPATH=$PYTHONPATH:site exec {sys.executable} job.py"]
    command = [*as_user, *HPCPROF, "run", "-q", "--profiler", "py-spy", *job]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"fine\n"
    assert functions()["nap"].seconds > 0.5
    assert "forbids ptrace" in notes() and "hpcprof's own sampler" in notes()


def test_native_without_py_spy_is_explained():
    done = hpcprof("generate", "--native", write("job.py", NAP))
    assert "Add --profiler py-spy" in done.stderr
