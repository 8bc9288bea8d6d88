"""What a thread can be doing, and where in the source it is meanwhile."""

import ast
import textwrap
from dataclasses import dataclass, replace

from hpcprof.record import wait_files as waits
from hpcprof.record.profile_files import Frame

WORK, SPIN = "work", "spin"
STARTING, COLLECTING, SERIALIZING = "starting", "collecting", "serializing"
OVERHEADS = (STARTING, COLLECTING, SERIALIZING)

WORKDIR = "/home/ada/project"
STDLIB = "/opt/python/lib/python3.11/"
LIBPYTHON = "/opt/python/lib/libpython3.11.so.1.0"
SYSTEM_LIBRARIES = "/usr/lib/x86_64-linux-gnu/"


@dataclass(frozen=True)
class Act:
    kind: str = WORK  # one of those above, or a kind of wait
    lines: tuple[Frame, ...] = ()  # the user's, outermost first
    # The function by which each of Python's library files was entered, then the innermost line.
    library: tuple[Frame, ...] = ()
    symbol: tuple[str, str] = (LIBPYTHON, "_PyEval_EvalFrameDefault")
    kernel: float = 0.01  # the share of its CPU time
    looks_like_work: bool = False  # to the native sampler, which goes by the symbol
    exclusive: bool = False  # one thread of a node at a time can do it
    timed: bool = False  # it is on a CPU for a fixed time, however little of the CPU it gets
    peer: str | None = None
    idle: bool = False  # the sleeper was given nothing to do, and so is not held up
    from_parent: bool = False  # it reads the pipe by which its parent hands out work
    behind: "Act | None" = None  # what the others do, if only one thread at a time can sleep so
    # For each second of the act.
    gpu: float = 0.0
    read_bytes: float = 0.0
    write_bytes: float = 0.0
    switches: float = 0.0

    @property
    def on_cpu(self):
        return self.kind in (WORK, SPIN, *OVERHEADS)

    @property
    def sampled_as(self):
        return WORK if self.looks_like_work else self.kind

    def at(self, lines):
        return replace(self, lines=lines)

    def but(self, **changes):
        return replace(self, **changes)


class Source:
    def __init__(self, name, text):
        self.path, self.text = f"{WORKDIR}/{name}", textwrap.dedent(text).lstrip("\n")

    def at(self, *fragments):
        """A call path. Each of its lines is the first that contains the fragment."""
        return tuple(map(self._frame, fragments))

    def _frame(self, fragment):
        number = self.text[: self.text.index(fragment)].count("\n") + 1
        if not self.path.endswith(".py"):
            return Frame(self.path, number, "<script>", 1, shell=True)
        name, first = "<module>", 1
        for node in ast.walk(ast.parse(self.text)):
            if isinstance(node, ast.FunctionDef) and node.lineno < number <= node.end_lineno:
                name, first = node.name, node.lineno
        return Frame(self.path, number, name, first)


def library(*places):
    """Each place is "file:line function"."""
    frames = []
    for place in places:
        where, function = place.rsplit(" ", 1)
        file, line = where.rsplit(":", 1)
        path = file if file.startswith("<") else STDLIB + file
        frames.append(Frame(path, int(line), function, int(line), own=False))
    return tuple(frames)


def compiled(program, function, **details):
    return Act(symbol=(program, function), **details)


def asleep(kind, *places, **details):
    return Act(kind, library=library(*places), **{"switches": 1.0} | details)


def importing(lines, seconds):
    """The shares are those measured of pandas. Modules' bodies run as any other code does."""
    frames = library(
        "<frozen importlib._bootstrap>:1165 _find_and_load",
        "<frozen importlib._bootstrap_external>:934 _LoaderBasics.exec_module",
        "<frozen importlib._bootstrap>:241 _call_with_frames_removed",
    )
    loading = Act(STARTING, lines, frames, (LIBPYTHON, "r_object"), kernel=0.75, read_bytes=1e8)
    collecting = Act(COLLECTING, lines, frames, (LIBPYTHON, "gc_collect_main"))
    bodies = Act(STARTING, lines, frames, looks_like_work=True)
    return {loading: 0.2 * seconds, collecting: 0.23 * seconds, bodies: 0.57 * seconds}


