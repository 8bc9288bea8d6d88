"""Points py-spy at each Python process of the job.

py-spy is never the job's parent, so it cannot change the job's status. It writes nothing until it
ends, so it is run over and over for a few seconds, and a kill costs only the last of those.
"""

from __future__ import annotations

import os
import queue
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile

from hpcprof.agent import messages, processes, signals
from hpcprof.agent.launch import find_program
from hpcprof.agent.profile.functions.base import FunctionRecorder
from hpcprof.agent.profile.functions.flame_graph import flame_graph
from hpcprof.agent.profile.functions.paths import Paths
from hpcprof.agent.profile.pythons import REFUSED, Python
from hpcprof.probe.message import Function, Path
from hpcprof.probe.ownership import PROBE_FOLDER
from hpcprof.record.profile_files import FunctionRow

MAX_PROCESSES = 16
_RATE, _NATIVE_RATE = 100, 25  # samples a second; a native one pauses the process
_FIRST_RUN_SECONDS, _LONGEST_RUN_SECONDS = 4, 32
_ENDING_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0
_SAMPLES = re.compile(r"thread \((\w+)\)[^;]*(?:;(.*\)))? (\d+)")
_REFUSAL = re.compile("permission denied|not permitted", re.IGNORECASE)
_BINARY = re.compile(r"(\.so[.\d]*|/python[.\d]*)$")
_FRAME = re.compile(r"(.+?) \((.*?)(?::(\d+))?\)(?:;|$)")


class Recorder(FunctionRecorder):
    def _prepare(self) -> None:
        self._native = self._recording.native
        self._paths = Paths()
        self._results: queue.SimpleQueue[dict[Path, float] | str] = queue.SimpleQueue()
        self._followers: dict[int, threading.Thread] = {}
        self._met: set[Python] = set()
        self._sampling: set[subprocess.Popen[str]] = set()
        self._over = threading.Event()
        self._complaint = ""
        self._program = find_program("py-spy") or ""
        if not self._program:
            self._note("py-spy is not installed. Add it beside hpcprof with `pip install py-spy`.")

    def _rows(self) -> Iterator[FunctionRow]:
        return self._paths.rows()

    def _own_file(self) -> bytes:
        return flame_graph(self._paths.in_order()).encode()

    def flush(self, final: bool) -> None:
        if final:
            self._stop()
        while not self._results.empty():
            if isinstance(result := self._results.get(), str):
                self._note(result)
            else:
                self._paths.add(result)
                self._changed = True
        if final and _REFUSAL.search(self._complaint) and not self._paths.in_order():
            self._note(_explain(self._complaint))
        super().flush(final)

    def _stop(self) -> None:
        self._over.set()
        for spy in list(self._sampling):
            spy.send_signal(signal.SIGINT)  # it then writes what it has
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for follower in list(self._followers.values()):
            follower.join(max(0.0, deadline - time.monotonic()))
        for spy in list(self._sampling):
            spy.kill()

    def follow(self, pythons: Sequence[Python]) -> None:
        if any(python.problem == REFUSED for python in pythons):
            self._complaint = self._complaint or "permission denied"
        # Wait until its program runs, since by then its probe has allowed the logger to read it.
        ready = {python for python in pythons if python.has_started}
        for python in ready - self._met if self._program else ():
            self._accept(python.process.pid)
        self._met = ready | self._met.intersection(pythons)

    def _accept(self, pid: int) -> None:
        self._followers = {pid: each for pid, each in self._followers.items() if each.is_alive()}
        if pid in self._followers:  # it has replaced itself with another Python
            return
        if len(self._followers) >= MAX_PROCESSES:
            self._results.put(
                f"py-spy followed only {MAX_PROCESSES} processes of a node at a time, so the "
                "functions lack the time of the others. --profiler sample follows them all."
            )
        else:
            self._followers[pid] = _start_thread(lambda: self._follow(pid))

    def _follow(self, pid: int) -> None:
        seconds, first = _FIRST_RUN_SECONDS, processes.stat(pid)

        def is_alive() -> bool:
            now = processes.stat(pid)
            return bool(first and now and now.started == first.started and now.state != "Z")

        while is_alive() and not self._over.is_set():
            try:
                complaint = self._sample(pid, seconds)
            except OSError as error:
                complaint = messages.cause(error)
            if complaint is not None:
                # A process that is ending cannot be read either, and that needs no explaining.
                if not self._over.wait(_ENDING_SECONDS) and is_alive():
                    self._results.put(_explain(complaint))
                self._complaint = complaint
                return
            seconds = min(2 * seconds, _LONGEST_RUN_SECONDS)

    def _sample(self, pid: int, seconds: int) -> str | None:
        """Returns py-spy's complaint if it could not start."""
        rate = (_NATIVE_RATE if self._native else _RATE) * 4 // max(4, len(self._followers))
        command = [
            *(self._program, "record", f"--pid={pid}", f"--duration={seconds}", f"--rate={rate}"),
            *("--format=raw", "--output=/dev/stdout", "--function", "--full-filenames"),
            *("--threads", "--idle", "--native" if self._native else "--nonblocking"),
        ]
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "HPCPROF_AGENT": "1"},
            start_new_session=True,
            encoding="utf-8",
            errors="replace",
        ) as spy:
            self._sampling.add(spy)
            # It prints a line as it starts to sample, and another as it stops.
            lines = [(time.monotonic(), line.rstrip()) for line in spy.stdout or ()]
        self._sampling.discard(spy)
        began = next((at for at, line in lines if "Sampling process" in line), None)
        if began is None:
            return "\n".join(line for _, line in lines if line) or f"exit status {spy.returncode}"
        if any("behind in sampling" in line for _, line in lines):
            self._results.put(
                "py-spy fell over a second behind on a busy node, so it charged some time to the "
                "wrong functions. Check them with --profiler sample."
            )
        ended = next((at for at, line in lines if line.startswith("thread (")), began)
        if times := read_samples((line for _, line in lines), ended - began):
            self._results.put(times)
        return None


