"""A program does under the probe exactly what it does without it."""

import os
import signal
import subprocess
import sys

import pytest

from hpcprof.agent.stacks.access import Access
from tests.probe.helpers import EXTREMES, probe_environment, pythons
from tests.support import hpcprof, need_modules, write

PROGRAMS = {
    "language": """
        import asyncio, contextlib, gc, pickle, sys, threading, time, weakref

        def numbers():
            yield 1
            return "returned"

        def outer():
            print((yield from numbers()))

        @contextlib.contextmanager
        def forgiving():
            try:
                yield
            except KeyError as error:
                print("saw", error)

        async def later(value):
            await asyncio.sleep(0.01)
            return value

        async def both():
            return await asyncio.gather(later(1), later(2))

        class Point:
            pass

        def short_lived():
            point = Point()
            time.sleep(0.03)
            return weakref.ref(point)

        print(list(outer()), asyncio.run(both()), short_lived()())
        with forgiving():
            {}["key"]
        print(type(pickle.loads(pickle.dumps(Point()))), pickle.dumps(numbers))
        print(__name__, __file__, sys.argv, sys.path, sorted(globals()))
        print(threading.enumerate()[1:], gc.get_threshold(), sys.getswitchinterval())
        try:
            profile
        except NameError:
            profile = "mine"
        print(profile, "sitecustomize" in sys.modules)
        sys.exit(3)
    """,
    "failure": """
        import os, sys
        os.chdir("/")
        def load():
            import broken
        load()
    """,
    "exit": """
        import atexit, os, pickle
        atexit.register(print, "never")
        print(sorted(os.listdir("/proc/self/fd")), flush=True)
        print("lost in the buffer")
        pickle.loads(pickle.dumps(os._exit))(7)
    """,
    "exec": """
        import os, sys
        code = "import signal; print(signal.pthread_sigmask(0, [])); raise SystemExit(5)"
        os.execv(sys.executable, [sys.executable, "-c", code])
    """,
    "signals": """
        import os, signal, time
        print([signal.getsignal(number) for number in range(1, 32)])
        def wake(number, frame):
            raise TimeoutError(number, frame.f_code.co_name)
        signal.signal(signal.SIGALRM, wake)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            time.sleep(60)
        except TimeoutError as error:
            print(error)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.03)
        print(signal.sigwait([signal.SIGUSR1]))
        signal.signal(signal.SIGTERM, lambda *_: print("checkpoint", flush=True))
        os.kill(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
    """,
    "fork": """
        import os, subprocess, time
        def fork():
            pid = os.fork()
            if pid == 0:
                os._exit(4)
            return os.waitpid(pid, 0)[1]
        print({fork() for _ in range(10)})
        count = lambda: os.write(1, b"%d" % len(os.listdir("/proc/self/task")))
        subprocess.run(["true"], preexec_fn=count)
        import threading
        threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        import warnings
        warnings.showwarning = lambda message, kind, file, line, *_: print(kind, file, line)
        fork()
    """,
    "collections": """
        import _thread, gc, sys, time
        main, callers = _thread.get_ident(), set()
        def note(*_):
            frame = sys._getframe()
            while frame and _thread.get_ident() != main:
                callers.add(frame.f_code.co_name)
                frame = frame.f_back
        gc.callbacks.append(note)
        gc.set_threshold(300)
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            cycle = []
            cycle.append(cycle)
        # One that is just due may start elsewhere in the probe's thread, but not as it samples.
        print("thread_positions" in callers and sys.version_info < (3, 12))
    """,
    "threshold": """
        import gc, threading, time
        for _ in range(32):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        seen, end = set(), time.monotonic() + 0.5
        while time.monotonic() < end:
            seen.add((gc.get_threshold(), gc.isenabled()))
            time.sleep(0)
        print(seen)
    """,
    "forks from threads": """
        import os, time, warnings
        from concurrent.futures import ThreadPoolExecutor
        warnings.simplefilter("ignore")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: os.waitpid(os.fork() or os._exit(0), 0), range(100)))
        time.sleep(0.1)
        print(len(os.listdir("/proc/self/task")) <= 2, os.fork)
    """,
    "dump of threads": """
        import sys, threading, time
        time.sleep(0.3)
        dumps = [len(sys._current_frames()) for _ in range(20) if not time.sleep(0.005)]
        print(min(dumps), sorted(dumps)[10])
    """,
    "descriptors": """
        import os, time
        end = time.monotonic() + 1
        while time.monotonic() < end:
            sum(range(50_000))
            os.closerange(3, 64)
            fd = os.open("out", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
            time.sleep(0.001)
            os.write(fd, b"result")
            assert os.pread(fd, 20, 0) == b"result"
            os.close(fd)
    """,
    "unclosed file": """
        import sys, time
        sys.setrecursionlimit(10_000)
        def save():
            file = open("saved", "w")
            file.write("result")
            for _ in range(2000): pass
        def loop(depth):
            if depth:
                return loop(depth - 1)
            end = time.monotonic() + 1
            while time.monotonic() < end:
                save()
                with open("saved") as file:
                    assert file.read() == "result"
        loop(1000)
    """,
    "subinterpreter": """
        import importlib, sys
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        interpreters = importlib.import_module(name)
        for _ in range(2):
            each = interpreters.create()
            interpreters.run_string(each, "x = sum(k * k for k in range(300_000))")
            interpreters.destroy(each)
    """,
    "own profiler": """
        import cProfile, pstats, time
        profiler = cProfile.Profile()
        profiler.runcall(time.sleep, 0.06)
        print(sorted(name for _, _, name in pstats.Stats(profiler).stats))
    """,
}
SETUPS = [
    *(pytest.param(path, "sample", id=f"fallback-{name}") for name, path in EXTREMES.items()),
    *(
        pytest.param(path, "kernprof", id=f"kernprof-{name}")
        for name, path in pythons(tracing=True).items()
    ),
]


