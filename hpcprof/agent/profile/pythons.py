"""Finds the Pythons among a job's processes, and keeps a way to read each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from hpcprof.agent import launchers, processes, procfs
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.profile.call_paths import CallPaths
from hpcprof.agent.profile.origins import Origins
from hpcprof.agent.stacks.interpreter import Interpreter
from hpcprof.agent.stacks.layouts import UnknownBuild, confirms
from hpcprof.agent.stacks.memory import Gone, Memory
from hpcprof.agent.stacks.runtime import PythonRuntime, find_runtime, loaded_files
from hpcprof.agent.stacks.threads import RESTING_SECONDS, ThreadReader, ThreadSample
from hpcprof.agent.workflows import snakemake
from hpcprof.agent.workflows.running import Running
from hpcprof.probe.invocation import Invocation, is_embedded
from hpcprof.probe.ownership import Ownership
from hpcprof.probe.spool import identity

REFUSED = "the kernel does not let hpcprof read it (ptrace)"
_CONFUSED = "its memory is not laid out as its version of Python should be"
_SOONEST_LOOK, _LATEST_LOOK = 0.005, 30.0
_TORN_BEFORE_DOUBT = 20
# A process that is starting or ending cannot be read either, and that needs no explaining.
_SHORTEST_PROBLEM_SECONDS = 0.1
_KERNELS = ("ipykernel", "ipykernel_launcher")
_MOST_PROGRAMS = 64
_MOST_REMEMBERED = 10_000


class Python:
    """A process, for as long as it runs one program that is, or may become, a Python."""

    def __init__(self, process: TrackedProcess, parent: Python | None, now: float) -> None:
        self.process, self.parent = process, parent
        self.program = (process.stat.name, process.stat.forked)
        self.paths: CallPaths | None = None  # set once it is known to be a Python
        self.reader: ThreadReader | None = None
        self.problem: str | None = None
        self.problem_since = self.problem_seen = self.since = self.look_at = now
        self.identity = ""
        self.launcher: launchers.Launcher | None = None
        self.started_as_worker = self.ran_own_code = self.is_resting = False
        self._threads: Sequence[ThreadSample] = ()
        self._cpu_seconds, self._ran_at = -1.0, now

    @property
    def is_worker(self) -> bool:
        """Whether it works for another process, whose line is then charged with the cores."""
        parent = self.parent if self.program[1] else None
        return self.started_as_worker or bool(parent and (parent.ran_own_code or parent.is_worker))

    @property
    def has_started(self) -> bool:
        """It is past the interpreter's own start-up, which consists of imports."""
        roots = (thread.stack[0][0].file for thread in self._threads if thread.stack)
        return any("importlib" not in file for file in roots)

    def ancestors(self) -> Iterator[Python]:
        parent = self.parent
        while parent:
            yield parent
            parent = parent.parent

    def has_run(self, now: float) -> bool:
        if self.process.cpu_seconds == self._cpu_seconds:
            return False
        self._cpu_seconds, self._ran_at = self.process.cpu_seconds, now
        return True

    def sample(self, reader: ThreadReader, now: float) -> Sequence[ThreadSample]:
        self.is_resting = not self.has_run(now) and now - self._ran_at > RESTING_SECONDS
        if not (self.is_resting and reader.settled):
            self._threads = reader.sample(now)
            self.problem = self.problem if reader.torn_at_first else None
        return self._threads

    def close(self) -> None:
        if self.reader:
            self.reader.interpreter.memory.close()
        self.reader = None
        snakemake.stack_readers.pop(self.process, None)


Samples = list[tuple[Python, Sequence[ThreadSample] | None]]


