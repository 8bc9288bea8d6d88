"""Which script lines are running at one moment, and how busy the processes of each are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hpcprof.agent import processes
from hpcprof.agent.shell.matching import shared_stack
from hpcprof.agent.shell.origins import Origin, Origins
from hpcprof.agent.shell.script import Stack

BUSY_CORES = 0.2
_FORK_SECONDS = 0.03


class RunningLine(NamedTuple):
    stack: Stack  # empty for the processes whose line is not known
    cores: float  # its own processes', since the last sample
    background: bool


class ScriptSample(NamedTuple):
    lines: Sequence[RunningLine]
    stacks: Mapping[int, Stack]  # by pid
    # The whole job's cores since the last sample, where the same lines ran all that time.
    steady_cores: float | None


class RunningLines:
    def __init__(self, origins: Origins, start: float) -> None:
        self.origins = origins
        self._time, self._job_cpu_seconds = start, 0.0
        self._stacks: set[Stack] = set()

    def has_missed_exec(self) -> bool:
        """The ledger learns of a fork at once, but of an exec only at its next full reading."""
        for origin in self._shells_at_work():
            stat = processes.stat(origin.process.pid)
            if stat and origin.program not in (None, (stat.name, stat.forked)):
                return True
            origin.is_running = bool(stat and stat.state == "R")
        return False

    def sample(self, now: float, job_cpu_seconds: float) -> ScriptSample | None:
        """The processes' clocks must be fresh. None where no script of the user's runs."""
        seconds, used = max(now - self._time, 1e-6), job_cpu_seconds - self._job_cpu_seconds
        self._time, self._job_cpu_seconds = now, job_cpu_seconds
        if not self.origins.has_scripts:
            return None
        at_work = set(self._shells_at_work())
        lines: dict[Stack, RunningLine] = {}
        lasting: set[Stack] = set()
        for origin in self.origins.living.values():
            has_lasted = origin.sampled_cpu_seconds is not None
            cores, stack = _cores(origin, now, seconds), origin.stack
            if origin.process.stat.state == "Z" or (origin.copy_of and _is_starting(origin, now)):
                continue
            if origin.runs or origin.copy_of:
                loop = _loop_of(origin, cores) if origin in at_work else ()
                if not loop and (origin not in at_work or cores < BUSY_CORES) and not stack:
                    continue  # it only waits, and must not hide the lines that it waits for
                stack = tuple(dict.fromkeys((*stack, *loop)))
            elif has_lasted:
                lasting.add(stack)
            _, others, background = lines.get(stack, (stack, 0.0, True))
            lines[stack] = RunningLine(stack, cores + others, background and origin.background)
        is_steady = lasting == self._stacks == lines.keys()
        self._stacks = set(lines)
        stacks = {pid: origin.stack for pid, origin in self.origins.living.items()}
        return ScriptSample(list(lines.values()), stacks, used / seconds if is_steady else None)

    def since_their_starts(self, sample: ScriptSample, now: float) -> tuple[float, ScriptSample]:
        """From when all of its lines have run, and the sample with their mean cores since then.

        That is ``now`` if a shell is at work itself, since nothing says when it came to its line.
        """
        starts: dict[Stack, float] = {}
        cores: dict[Stack, float] = defaultdict(float)
        for origin in self.origins.living.values():
            process, stack = origin.process, origin.stack
            if not (origin.runs or origin.copy_of):
                starts[stack] = min(process.started, starts.get(stack, now))
                cores[stack] += process.cpu_seconds / max(now - process.started, _FORK_SECONDS)
        lines = [line._replace(cores=cores[line.stack]) for line in sample.lines]
        since = max((starts.get(line.stack, now) for line in lines), default=now)
        return since, sample._replace(lines=lines, steady_cores=sum(cores.values()))

    def _shells_at_work(self) -> list[Origin]:
        """Those that are not waiting for a command in the foreground."""
        living = self.origins.living.values() if self.origins.has_scripts else ()
        waiting = {
            child.parent
            for child in living
            if child.parent and child.background == child.parent.background
            if child.process.stat.state != "Z" and not _is_starting(child, self._time)
        }
        return [each for each in living if (each.runs or each.copy_of) and each not in waiting]


def _is_starting(origin: Origin, now: float) -> bool:
    """A copy of a shell that has only just been made is most likely about to start a program."""
    return origin.copy_of is not None and now - origin.process.started < _FORK_SECONDS


def _cores(origin: Origin, now: float, seconds: float) -> float:
    process = origin.process
    before, origin.sampled_cpu_seconds = origin.sampled_cpu_seconds, process.cpu_seconds
    if before is not None:
        return (process.cpu_seconds - before) / seconds
    # A start time is rounded to a clock tick, which says little about a process that young.
    mean = process.cpu_seconds / max(now - process.started, _FORK_SECONDS)
    return max(mean, float(process.stat.state == "R"))


def _loop_of(origin: Origin, cores: float) -> Stack:
    """The head of the loop in which a shell is doing work of its own, if only one can be it."""
    if not (origin.is_running or cores >= BUSY_CORES):
        return ()
    shell = origin.runs
    if shell and not shell.is_in_script():
        return ()
    loops = shell.own_loops() if shell else origin.loops
    # A shell also runs for a moment between any two commands, perhaps before it gets to the loop.
    if cores < BUSY_CORES and not (
        shell and all(each.statement == shell.reached for each in loops)
    ):
        return ()
    return shared_stack([loop.stack for loop in loops])