def outcome(command, environ=None):
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    return done.stdout, done.stderr, done.returncode


def assert_unchanged(command, profiler):
    """With all that the probe can bring: as on a kernel where it has to do the sampling too."""
    plain = outcome(command)
    assert outcome(command, probe_environment(profiler, Access.NONE)) == plain
    return plain


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("python", "profiler"), SETUPS)
def test_program_is_unchanged(python, profiler, name):
    write("broken.py", "def f(:\n")
    script = write("program.py", PROGRAMS[name])
    _, _, status = assert_unchanged([python, script, "-c", "x", "-m", "y"], profiler)
    statuses = {"language": 3, "failure": 1, "exit": 7, "exec": 5, "signals": -signal.SIGTERM}
    assert status == statuses.get(name, 0)


@pytest.mark.parametrize("name", ["fork", "subinterpreter"])
@pytest.mark.parametrize("python", pythons(since=(3, 12)).values())
def test_what_each_release_does_its_own_way(python, name):
    assert assert_unchanged([python, write("program.py", PROGRAMS[name])], "auto")[2] == 0


@pytest.mark.parametrize("python", pythons(since=(3, 12)).values())
def test_unshare_sees_one_thread(python):
    program = "import os; os.unshare(os.CLONE_THREAD); print('alone'); os.unshare(-1)"
    assert_unchanged([python, "-c", program], "sample")


@pytest.mark.parametrize("python", pythons(since=(2, 7)).values())
def test_existing_sitecustomize_runs_in_any_python(python, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", "VALUE = 42").parent))
    program = "import sys; print(sys.modules['sitecustomize'].VALUE); print(sys.path)"
    assert assert_unchanged([python, "-c", program], "kernprof")[0].startswith("42\n")


@pytest.mark.parametrize("python", pythons(since=(2, 7), before=(3, 8)).values())
def test_silently_absent_in_an_old_python(python):
    assert_unchanged([python, "-c", "import sys; print(sorted(sys.modules))"], "auto")


def test_the_thread_names_itself_so_that_the_logger_can_leave_it_out():
    program = """
        import glob, os, time
        if os.fork():
            os.wait()
        time.sleep(0.2)
        print(*sorted(open(path).read().strip() for path in glob.glob("/proc/self/task/*/comm")))
    """
    command = [sys.executable, write("job.py", program)]
    names = outcome(command, probe_environment("sample", Access.NONE))[0]
    assert names == 2 * f"hpcprof {os.path.basename(sys.executable)}\n"


def test_users_modules_are_not_hidden_by_what_the_tracer_imports():
    for name in ("startup", "sampler", "argparse", "tempfile"):
        write(f"{name}.py", "print(__name__, 'is mine')")
    script = write("program.py", "import startup, sampler, argparse, tempfile")
    assert assert_unchanged([sys.executable, script], "kernprof")[0].count("is mine") == 4


def test_script_from_a_pipe_is_left_for_python_to_read():
    script = f"{sys.executable} <(echo 'print(1)'); echo 'print(2)' | {sys.executable} -"
    assert assert_unchanged(["bash", "-c", script], "auto")[0] == "1\n2\n"


def test_numba_compiles_marked_and_traced_functions():
    need_modules("numba")
    program = """
        import numba
        @numba.njit
        @profile
        def total(n):
            s = 0
            for i in range(n):
                s += i
            return s
        @profile
        @numba.njit
        def twice(n):
            return 2 * total(n)
        print(twice(10))
    """
    command = [sys.executable, write("program.py", program)]
    assert outcome(command, probe_environment("kernprof")) == ("90\n", "", 0)


@pytest.mark.parametrize("profiler", ["auto", "sample", "none"])
def test_marked_code_runs_even_with_no_spool(profiler):
    write("helper.py", "@profile\ndef answer(): return 42")
    environ = probe_environment(profiler) | {"HPCPROF_SPOOL": "/nonexistent"}
    command = [sys.executable, "-c", "import helper; print(helper.answer())"]
    assert outcome(command, environ) == ("42\n", "", 0)


def test_absent_from_a_job_that_the_job_submits():
    program = "import sys; print('_hpcprof_probe' in sys.modules)"
    environ = probe_environment("auto")
    assert outcome([sys.executable, "-c", program], environ)[0] == "True\n"
    assert outcome([sys.executable, "-c", program], environ | {"SLURM_JOB_ID": "9"})[0] == "False\n"


def test_an_inherited_probe_is_replaced(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/mine")
    for name, value in probe_environment("kernprof", trace_for=5).items():
        monkeypatch.setenv(name, value)
    environ = probe_environment("sample")
    assert environ["PYTHONPATH"].split(os.pathsep)[1:] == ["/mine"]
    assert "HPCPROF_TRACE_FOR" not in environ


@pytest.mark.parametrize("profiler", ["sample", "kernprof"])
def test_output_arrives_byte_for_byte(profiler):
    program = r"""
        import os, sys, time
        for number in range(300):
            print(number, "é" * number, end="\r\n\0"[number % 3])
            time.sleep(0.001)
        sys.stderr.write("no newline")
        if os.fork():  # both flush what is still in the buffer
            os.wait()
        sys.stdout.buffer.write(b"\xff last\n")
    """
    command = [sys.executable, write("program.py", program)]
    plain = subprocess.run(command, capture_output=True)
    profiled = hpcprof("run", "-q", "--profiler", profiler, "--", *command, text=False)
    assert profiled.stdout == plain.stdout
    assert profiled.stderr.startswith(plain.stderr)
