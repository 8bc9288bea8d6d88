"""Samples that the probe takes inside the job, where the kernel forbids reading it from outside."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hpcprof.agent import clock
from hpcprof.agent.profile.sampler import SeenPython, Sweep
from hpcprof.agent.stacks.code import Code, Position
from hpcprof.agent.stacks.threads import ThreadSample
from hpcprof.probe.message import Sample, Stack

NOTE = (
    "The kernel does not let hpcprof read the job (ptrace), so Python was sampled from inside. "
    "Short lines may be misplaced: their time goes to the next line that lets go of the GIL."
)
# A probe reports once a second, unless it is at rest or a C call holds the GIL.
_USUAL_DELAY = 3.0
_LONGEST_DELAY = 60.0
_BUSY_CORES = 0.2


class _KnownLines(Code):
    """A probe gives the line itself in place of an instruction."""

    def line_at(self, offset: int) -> int:
        return offset


@lru_cache(4096)
def _code(file: str, first_line: int, name: str) -> Code:
    return _KnownLines(file, name, first_line, b"", 0)


@lru_cache(4096)
def _positions(stack: Stack) -> tuple[Position, ...]:
    return tuple((_code(*function), line) for function, line in stack)


class _ProbeSamples:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque()
        self.used: Sample = (0.0, {})
        self.heard_until = 0.0


class InsideSamples:
    """Holds sweeps back until the probes have told where each process was."""

    def __init__(self) -> None:
        self._processes: dict[str, _ProbeSamples] = defaultdict(_ProbeSamples)
        self._sweeps: deque[Sweep] = deque()

    def add_samples(self, identity: str, samples: Sequence[Sample]) -> None:
        process = self._processes[identity]
        process.samples.extend((clock.job_time(time), threads) for time, threads in samples)
        process.heard_until = process.samples[-1][0]

    def hold(self, sweep: Sweep) -> bool:
        if self._sweeps or any(seen.threads is None for seen in sweep.seen):
            self._sweeps.append(sweep)
        return bool(self._sweeps)

    def release(self, now: float, living: set[str]) -> Iterator[Sweep]:
        while self._sweeps and not self._must_wait(self._sweeps[0], now, living):
            sweep = self._sweeps.popleft()
            yield sweep._replace(seen=[self._filled(seen, sweep.end) for seen in sweep.seen])
        done_until = self._sweeps[0].end if self._sweeps else now - _USUAL_DELAY
        for identity, process in list(self._processes.items()):
            if identity not in living and process.heard_until < done_until:
                del self._processes[identity]

    def _must_wait(self, sweep: Sweep, now: float, living: set[str]) -> bool:
        for python, cores, threads in sweep.seen:
            if threads is None and python.identity in living:
                process = self._processes.get(python.identity)
                patience = _LONGEST_DELAY if process and cores > _BUSY_CORES else _USUAL_DELAY
                if (
                    not (process and process.heard_until >= sweep.end)
                    and now - sweep.end < patience
                ):
                    return True
        return False

    def _filled(self, seen: SeenPython, time: float) -> SeenPython:
        """Fill in the threads from the probe's first sample at or after ``time``.

        A late sample was waiting for the GIL, so it also describes the time before it.
        """
        process = self._processes.get(seen.python.identity)
        if seen.threads is not None or process is None:
            return seen
        before = process.used
        while process.used[0] < time and process.samples:
            process.used = process.samples.popleft()
        if process.used[0] < time and seen.cores > _BUSY_CORES:
            return seen  # it was killed or is stuck, and never reported this time
        fresh = process.used is not before
        gained = {
            ident: cpu - (before[1].get(ident, (None, cpu))[1] or 0.0)
            for ident, (_, cpu) in process.used[1].items()
            if cpu is not None
        }
        seconds = max(process.used[0] - before[0], 1e-6)
        main_cores = seen.cores - sum(gained.values()) / seconds
        threads = [
            ThreadSample(ident, _positions(stack), cores > _BUSY_CORES, cpu, fresh)
            for ident, (stack, cpu) in process.used[1].items()
            for cores in [gained[ident] / seconds if ident in gained else main_cores]
        ]
        return seen._replace(threads=threads)
