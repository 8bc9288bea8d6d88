"""The agent finds a Python however it was started, and puts nothing inside it."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from hpcprof.agent.spool import create_spool, name_agent
from hpcprof.agent.stacks import access
from hpcprof.agent.stacks.access import Access, MemoryOpener
from hpcprof.agent.stacks.memory import Gone
from tests.probe.helpers import (
    EXTREMES,
    SPIN,
    forbidding_ptrace,
    line,
    newest_code,
    probe_environment,
    record,
)
from tests.support import hpcprof, need_program, unavailable, write

JOB = SPIN + "spin(0.6)\n"
INSPECTION = """
    import atexit, builtins, io, os, sys, time
    from importlib.machinery import SourceFileLoader
    time.sleep(0.3)
    print(os.listdir("/proc/self/task") == [str(os.getpid())], os.environ.get("PYTHONPATH"))
    print(sorted(sys.modules), sys.path, len(sys.meta_path), dir(builtins), atexit._ncallbacks())
    print(os.fork, os._exit, io.open_code, sys.getswitchinterval, vars(SourceFileLoader).keys())
    print(sys.gettrace(), sys.getprofile(), os.listdir("/proc/self/fd"))
"""
HOST = r"""
    #include <Python.h>
    #include <sys/wait.h>
    int main(int count, char **words) {
        Py_Initialize();
        PyRun_SimpleString(words[1]);
        usleep(50000);
        if (!fork()) {  /* with the GIL held, and without telling Python */
            alarm(3);
            PyRun_SimpleString("sum(i for i in range(300000))");
            _exit(0);
        }
        int status;
        wait(&status);
        return Py_FinalizeEx() || status;
    }
"""


def assert_seen(code):
    assert line(code, "# spinning").seconds > 0.4


@pytest.mark.parametrize("profiler", ["auto", "sample", "none"])
def test_nothing_is_put_inside_the_job(profiler):
    command = [sys.executable, write("job.py", INSPECTION)]
    bare = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)
    assert hpcprof("run", "-q", "--profiler", profiler, "--", *command).stdout == bare


@pytest.mark.parametrize(
    "start",
    [
        "{} -I job.py",
        "{} -ESs -X utf8 -W ignore job.py",
        "PYTHONPATH=/elsewhere {} job.py",
        "env -i {} job.py",
        "sleep 1.2; exec {} job.py",
        "{} -c 'import os, sys; os.execv(sys.executable, [sys.executable, \"job.py\"])'",
    ],
)
def test_however_it_is_started(start):
    write("job.py", JOB)
    assert_seen(record("--", "sh", "-c", start.format(sys.executable)))


def test_a_script_that_leaves_its_folder_keeps_its_path():
    script = write("job.py", "import os; os.chdir('/')\n" + JOB)
    code = record("--", "sh", "-c", f"{next(iter(EXTREMES.values()))} job.py; true")
    assert line(code, "# spinning").file == str(script)


def test_a_container_with_its_own_process_ids_files_and_environment():
    container = [need_program("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*container, "true"]).returncode:
        unavailable("this kernel allows no user namespaces")
    Path("inside").mkdir()
    write("job", SPIN + "import threading\nthreading.Thread(target=spin, args=(0.6,)).start()\n")
    script = f"mount -t tmpfs none inside; cp job inside; exec env -i {sys.executable} inside/job"
    code = record("--", *container, "sh", "-ec", script)
    assert (Path(code.lines[0].file).parts[-2:], code.lines[0].line) == (("inside", "job"), 4)
    assert code.lines[0].seconds > 0.4


@pytest.fixture
def host():
    config = sysconfig.get_config_var
    if not config("Py_ENABLE_SHARED") and not Path(config("LIBDIR"), config("LDLIBRARY")).exists():
        unavailable("this Python has no shared library to embed")
    library = [
        f"-L{config('LIBDIR')}",
        f"-Wl,-rpath,{config('LIBDIR')}",
        f"-lpython{config('LDVERSION')}",
    ]
    build = [write("host.c", HOST), f"-I{config('INCLUDEPY')}", *library, "-o", "host"]
    subprocess.run([need_program("gcc"), *build], check=True)
    return "./host"


def test_an_embedded_python(host):
    code = record("--", host, JOB)
    assert {each.function: each.seconds for each in code.lines}["spin"] > 0.4


@pytest.mark.parametrize("profiler", ["sample", "cprofile"])
def test_an_embedded_python_gets_no_thread_even_where_it_cannot_be_read(host, profiler):
    assert forbidding_ptrace("run", "-q", "--profiler", profiler, host, JOB).returncode == 0
    assert any("An embedded Python has no lines" in note for note in newest_code().notes)


def test_a_python_that_a_program_loads_later():
    library = Path(*map(sysconfig.get_config_var, ("LIBDIR", "LDLIBRARY")))
    if library.suffix != ".so":
        unavailable("this Python has no shared library to embed")
    loader = """
        #include <dlfcn.h>
        #include <unistd.h>
        int main(int count, char **words) {
            usleep(400000);
            void *python = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
            ((void (*)(void))dlsym(python, "Py_Initialize"))();
            return ((int (*)(char *))dlsym(python, "PyRun_SimpleString"))(words[2]);
        }
    """
    subprocess.run(
        [need_program("gcc"), write("loader.c", loader), "-o", "loader", "-ldl"], check=True
    )
    code = record("--", "./loader", library, SPIN + "spin(1)")
    assert {each.function: each.seconds for each in code.lines}["spin"] > 0.4


def test_where_the_kernel_forbids_reading_a_thread_samples_and_the_report_says_so():
    program = """