def _start_thread(work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        # py-spy inherits this, and so outlives the SIGTERM that Slurm sends to every process.
        signal.pthread_sigmask(signal.SIG_SETMASK, signals.WITNESSED - {signal.SIGINT})
        work()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def read_samples(lines: Iterable[str], seconds: float) -> dict[Path, float]:
    """py-spy falls behind its rate on a busy node, so its samples share out the time it took."""
    counts: Counter[Path] = Counter()
    threads: Counter[str] = Counter()
    for line in lines:
        if found := _SAMPLES.fullmatch(line):
            threads[found[1]] += int(found[3])
            if path := _path(found[2] or ""):
                counts[path] += int(found[3])
    rounds = max(threads.values(), default=1)  # the main thread is in every round
    return {path: seconds * count / rounds for path, count in counts.items()}


def _path(text: str) -> Path:
    path: list[Function] = []
    for name, file, line in _FRAME.findall(text):
        if name.endswith("_bootstrap") and file.endswith("/multiprocessing/process.py"):
            path.clear()  # a forked worker's frames so far are its parent's
        if name.startswith("0x"):  # an address with no symbol, which differs in every process
            name = f"<{os.path.basename(file)}>"
        if not file.startswith(PROBE_FOLDER):
            path.append((file, int(line or 0), name))
    # Every stack begins in the C library, as far as py-spy can unwind it.
    return tuple(dropwhile(lambda frame: _BINARY.search(frame[0]), path))


def _explain(complaint: str) -> str:
    if _REFUSAL.search(complaint):
        return "This node forbids ptrace, so py-spy could not read the job. Use --profiler sample."
    cause = complaint.partition("\n")[0].removeprefix("Error: ").rstrip(".")[:200]
    return f"py-spy could not read one of the job's Pythons ({cause}). Use --profiler sample."
