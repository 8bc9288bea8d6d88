"""Whether a step of ours would change where Slurm puts the user's steps.

Slurm gives a step the nodes that have none, and failing that the first with a CPU to spare. Ours
makes every other node look used, so steps that run side by side would crowd onto the first. That
harms them if they overlap, or if what is spare there is the other half of a core.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

_STEP = r"(?m)^.*\bsrun\b.*$"
_SIDE_BY_SIDE = r"(?<![&>|])&\s*(?:$|;|done\b|\w)"
_PLACED = r"\s(?:-w|-r|-x|--nodelist|--relative|--exclude\b)"
_ON_ONE_NODE = r"\s(?:-[Nn] ?|--(?:nodes|ntasks)[ =])1\b"
_SHARES_A_NODE = r"\s--(?:exact|exclusive)\b|\s(?:-c|--cpus-per-task)"
_CPUS = r"\s(?:-c ?|--cpus-per-task[ =])(\d+)\b"


def concurrent_steps(script: str) -> list[str]:
    """The srun commands of a shell script that run side by side, on nodes of Slurm's choosing."""
    lines = re.findall(_STEP, script.replace("\\\n", " ")) if "srun" in script else ()
    has_runner = bool(lines and re.search(r"\b(?:parallel|xargs)\b", script))
    return [
        line
        for line in lines
        if (has_runner or re.search(_SIDE_BY_SIDE, line))
        and re.search(_ON_ONE_NODE, line)
        and not re.search(_PLACED, line)
    ]


def would_crowd(steps: Sequence[str], environ: Mapping[str, str]) -> bool:
    if any("--overlap" in step for step in steps):
        return True
    asked = environ.get("SLURM_CPUS_PER_TASK", "1")
    sizes = [
        int(found[1] if (found := re.search(_CPUS, step)) else asked if "$" in step else 1)
        for step in steps
        if re.search(_SHARES_A_NODE, step)
    ]
    if not sizes or "SLURM_THREADS_PER_CORE" in environ:
        return False
    threads = _threads_a_core(environ)
    return any(size % threads for size in sizes)


def _threads_a_core(environ: Mapping[str, str]) -> int:
    """If Slurm does not say, assume two: that may cost us a logger, but never harms the job."""
    from hpcprof.agent.launch import slurm_output

    command = ["sinfo", "--noheader", "--exact", "--format=%Z", "-n", environ["SLURMD_NODENAME"]]
    try:
        return max(map(int, slurm_output(command, environ).split()), default=2)
    except ValueError:
        return 2
