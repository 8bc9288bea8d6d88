"""How many tasks and nodes a request comes to."""

from __future__ import annotations

import re

from hpcprof.hostlist import expand_hostlist
from hpcprof.slurm.options import Options, count

TASK_OPTIONS = (
    "ntasks",
    "nodes",
    "ntasks-per-node",
    "ntasks-per-gpu",
    "nodelist",
    "nodefile",
    "gpus-per-task",
    "tres-per-task",
)


def most_tasks(request: Options) -> int:
    """How many tasks srun could start."""
    nodes = most_nodes(request)
    if tasks := count(request, "ntasks"):
        return tasks
    if per_node := count(request, "ntasks-per-node"):
        return nodes * per_node
    gres = [entry for entry in (request.get("gres") or "").split(",") if entry.startswith("gpu")]
    on_node = _gpus(request.get("gpus-per-node")) or _gpus(",".join(gres))
    gpus = _gpus(request.get("gpus")) or nodes * on_node
    by_tres = re.findall(r"gres/gpu[^,]*", (request.get("tres-per-task") or "").replace("=", ":"))
    per_task = _gpus(request.get("gpus-per-task")) or _gpus(",".join(by_tres))
    return max(nodes, gpus * (count(request, "ntasks-per-gpu") or 0), per_task and gpus // per_task)


def most_nodes(request: Options) -> int:
    """The top of a range, or the nodes that are named. A file of names counts as two."""
    if numbers := re.findall(r"\d{1,9}", (request.get("nodes") or "").partition(":")[0]):
        return max(*map(int, numbers), 1)
    names = request.get("nodelist") or ""
    if "/" in names or request.get("nodefile"):
        return 2
    try:
        return len(set(expand_hostlist(names))) or 1
    except ValueError:
        return 1


def _gpus(value: str | None) -> int:
    """As in 2, a100:2, gpu:a100:2,gpu:v100:1 or a bare gpu."""
    counts = (entry.rpartition(":")[2] for entry in (value or "").split(",") if entry)
    return sum(int(word[:9]) if word.isdecimal() else 1 for word in counts)
