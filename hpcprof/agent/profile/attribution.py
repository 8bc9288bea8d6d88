"""Shares out a node's wall time, and the whole job's CPU time there, among lines.

In each sample, the lines that answer for the cores are those of the programs that are in the
user's code. A program that sleeps while a program that it started runs is waiting, and gives way
to it. Workers answer only when no program does. Shell scripts' lines join in as script_shares says.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from hpcprof.agent.profile.call_paths import NOWHERE, CallPath, CallPaths
from hpcprof.agent.profile.pythons import Python
from hpcprof.agent.profile.sampler import SeenPython, Sweep
from hpcprof.agent.profile.script_shares import ScriptShares, busy_lines, is_caller, sleeping_leads
from hpcprof.agent.profile.tables import SAMPLE_COLUMNS, ProfileTables
from hpcprof.agent.shell.running import ScriptSample
from hpcprof.agent.stacks.threads import ThreadSample

_IDLE_CORES = 0.2


class _Lead(NamedTuple):
    python: Python
    path: CallPath
    idle: bool


class _PathTotals:
    __slots__ = SAMPLE_COLUMNS

    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = self.running_seconds = 0.0
        self.samples = 0


_as_row = attrgetter(*SAMPLE_COLUMNS)


class _ProcessSamples:
    """A process's samples since the tables were last brought up to date."""

    def __init__(self) -> None:
        # Those of the main thread, and those of the others.
        self.main: dict[CallPath, _PathTotals] = defaultdict(_PathTotals)
        self.helpers: dict[CallPath, _PathTotals] = defaultdict(_PathTotals)
        # By thread: its CPU seconds so far, and where it was last seen running.
        self.threads: dict[int, tuple[float, CallPath]] = {}
        self.counted: set[tuple[int, CallPath]] = set()  # in this burst, by thread

    def count(
        self, totals: _PathTotals, seconds: float, thread: ThreadSample, path: CallPath
    ) -> None:
        """Samples of one line within a burst are not independent, so they count as one."""
        totals.seconds += seconds
        totals.running_seconds += seconds * thread.running
        if thread.fresh and (thread.thread, path) not in self.counted:
            self.counted.add((thread.thread, path))
            totals.samples += 1


class Attribution:
    def __init__(self, tables: ProfileTables) -> None:
        self._tables, self._scripts = tables, ScriptShares(tables)
        self._processes: dict[Python, _ProcessSamples] = defaultdict(_ProcessSamples)
        self._leading: dict[CallPath, _PathTotals] = defaultdict(_PathTotals)
        self._start = self._end = self._window_end = 0.0

    def add(self, sweep: Sweep) -> None:
        if sweep.end > self._window_end:
            self._close_window()
            self._start, self._window_end = sweep.start, self._tables.window_end(sweep.end)
        self._end, seconds = sweep.end, sweep.end - sweep.start
        programs: list[_Lead] = []
        workers: list[_Lead] = []
        for seen in sweep.seen:
            python = seen.python
            if not seen.threads or python.paths is None:
                continue
            path, running = self._add_threads(sweep, seen, seen.threads, python.paths)
            if path.own:
                python.ran_own_code = True
                lead = _Lead(python, path, not running and seen.cores < _IDLE_CORES)
                (workers if python.is_worker else programs).append(lead)
        leads = programs or workers
        if len(programs) > 1:
            above = {ancestor for each in programs for ancestor in each.python.ancestors()}
            leads = [each for each in programs if not (each.idle and each.python in above)]
        weight = float(len(leads))
        if sweep.scripts:
            leads, weight = self._share_with_scripts(
                sweep, sweep.scripts, leads, programs + workers
            )
        waiting = [each for each in programs if each not in leads] if programs != leads else []
        for each in waiting:
            share = seconds / len(waiting)
            self._tables.add_waiting(each.path.own, share, share * sweep.cores)
        for each in leads:
            totals = self._leading[each.path]
            totals.seconds += seconds / weight
            totals.cpu_seconds += seconds / weight * sweep.cores

    def _share_with_scripts(
        self, sweep: Sweep, sample: ScriptSample, leads: list[_Lead], in_own_code: list[_Lead]
    ) -> tuple[list[_Lead], float]:
        """Returns the Pythons that still lead, and the weight of all leads, a Python's being 1."""
        stack_of = {each: sample.stacks.get(each.python.process.pid, ()) for each in in_own_code}
        busy, callers = busy_lines(sample), set(stack_of.values())
        lines = {stack: weight for stack, weight in busy.items() if not is_caller(stack, callers)}
        if lines:
            leads = [each for each in leads if not each.idle or stack_of[each] in busy]
        elif not leads:
            lines = sleeping_leads(sample)
        weight, cores = len(leads) + sum(lines.values()), sweep.cores
        # Python's lines need the cores of the moment. A script's last, and can have exact ones.
        if sample.steady_cores is not None and not any(s.python.ran_own_code for s in sweep.seen):
            cores = sample.steady_cores
        parts = {stack: each / weight for stack, each in lines.items()}
        seconds = sweep.end - sweep.start
        self._scripts.add(sample.lines, parts, seconds, cores, is_new=not sweep.follows)
        return leads, weight

    def _add_threads(
        self, sweep: Sweep, seen: SeenPython, threads: Sequence[ThreadSample], paths: CallPaths
    ) -> tuple[CallPath, bool]:
        """Returns the path that stands for the process, and whether its thread is running."""
        process, seconds = self._processes[seen.python], sweep.end - sweep.start
        cpu = seen.cores * seconds
        if not sweep.follows:
            process.counted.clear()
        main: ThreadSample | None = None
        chosen, chosen_runs = NOWHERE, False
        before, process.threads = process.threads, {}
        for thread in threads:
            if thread.cpu_seconds is None:
                main = thread
                continue
            path = paths[thread.stack]
            process.count(process.helpers[path], seconds, thread, path)
            # A thread that waits now used its CPU time where it was last seen to run.
            used, ran_in = before.get(thread.thread, (thread.cpu_seconds, path))
            ran_in = path if thread.running else ran_in
            gained = max(thread.cpu_seconds - used, 0.0)
            process.helpers[ran_in].cpu_seconds += gained
            process.threads[thread.thread], cpu = (thread.cpu_seconds, ran_in), cpu - gained
            # A library may run the user's code in a thread, which then stands for the process.
            if path.own and not (chosen.own and (chosen_runs or not thread.running)):
                chosen, chosen_runs = path, thread.running
        if main:
            # The main thread answers for native threads too, such as those of BLAS.
            totals = process.main[path := paths[main.stack]]
            process.count(totals, seconds, main, path)
            totals.cpu_seconds += cpu
            if path.own:
                return path, main.running
        return chosen, chosen_runs

    def _close_window(self) -> None:
        for path, totals in self._leading.items():
            self._tables.add_lead(
                path.own, self._start, self._end, totals.seconds, totals.cpu_seconds
            )
        self._leading.clear()
        self._scripts.close_window(self._start, self._end)
        self._start = self._end

    def flush(self, living: Sequence[Python]) -> None:
        self._close_window()
        self._scripts.flush()
        for python, process in self._processes.items():
            key = python.process.pid, python.process.rank
            roles = {
                "worker" if python.is_worker else "main": process.main,
                "helper": process.helpers,
            }
            for role, paths in roles.items():
                for path, totals in paths.items():
                    self._tables.add_samples(key, path.own, _as_row(totals))
                    self._tables.add_library(role, path.library, _as_row(totals))
                paths.clear()
        for python in self._processes.keys() - set(living):
            del self._processes[python]
