"""Numbers of threads and tasks that are written into a script, and do not follow its request."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.body_checks import command_lines
from hpcprof.slurm.directives import Script
from hpcprof.slurm.launching import LAUNCHERS
from hpcprof.slurm.problem import Problem

_NUMBER = r"""["']?(?P<number>\d{1,9})(?![\w.:/%-])["']?"""
_COUNTING = r"threads?\w*|cores|cpus?|procs?|processes|workers|jobs|parallel|ntomp|cpus-per-task"
# An option, a variable or an argument whose name says that it counts workers.
_NAMED = re.compile(
    rf"""(?ix)(?<![\w.$-])(?P<setting>
        -j\ * | -@\ * | -nt\ + | Pool\( | PoolExecutor\(
      | --?[\w-]*?(?:{_COUNTING})(?<!-per-core)(?:=|\ +)
      | (?:setenv\ +)[\w]*threads\ +
      | [\w.]*(?:{_COUNTING})(?:_\w+)?(?:\ ?=\ ?|\()
    ){_NUMBER}"""
)
# These mean other things too, so they count only where they repeat the request.
_SHORT = re.compile(rf"(?<!\S)(?P<setting>-[cnpPtTw] *|-np +|[A-Z_]*N[A-Z]?=){_NUMBER}")
_TASKS = re.compile(rf"(?<!\S)(?P<setting>-n *|-np +|--ntasks[= ]){_NUMBER}")
_NODES = re.compile(rf"(?<!\S)(?P<setting>-N *|--nodes[= ]){_NUMBER}")
_PER_NODE = re.compile(rf"(?<!\S)(?P<setting>--ntasks-per-node[= ]|-ppn +){_NUMBER}")


def counts_left_behind(
    script: Script, cpus: tuple[int, int], layout: dict[str, str]
) -> Iterator[Problem]:
    """``cpus`` are a task's, before and after. ``layout`` has the options that have changed."""
    before, after = cpus
    for number, line in command_lines(script).items():
        said = set()
        for name, pattern in (
            ("ntasks", _TASKS),
            ("nodes", _NODES),
            ("ntasks-per-node", _PER_NODE),
        ):
            for found in (
                pattern.finditer(line) if name in layout and LAUNCHERS.search(line) else ()
            ):
                said.add(found.end())
                if int(found["number"]) > int(layout[name]):
                    message = f"`{found[0]}` asks for more than the new --{name}={layout[name]}."
                    fix = "Remove it, or the step will not start."
                    yield Problem("thread-count", "warning", number, message, fix)
        repeats = (found for found in _SHORT.finditer(line) if int(found["number"]) == before)
        for found in (*_NAMED.finditer(line), *repeats):
            if after < before and int(found["number"]) > after and found.end() not in said:
                said.add(found.end())
                message = (
                    f"`{found[0]}` must follow the request, which is now {after} for each task."
                )
                fix = f"Write {after} there, or take it from $SLURM_CPUS_PER_TASK."
                yield Problem("thread-count", "warning", number, message, fix)