class Pythons:
    def __init__(
        self,
        open_memory: Callable[[TrackedProcess], Memory],
        included: Sequence[str],
        texts: dict[str, bytes],
    ) -> None:
        """``texts`` receives the sources that are in no file, such as a notebook's cells."""
        self.found: dict[int, Python] = {}  # those that are known to be Pythons
        self.threads_at_work = 0  # how many the last sample had to read
        self._active: list[Python] = []
        self._samples: Samples = []
        self._all: dict[int, Python] = {}
        self._open_memory, self._included = open_memory, list(included)
        self._origins = Origins(texts)
        self._excused: set[str] = set()
        self._packages: set[str] = set()
        self._paths: dict[object, CallPaths] = {}
        self._problems: dict[str, set[str]] = {}  # of ended processes, with their identities

    def follow(self, living: Mapping[int, TrackedProcess], now: float) -> None:
        """The ledger lists parents before their children."""
        for pid, python in list(self._all.items()):
            process = living.get(pid)
            if process is not python.process or python.program != (
                process.stat.name,
                process.stat.forked,
            ):
                self._drop(python)
        for pid, process in living.items():
            if pid not in self._all and process.stat.state != "Z":
                self._all[pid] = Python(process, self._all.get(process.parent_pid), now)

    def sample(self, now: float) -> Samples:
        """Each Python's threads, or None where it cannot be read."""
        samples = []
        for python in list(self._all.values()):
            try:
                threads = python.sample(python.reader, now) if python.reader else None
                if not threads or (python.reader and python.reader.torn_at_first):
                    threads = self._look_again(python, now, threads)
            except Gone:
                self._restart(python, now)
                continue
            if python.paths is not None:
                samples.append((python, threads))
        self._samples = samples
        self._active = [python for python, threads in samples if threads and not python.is_resting]
        self.threads_at_work = sum(each.reader.at_work for each in self._active if each.reader)
        return samples

    def glimpse(self) -> Samples:
        """Another sample a moment after the last, of the threads that were at work in that."""
        again: dict[Python, Sequence[ThreadSample]] = {}
        for python in self._active:
            try:
                again[python] = python.reader.glimpse() if python.reader else ()
            except Gone:
                again[python] = ()
        return [(python, again.get(python, threads)) for python, threads in self._samples]

    def problems(self) -> set[str]:
        """Why some Pythons have no lines, each as the end of a sentence."""
        living = (python for python in self.found.values() if python.identity not in self._excused)
        lasting = {python.problem for python in living if python.problem and _lasted(python)}
        return lasting | {problem for problem, whose in self._problems.items() if whose}

    def excuse(self, identity: str) -> None:
        """Note that this process samples itself, so the kernel's refusal costs it no lines."""
        if any(python.identity == identity for python in self.found.values()):
            self._excused.add(identity)
        self._problems.get(REFUSED, set()).discard(identity)

    def _look_again(
        self, python: Python, now: float, threads: Sequence[ThreadSample] | None
    ) -> Sequence[ThreadSample] | None:
        """Try a process again that gave no sample.

        It may since have started another program, loaded a Python, or named us as its reader.
        """
        process = python.process
        # Check for an exec(): a shell does one for its last command, and until a vfork() child does
        # one, its memory is its parent's.
        may_have_changed = python.reader or (process.stat.state != "R" or now - python.since < 1)
        if may_have_changed and (python.reader or python.has_run(now)):
            stat = processes.stat(process.pid)
            if stat and (stat.name, stat.forked) != python.program:
                raise Gone
        if python.reader:
            if python.reader.torn_at_first >= _TORN_BEFORE_DOUBT:
                _set_problem(python, _CONFUSED, now)
        elif now >= python.look_at:
            python.look_at = now + min(max((now - python.since) / 3, _SOONEST_LOOK), _LATEST_LOOK)
            self._attach(python, now)
            return python.sample(python.reader, now) if python.reader else None
        return threads

    def _restart(self, python: Python, now: float) -> None:
        self._drop(python)
        process = python.process
        if (stat := processes.stat(process.pid)) and stat.state != "Z":
            self._all[process.pid] = again = Python(process, python.parent, now)
            again.program = (stat.name, stat.forked)

    def _drop(self, python: Python) -> None:
        python.close()
        if python.problem and _lasted(python) and python.identity not in self._excused:
            whose = self._problems.setdefault(python.problem, set())
            whose.update([python.identity][: _MOST_REMEMBERED - len(whose)])
        self._excused.discard(python.identity)
        del self._all[python.process.pid]
        self.found.pop(python.process.pid, None)

    def _attach(self, python: Python, now: float) -> None:
        pid, (name, forked) = python.process.pid, python.program
        parent = python.parent if forked else None
        if parent and parent.paths is None and python.since == now:
            return  # a copy of some other program, which most likely is about to exec()
        inherited = parent.reader.interpreter.runtime if parent and parent.reader else None
        try:
            memory = self._open_memory(python.process)
        except OSError as error:
            # A process that is ending has no memory left, and is refused too.
            refused = isinstance(error, PermissionError) and any(procfs.resident(pid) or ())
            if refused and (name.lower().startswith("python") or loaded_files(pid).named_python):
                self._enrol(python, parent)
                _set_problem(python, REFUSED, now)
            return
        try:
            runtime = _runtime(pid, memory, inherited)
        except UnknownBuild as reason:
            runtime = None
            self._enrol(python, parent)
            _set_problem(python, str(reason), now)
        except Gone:
            runtime = None
        if runtime is None:
            memory.close()
            return
        python.reader, python.problem = ThreadReader(pid, Interpreter(memory, runtime)), None
        self._enrol(python, parent)
        if python.launcher is launchers.SNAKEMAKE:
            snakemake.stack_readers[python.process] = python.reader.stacks_of

    def _enrol(self, python: Python, forked_from: Python | None) -> None:
        pid = python.process.pid
        if python.paths is not None:
            return
        own_pid = (procfs.nested_ids(f"/proc/{pid}") or [pid])[-1]
        python.identity = identity(own_pid, procfs.read(f"/proc/{pid}/stat") or b"")
        self.found[pid] = python
        if forked_from and forked_from.paths is not None:
            python.paths = forked_from.paths
            return
        environ = processes.environment(pid) or {}
        argv = processes.command_line(pid) or [""]
        invocation = _invocation(python, argv, environ)
        python.launcher = launchers.launcher_of(argv)
        python.started_as_worker = invocation.worker
        if invocation.program in _KERNELS:
            above = (each.process for each in python.ancestors())
            running = (Running(each, processes.command_line(each.pid) or ()) for each in above)
            self._origins.add_kernel(own_pid, running, environ.get("JPY_SESSION_NAME"))
        elif invocation.script and launchers.is_temporary_script(invocation.script):
            self._origins.add_script(invocation.script)
        # An installed program's package is the user's code, in its workers too.
        self._packages.update(filter(None, [invocation.package]))
        packages = (
            sorted(self._packages) if invocation.worker else [*filter(None, [invocation.package])]
        )
        search_path = environ.get("PYTHONPATH", "")
        key = (invocation.script, invocation.workdir, search_path, python.launcher, *packages)
        if key not in self._paths:
            if len(self._paths) >= _MOST_PROGRAMS:
                self._paths.clear()
            folders = search_path.split(os.pathsep)
            ownership = Ownership(invocation, self._included, packages, folders)
            self._paths[key] = CallPaths(ownership, self._origins, python.launcher)
        python.paths = self._paths[key]


