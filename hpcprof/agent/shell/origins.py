"""Follows a node's processes, and gives each the script lines that led to it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence

from hpcprof.agent import processes, procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import Ledger, TrackedProcess
from hpcprof.agent.shell.files import is_shell, script_argument
from hpcprof.agent.shell.library import Library
from hpcprof.agent.shell.matching import Started, command_line, narrow, shared_stack
from hpcprof.agent.shell.script import Route, Stack
from hpcprof.agent.shell.shells import Shell, open_script
from hpcprof.agent.shell.words import file_name

_COST, _BURST_SECONDS = 0.002, 0.25
_MOST_TIED = 256
_EXEC_SECONDS = 1.0
_START_UP_SECONDS = 120.0  # a login shell opens its script only after its start-up files


class Origin:
    """Where one process came from."""

    def __init__(self, process: TrackedProcess, parent: Origin | None) -> None:
        self.process, self.parent = process, parent
        self.stack: Stack = parent.stack if parent else ()
        self.background: bool = parent.background if parent else False
        self.program: tuple[str, bool] | None = None  # its name and fork flag when last examined
        self.argv: Sequence[str] = ()
        self.runs: Shell | None = None  # its own script
        # The shell that it is a copy of, until it starts a program, and what that can be.
        self.copy_of: Shell | None = None
        self.routes: Sequence[Route] = ()
        self.loops: Sequence[Route] = ()
        self.above: Stack = self.stack  # the lines that led to that shell
        self.sampled_cpu_seconds: float | None = None
        self.is_running = False  # kept for shells alone

    def extend(self, stack: Stack) -> None:
        self.stack = tuple(dict.fromkeys((*self.above, *stack)))
        if self.stack:
            self.process.script_line = self.stack[-1].file, self.stack[-1].line


class Origins:
    def __init__(self, library: Library) -> None:
        self.living: dict[int, Origin] = {}
        self.has_scripts = library.job_script is not None
        self._library = library
        self._is_first, self._readings = True, -1
        self._budget = Budget(_COST, _BURST_SECONDS)

    def follow(self, ledger: Ledger, now: float) -> None:
        """The ledger lists processes in the order of their starts."""
        if self._readings == ledger.readings:
            return
        self._readings, living = ledger.readings, ledger.living
        for pid in [
            pid for pid, each in self.living.items() if living.get(pid) is not each.process
        ]:
            del self.living[pid]
        tied: dict[tuple[int, ...], list[Origin]] = defaultdict(list)
        for pid, process in living.items():
            origin = self.living.get(pid)
            if origin and origin.program == (process.stat.name, process.stat.forked):
                continue
            if not self._budget.available():
                break
            with self._budget:
                origin = origin or self._enrol(process, now)
                if routes := self._examine(origin, now):
                    tied[tuple(map(id, routes))].append(origin)
        for origins in tied.values():
            _place_in_order(origins)

    def _enrol(self, process: TrackedProcess, now: float) -> Origin:
        parent = self.living.get(process.parent_pid)
        if parent and _may_run_another_script(parent):
            self._examine(parent, now)
        origin = self.living[process.pid] = Origin(process, parent)
        if parent and parent.runs:
            origin.copy_of, choices = parent.runs, parent.runs.choices()
            # Had it ended, the shell might have moved on before its place was read.
            if procfs.cpu_clock(process.pid) is not None and parent.runs.is_in_script():
                origin.routes, origin.loops = choices
        elif parent and parent.copy_of:
            origin.copy_of, origin.above = parent.copy_of, parent.above
            origin.routes, origin.loops = parent.routes, parent.loops
        elif self._is_first and not process.outside and (script := self._library.job_script):
            origin.runs = Shell(script, process.pid, None)  # in case it has already called exec
        self._is_first = False
        routes = (*origin.routes, *origin.loops)
        origin.extend(shared_stack([route.stack for route in routes]))
        origin.background |= bool(routes) and all(route.background for route in routes)
        return origin

    def _examine(self, origin: Origin, now: float) -> Sequence[Route]:
        """Look at a process that is new, or runs a new program. Returns the routes that tie."""
        process, stat = origin.process, origin.process.stat
        if stat.forked:
            origin.program = stat.name, True
            return ()
        argv, age = command_line(process.pid), now - process.started
        if not argv and age < _EXEC_SECONDS and _exists(process):
            return ()  # it is between two programs
        origin.program, origin.argv = (stat.name, False), argv
        at = script_argument(argv)
        opened = open_script(process.pid, os.fsdecode(argv[at].encode("latin-1"))) if at else None
        folder = processes.working_folder(process.pid) if opened else None
        script = self._library.script(opened.path, folder) if opened and folder else None
        if at and not opened and age < _START_UP_SECONDS:
            origin.program = None
        shell, has_moved_on = origin.runs, opened or (argv and not at)
        if shell and has_moved_on and script is not shell.script:
            origin.copy_of, origin.above, origin.runs = shell, origin.stack, None
            routes = shell.remaining(shell.script.routes)
            origin.routes = [route for route in routes if route.words[0] == "exec"]
        ties = self._place(origin, Started(process.pid, stat.name, argv))
        if process.outside and not origin.stack:
            self._join_step(origin)
        if script:
            origin.runs, self.has_scripts = Shell(script, process.pid, opened), True
        return ties

    def _place(self, origin: Origin, started: Started) -> Sequence[Route]:
        shell, origin.copy_of = origin.copy_of, None
        if not shell:
            return ()
        routes = narrow(origin.routes, started, shell.script.values)
        routes = [route for route in routes if id(route) not in shell.taken] or routes
        origin.routes, origin.loops = routes if len(routes) <= _MOST_TIED else (), ()
        origin.extend(shared_stack([route.stack for route in routes]))
        if routes:
            origin.background |= all(route.background for route in routes)
            if origin.parent and (origin.parent.runs is shell or not origin.background):
                shell.reached = max(shell.reached, min(route.statement for route in routes))
        if len(routes) == 1 and routes[0].runs_once:
            shell.taken.add(id(routes[0]))
        return origin.routes if len(routes) > 1 else ()

    def _join_step(self, task: Origin) -> None:
        """Slurm starts a task, so it is known only by the srun that asks for the same command."""
        sruns = [each for each in self.living.values() if each.argv and _is_srun(each)]
        asking = [srun for srun in sruns if _asks_for(srun.argv, task.argv)] or sruns
        task.above = shared_stack([srun.stack for srun in asking])
        task.background = bool(asking) and all(srun.background for srun in asking)
        task.extend(())


def _may_run_another_script(origin: Origin) -> bool:
    """A shell that calls exec on another shell keeps its name, so the ledger sees no change."""
    if origin.runs:
        return not origin.runs.is_in_script()
    return is_shell(origin.argv) and command_line(origin.process.pid) != origin.argv


def _exists(process: TrackedProcess) -> bool:
    return (stat := processes.stat(process.pid)) is not None and stat.state != "Z"


def _is_srun(origin: Origin) -> bool:
    return origin.process.stat.name == "srun" and origin.process.stat.state != "Z"


def _asks_for(srun: Sequence[str], task: Sequence[str]) -> bool:
    """The task may have an interpreter in front, and its program a longer path."""
    return any(
        file_name(srun[-len(words)]) == file_name(words[0])
        and list(srun[len(srun) - len(words) + 1 :]) == list(words[1:])
        for words in (task, task[1:], task[2:])
        if 0 < len(words) < len(srun)
    )


def _place_in_order(origins: Sequence[Origin]) -> None:
    """As many like processes as like commands, each run once, began in the script's order."""
    routes = origins[0].routes
    is_one_shell = len({id(origin.parent) for origin in origins}) == 1
    if is_one_shell and len(routes) == len(origins) and all(route.runs_once for route in routes):
        for origin, route in zip(origins, routes, strict=True):
            origin.extend(route.stack)
