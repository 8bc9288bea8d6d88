"""The node's CPUs: which the job may use, and how much it used each."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterable, Mapping, Sequence

from hpcprof.agent import procfs
from hpcprof.cpulist import parse_cpu_list

CPU_TOPOLOGY = "/sys/devices/system/cpu"
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274, "ppc64le": 355}
_RESET_ON_FORK = 1
_SLICE_NANOSECONDS = 100_000


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cores(cpu_ids: Sequence[int], topology: str = CPU_TOPOLOGY) -> list[list[int]]:
    """``cpu_ids`` grouped by the physical core that they are hardware threads of."""
    groups: dict[int, list[int]] = {}
    for cpu in cpu_ids:
        siblings = procfs.read(f"{topology}/cpu{cpu}/topology/thread_siblings_list")
        first = parse_cpu_list(siblings.decode())[0] if siblings else cpu
        groups.setdefault(first, []).append(cpu)
    return list(groups.values())


class PerCpuTime:
    """Divides the job's exact CPU time among its CPUs.

    The kernel counts each CPU's time for everybody, and each thread's time for all CPUs. So time
    goes where its thread last ran, as far as that CPU was busy, and the rest to other busy ones.
    """

    def __init__(self, cpu_ids: Sequence[int]) -> None:
        self.seconds = dict.fromkeys(cpu_ids, 0.0)
        self._busy = procfs.busy_seconds_by_cpu()

    def add(self, gained: float, placements: Iterable[tuple[float, Mapping[int, float]]]) -> None:
        """Each placement is a process's part of ``gained``, with a weight for each CPU."""
        before, self._busy = self._busy, procfs.busy_seconds_by_cpu()
        spare = {cpu: self._busy.get(cpu, 0.0) - before.get(cpu, 0.0) for cpu in self.seconds}
        for seconds, weights in placements:
            total = sum(weights.values())
            for cpu in weights.keys() & spare.keys():
                placed = max(min(seconds * weights[cpu] / total, spare[cpu], gained), 0.0)
                self.seconds[cpu] += placed
                spare[cpu] -= placed
                gained -= placed
        total = sum(spare.values())
        for cpu, room in spare.items():
            self.seconds[cpu] += gained * (room / total if total > 0 else 1 / len(spare))


def wake_promptly() -> None:
    """Ask for a short time slice, which from Linux 6.12 lets a thread run as soon as it wakes.

    Otherwise a sampler on a busy CPU runs when the job next blocks, and sees only those lines.
    """
    call = _SCHED_SETATTR.get(os.uname().machine)
    if call and procfs.AVAILABLE and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(ImportError):
            import ctypes

            attributes = struct.pack(
                "IIQiIQ16x", 48, os.SCHED_OTHER, _RESET_ON_FORK, os.nice(0), 0, _SLICE_NANOSECONDS
            )
            ctypes.CDLL(None).syscall(call, 0, attributes, 0)


def bind(count: int) -> None:
    """Confine this process and its future children to ``count`` CPUs, on separate cores first."""
    groups = cores(usable_cpus())
    # The scheduler started us on a quiet CPU, so runs side by side tend to pick different ones.
    here = (own := procfs.stat(os.getpid())) and own.cpu_id
    first = next((index for index, group in enumerate(groups) if here in group), 0)
    groups = groups[first:] + groups[:first]
    depth = max(map(len, groups))
    order = [group[thread] for thread in range(depth) for group in groups if thread < len(group)]
    os.sched_setaffinity(0, order[:count])
