"""Steps that are meant to run side by side, where the first takes all of the job's memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.agent.shell.syntax import Command, Syntax
from hpcprof.agent.shell.words import file_name, spellings
from hpcprof.slurm.directives import Script
from hpcprof.slurm.options import Options, count
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.tasks import most_nodes, most_tasks
from hpcprof.slurm.values import format_memory, parse_memory

_RUNS_SEVERAL = re.compile(r"^\S*\b(parallel\s|xargs\s.*(-P|--max-procs))")
_SRUN = re.compile(r"(?:^|[\s/])srun\s(.*)")
_SHARES_MEMORY = re.compile(r"--(mem-per-|overlap|het-group)|--mem[= ]+(?!\d+[KMGT]?B?\b)", re.I)
_OWN_MEMORY = re.compile(r"--mem[= ]+(\d+(?:[KMGT]B?)?)\b", re.I)


def steps_that_take_turns(script: Script, request: Options) -> Iterator[Problem]:
    """A step that names no memory gets all of --mem. With --mem-per-cpu it gets its CPUs' share."""
    text, nodes, tasks = "\n".join(script.lines), most_nodes(request), most_tasks(request)
    try:
        whole = parse_memory(request.get("mem") or "0")
    except ValueError:
        return
    has_a_node_each = nodes > 1 and tasks <= nodes
    if not whole or has_a_node_each or re.search(r"(?<![${])SLURM_(MEM_PER_|OVERLAP)", text):
        return
    for command, words in _side_by_side(Syntax(text)):
        own = _OWN_MEMORY.search(words)
        if not _SHARES_MEMORY.search(words) and (not own or 2 * parse_memory(own[1]) > whole):
            cpus = max(tasks // nodes, 1) * (count(request, "cpus-per-task") or 1)
            message = (
                f"Each of these steps takes {f'{own[1]} of' if own else 'all of'} the job's "
                f"--mem={request['mem']}, so on each node they run one at a time."
            )
            fix = (
                f"Request --mem-per-cpu={format_memory(whole // cpus)} in place of --mem, "
                "or give each srun its share with --mem."
            )
            if own:
                fix = "Give each srun its share of the memory, or request more for the job."
            yield Problem("step-memory", "warning", command.line, message, fix)
            return


def _side_by_side(syntax: Syntax) -> Iterator[tuple[Command, str]]:
    """Each srun that still runs when another starts, with its arguments."""
    running: tuple[Command, str] | None = None
    repeats = False
    for statement in syntax.statements:
        for caller in statement.commands:
            called = syntax.functions.get(caller.words[0]) if caller.words else None
            for command in called or [caller]:
                words = " ".join(spellings(w, syntax.values.__getitem__)[0] for w in command.words)
                name = file_name(words.partition(" ")[0])
                if name == "wait":
                    running = None
                elif name not in ("echo", "printf") and (step := _SRUN.search(words)):
                    if running and "--overlap" not in step[1]:
                        yield running
                    if _RUNS_SEVERAL.match(words):
                        yield command, step[1]
                    if caller.background or command.background:
                        running = command, step[1]
                        repeats = caller.in_loop or command.in_loop
            if running and repeats and not caller.in_loop:
                yield running
        if running and repeats:
            yield running