def _runtime(pid: int, memory: Memory, inherited: PythonRuntime | None) -> PythonRuntime | None:
    if inherited and confirms(memory, inherited.layout, inherited.types.code):
        return inherited
    return find_runtime(memory, loaded_files(pid))


def _invocation(python: Python, argv: list[str], environ: Mapping[str, str]) -> Invocation:
    """A script's path is relative to the folder it started in, which it may have left."""
    pid = python.process.pid
    root = f"/proc/{pid}/root" if os.access(f"/proc/{pid}/root", os.X_OK) else ""
    words = None if is_embedded(str(pid)) else argv[1:]
    folders = [processes.working_folder(pid), environ.get("PWD")]
    folders.append(processes.working_folder(python.process.parent_pid))
    invocations = [Invocation(words, "/", root)] if not any(folders) else []
    for folder in filter(None, folders):
        invocations.append(invocation := Invocation(words, folder, root))
        if invocation.source or not invocation.script or invocation.script.startswith("<"):
            return invocation
    return invocations[0]


def _set_problem(python: Python, problem: str, now: float) -> None:
    if python.problem != problem:
        python.problem, python.problem_since = problem, now
    python.problem_seen = now


def _lasted(python: Python) -> bool:
    return python.problem_seen - python.problem_since >= _SHORTEST_PROBLEM_SECONDS
