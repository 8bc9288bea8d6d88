"""A request for memory in the script's own form, and what else it must leave room for."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from hpcprof.analysis.usage import peak_memory
from hpcprof.analysis.wording import memory_rounded
from hpcprof.collect.model import Node, Process, Run
from hpcprof.groups import grouped
from hpcprof.record.memory_files import NOTABLE_SHARE
from hpcprof.slurm.values import format_memory
from hpcprof.units import GIB, MIB

_HEAP = re.compile(r"(?:-Xmx|-XX:MaxHeapSize=)(\d+)([kmgt]?)\b", re.IGNORECASE)
_SRUN = re.compile(r"\S*srun\b")
_STEP_MEMORY = re.compile(r"""\s(--mem(?:-per-[cg]pu)?)[= ]+["']?(\d+)([kmgt]?)b?\b""", re.I)


class MemoryForm(NamedTuple):
    option: str = "--mem"
    units: int = 1  # the node's CPUs or GPUs, for an option that counts by those

    def each(self, node_bytes: float) -> int:
        """Rounded up to a figure that a person would write."""
        if self.units == 1:
            return memory_rounded(node_bytes)
        size = max(node_bytes, memory_rounded(0)) / self.units
        step = GIB if size > 4 * GIB or not size % GIB else 100 * MIB if size > GIB else 10 * MIB
        return math.ceil(size / step) * step

    def on_a_node(self, node_bytes: float) -> int:
        return self.each(node_bytes) * self.units

    def asking_for(self, node_bytes: float) -> str:
        return f"{self.option}={format_memory(self.each(node_bytes))}"


class Reserved(NamedTuple):
    """Memory that a job counts on, whatever it was seen to use."""

    bytes: float
    reason: str


def form_of(run: Run, node: Node) -> MemoryForm:
    request = run.request
    if request.memory_per_cpu_bytes:
        return MemoryForm("--mem-per-cpu", node.offered_cpus or node.allocated_cpus)
    if request.memory_per_gpu_bytes and (gpus := len(node.gpus) or request.gpus):
        return MemoryForm("--mem-per-gpu", gpus)
    return MemoryForm()


def peak_to_cover(run: Run, node: Node) -> int | None:
    """As on this node. With memory by the CPU or the GPU, a node with fewer may be the tightest."""
    units = form_of(run, node).units
    peaks = ((peak_memory(each) or 0) * units // form_of(run, each).units for each in run.nodes)
    return max(peaks) or None


def task_peak(run: Run) -> float:
    """The most for each task in any srun step, which with memory by the CPU has its own limit."""
    most = 0.0
    for node in run.nodes:
        in_steps = (process for process in node.processes if process.step is not None)
        for step in grouped(in_steps, lambda process: process.step).values():
            held = min(sum(each.peak_rss_bytes or 0 for each in step), peak_memory(node) or 0)
            most = max(most, held / len({each.rank for each in step}))
    return most


def heap_limit(process: Process) -> int | None:
    """A JVM's -Xmx, if its command line has one."""
    given = _HEAP.findall(process.command)
    return _size(*given[-1]) if given else None


def step_memory(command: str) -> Reserved | None:
    """What an srun asks for itself. Slurm refuses a step that asks for more than its job has."""
    found = [
        Reserved(
            _size(number, unit or "m") if option == "--mem" else math.inf,
            f"its srun asks for {option}={number}{unit}",
        )
        for option, number, unit in _STEP_MEMORY.findall(command)
    ]
    return max(found, default=None)


def reserved(node: Node, headroom: float) -> Reserved | None:
    found = []
    for process in node.processes:
        if _SRUN.match(process.command) and (own := step_memory(process.command)):
            found.append(own)
        is_large = (process.peak_rss_bytes or 0) >= NOTABLE_SHARE * (peak_memory(node) or 0)
        if process.name == "java" and is_large:
            if heap := heap_limit(process):
                reason = f"java may fill its heap of {format_memory(heap)}; lower -Xmx first"
                found.append(Reserved(headroom * heap, reason))
            else:
                reason = "java's heap is a quarter of the request, unless -Xmx sets it"
                found.append(Reserved(4.0 * (process.peak_rss_bytes or 0), reason))
    return max(found, default=None)


def _size(number: str, unit: str) -> int:
    return int(number) << 10 * " kmgt".index((unit or " ").lower())