FOR_CHILD = asleep(waits.CHILD, idle=True, switches=0.0)
PARKED = asleep(waits.LOCK, idle=True, switches=0.0)
# A thread that wants the GIL wakes every 5 ms to ask for it.
FOR_GIL = asleep(waits.LOCK, switches=200.0)

_THREAD = "threading.py:988 Thread._bootstrap"
_PROCESS = "multiprocessing/process.py:290 BaseProcess._bootstrap"
_CONDITION = "threading.py:327 Condition.wait"
_RECEIVE = "multiprocessing/connection.py:395 Connection._recv"
_SELECT = "selectors.py:415 _PollLikeSelector.select"
SEMAPHORE = "multiprocessing/synchronize.py:95 SemLock.__enter__"
POOL_WORKER = (_PROCESS, "multiprocessing/pool.py:97 worker")
POOL_GET = (*POOL_WORKER, "multiprocessing/queues.py:363 SimpleQueue.get")
POOL_FEEDER = (_THREAD, "multiprocessing/pool.py:531 Pool._handle_tasks")
EXECUTOR_GET = (
    _PROCESS,
    "concurrent/futures/process.py:222 _process_worker",
    "multiprocessing/queues.py:98 Queue.get",
)

IN_POOL_MAP = asleep(
    waits.LOCK,
    "multiprocessing/pool.py:362 Pool.map",
    "threading.py:611 Event.wait",
    _CONDITION,
    idle=True,
)
FOR_FUTURE = asleep(
    waits.LOCK, "concurrent/futures/_base.py:428 Future.result", _CONDITION, idle=True
)
IN_THREADS_MAP = asleep(
    waits.LOCK,
    "concurrent/futures/_base.py:612 Executor.map.<locals>.result_iterator",
    _CONDITION,
    idle=True,
)
IDLE_THREAD = asleep(waits.LOCK, _THREAD, "concurrent/futures/thread.py:81 _worker", idle=True)
POOL_THREADS = (
    asleep(waits.LOCK, *POOL_FEEDER, idle=True),
    asleep(
        waits.PIPE_READ,
        *(_THREAD, "multiprocessing/pool.py:506 Pool._handle_workers", _SELECT),
        peer="python",
        idle=True,
    ),
    asleep(
        waits.PIPE_READ,
        *(_THREAD, "multiprocessing/pool.py:573 Pool._handle_results", _RECEIVE),
        peer="python",
        idle=True,
    ),
)
EXECUTOR_THREADS = (
    asleep(waits.LOCK, _THREAD, "multiprocessing/queues.py:216 Queue._feed", _CONDITION, idle=True),
    asleep(
        waits.PIPE_READ,
        *(_THREAD, "concurrent/futures/process.py:337 _ExecutorManagerThread.run", _SELECT),
        peer="python",
        idle=True,
    ),
)


def empty_queue(*places):
    """One worker reads the queue's pipe, and the others wait for the lock on it."""
    behind = asleep(waits.LOCK, *places, SEMAPHORE, idle=True)
    details = {"peer": "python", "idle": True, "from_parent": True, "behind": behind}
    return asleep(waits.PIPE_READ, *places, _RECEIVE, **details)


OPENMP_SPIN = compiled(
    SYSTEM_LIBRARIES + "libgomp.so.1.0.0", "gomp_team_barrier_wait_end", kind=SPIN, kernel=0.0
)
MPI_SPIN = compiled(SYSTEM_LIBRARIES + "libopen-pal.so.40", "opal_progress", kind=SPIN, kernel=0.0)
_OPENBLAS = STDLIB + "site-packages/numpy.libs/libscipy_openblas64_-6bb31eeb.so"
BLAS_WORK = compiled(_OPENBLAS, "dgemm_kernel_HASWELL")
# OpenBLAS yields as it spins.
BLAS_SPIN = compiled(_OPENBLAS, "blas_thread_server", kind=SPIN, kernel=0.6)
