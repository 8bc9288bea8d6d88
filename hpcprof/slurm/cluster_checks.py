"""What only the cluster can judge: partitions, accounts and the sizes of its nodes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client
from hpcprof.slurm.directives import Script
from hpcprof.slurm.options import count
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.scriptfile import to_bytes
from hpcprof.slurm.values import format_memory, parse_memory

# Words of a refusal whose cause may be gone in an hour.
_TEMPORARY = re.compile("not available|dependency|limit|policy|temporarily|busy", re.IGNORECASE)
_SIZES = "`sinfo -o '%P %D %c %m %G %f'` shows each partition's nodes."
_ACCOUNTS = "`sacctmgr show assoc user=$USER` shows what you may use."
# Words of a refusal, the options that it may be about, and where to find the right value.
_CAUSES = (
    ("time limit", "time", "`sinfo -o '%P %l'` shows each partition's limit."),
    ("account", "account", _ACCOUNTS),
    ("qos", "qos", _ACCOUNTS),
    ("partition", "partition", "`sinfo -s` lists the partitions."),
    ("gres|generic", "gres gpus gpus-per-node", _SIZES),
    ("memory", "mem mem-per-cpu", _SIZES),
    ("feature", "constraint", _SIZES),
    ("node name", "nodelist exclude", "`sinfo -N` lists the nodes."),
    ("license", "licenses", "`scontrol show licenses` lists them."),
    ("configuration", "gres gpus gpus-per-node constraint tmp nodelist partition", _SIZES),
    ("node count", "nodes ntasks", _SIZES),
    ("processors|cpu|node", "cpus-per-task ntasks nodes ntasks-per-node", _SIZES),
    ("array", "array", "`scontrol show config | grep MaxArraySize` shows the limit."),
)


def cluster_refusal(text: str, script: Script) -> Iterator[Problem]:
    """Asks `sbatch --test-only`, which submits nothing."""
    try:
        client.call("sbatch", "--test-only", stdin=to_bytes(text), timeout=10)
    except client.Unreachable:
        return
    except client.Refused as error:
        lines = re.sub(r"(?m)^(sbatch: )?(error: |allocation failure: )?", "", str(error))
        said = "; ".join(lines.splitlines()).rstrip(".")
        # The test says this both of nodes that are down and of a size that no node has.
        if "configuration is not available" in said and (problem := _too_large(script)):
            yield problem
            return
        name, fix = _option_and_fix(said, script)
        if _TEMPORARY.search(said) and name != "time":
            message = f"This cluster cannot run the job now: {said}."
            yield Problem("refused", "warning", script.line_of(name), message, fix)
        else:
            message = f"This cluster refuses the job: {said}."
            yield Problem("refused", "error", script.line_of(name), message, fix)


def _too_large(script: Script) -> Problem | None:
    request = script.request(os.environ, {})
    nodes = _node_sizes(request.get("partition"))
    if not nodes or request.keys() & {"clusters", "overcommit"}:
        return None
    most_cpus, most_memory = map(max, zip(*nodes, strict=True))
    cpus = (count(request, "cpus-per-task") or 1) * (count(request, "ntasks-per-node") or 1)
    memory = parse_memory(request.get("mem") or request.get("mem-per-cpu") or "0")
    memory *= 1 if "mem" in request else cpus
    if cpus > most_cpus:
        name = "cpus-per-task" if "cpus-per-task" in request else "ntasks-per-node"
        wanted, most = f"{cpus} CPUs", str(most_cpus)
    elif memory > most_memory:
        name = "mem" if "mem" in request else "mem-per-cpu"
        wanted, most = f"{format_memory(memory)} of memory", format_memory(most_memory)
    else:
        return None
    message = f"The job needs {wanted} on one node, but its partition's largest has {most}."
    fix = f"Request less, or another partition: {_SIZES}"
    return Problem("refused", "error", script.line_of(name), message, fix)


def _node_sizes(partitions: str | None) -> list[tuple[int, int]]:
    """The CPUs and bytes of each kind of node in these partitions, or in the default one."""
    try:
        listing = client.call("sinfo", "--noheader", "--exact", "--format=%P %c %m").stdout
    except HpcprofError:
        return []
    return [
        (int(cpus), parse_memory(memory))
        for name, default, cpus, memory in re.findall(r"(?m)^(\S+?)(\*?) (\d+) (\d+)$", listing)
        if (name in partitions.split(",") if partitions else default)
    ]


def _option_and_fix(said: str, script: Script) -> tuple[str, str]:
    for words, names, fix in _CAUSES:
        if re.search(words, said, re.IGNORECASE):
            written = [name for name in names.split() if name in script.directives]
            return (written or names.split())[0], fix
    named = (name for name in script.directives if name in said.lower())
    return next(named, ""), "Change the request, or ask the cluster's staff."