import multiprocessing
def work(_):
    end = time.thread_time() + 0.6
    while time.thread_time() < end: sum(range(2000))  # working
spin(0.6)
with multiprocessing.get_context("fork").Pool(1) as pool:
    time.sleep(1.5)  # resting
    pool.map(work, [0])
"""
    assert forbidding_ptrace("run", "-q", write("job.py", SPIN + program)).returncode == 0
    assert_seen(code := newest_code())
    assert line(code, "# resting").seconds == pytest.approx(1.5, abs=0.3)
    assert line(code, "# resting").running_share < 0.2
    assert line(code, "# working").seconds > 0.2
    assert line(code, "pool.map").cores_busy > 0.5
    assert [note for note in code.notes if "ptrace" in note and "misplaced" not in note] == []
    assert any("Short lines may be misplaced" in note for note in code.notes)


def test_the_fallback_sees_the_line_that_follows_a_long_wait():
    program = """
import time
short = 0.0
for seconds in (1.1, 1.75, 1.25, 1.5):
    time.sleep(seconds)
    start = time.monotonic(); time.sleep(0.5); short += time.monotonic() - start  # short
print(short)
"""
    short = float(forbidding_ptrace("run", "-q", write("job.py", program)).stdout)
    assert line(newest_code(), "# short").seconds == pytest.approx(short, rel=0.25)


def test_a_python_that_can_be_neither_read_nor_entered_is_explained():
    forbidding_ptrace("run", "-q", "--", sys.executable, "-I", "-c", _HIDES + JOB)
    (note,) = newest_code().notes
    assert "does not let hpcprof read it" in note


_HIDES = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"


def test_doctor_and_generate_predict_the_fallback():
    assert "sampled from outside" in hpcprof("doctor", status=None).stdout
    assert "short lines may be misplaced" in " ".join(forbidding_ptrace("doctor").stdout.split())
    script = write("job.py", JOB)
    assert "forbids ptrace" in forbidding_ptrace("generate", "--profiler", "py-spy", script).stderr
    assert "forbids ptrace" not in hpcprof("generate", "--profiler", "py-spy", script).stderr


def test_the_fallback_leaves_a_small_thread_limit_to_the_job():
    program = "import os; print(len(os.listdir('/proc/self/task')))"
    command = ["bash", "-c", f'ulimit -u 8; exec {sys.executable} -c "{program}"']
    environ = probe_environment("sample", Access.NONE)
    assert subprocess.check_output(command, env=environ, text=True) == "1\n"


# Stands in front of the C library's prctl, since only a kernel with Yama knows this request.
RECORDING_PRCTL = r"""
    #include <stdio.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int prctl(int option, long a, long b, long c, long d) {
        if (option == 0x59616d61) dprintf(1, "%d names %d\n", getpid(), (int)a);
        return syscall(SYS_prctl, option, a, b, c, d);
    }
"""


@pytest.mark.parametrize("agent_is_late", [False, True])
def test_under_yama_each_process_names_the_agent_and_nobody_else(agent_is_late):
    build = ["-shared", "-fPIC", write("prctl.c", RECORDING_PRCTL), "-o", "prctl.so"]
    subprocess.run([need_program("gcc"), *build], check=True)
    environ = probe_environment("sample", Access.DESCENDANTS)
    environ.update(LD_PRELOAD=os.path.abspath("prctl.so"), HPCPROF_PROBE="access")
    program = """
        import os, sys, time
        print("started", file=sys.stderr, flush=True), input(), time.sleep(0.3)
        os.waitpid(child := os.fork() or os._exit(0), 0)
        print(os.getpid(), child, len(os.listdir("/proc/self/task")), file=sys.stderr)
    """
    create_spool(spool := environ["HPCPROF_SPOOL"] + "-local")
    if not agent_is_late:
        name_agent(spool, 4242)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, write("job.py", program)], env=environ, text=True, **pipes
    ) as job:
        job.stderr.readline()
        if agent_is_late:
            name_agent(spool, 4242)
        named, said = job.communicate("\n")
    parent, child, threads = said.split()
    assert (named, threads) == (f"{parent} names 4242\n{child} names 4242\n", "1")


def test_the_supervisor_opens_a_descendants_memory_for_the_logger():
    ancestor = MemoryOpener()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        if not (logger := os.fork()):
            access.open_memory = None  # so that only the supervisor's answer can serve
            try:
                start = int(Path(f"/proc/{job.pid}/maps").read_text().partition("-")[0], 16)
                os._exit(ancestor.open_memory(job.pid).read(start, 4) != b"\x7fELF")
            except (Gone, OSError, TypeError):
                os._exit(2)
        ancestor.serve()
        assert os.waitpid(logger, 0)[1] == 0
