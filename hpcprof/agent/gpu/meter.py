"""Which GPUs are the job's, and their means and peaks."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence

from hpcprof.agent.gpu.device import Device, GpusUnreadable
from hpcprof.record.node_files import GpuRow

# With one of these, Slurm gives the job a part of a GPU.
_PARTS = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")


class _GpuTotals:
    def __init__(self, device: Device, is_ours: bool) -> None:
        self.device, self.is_ours = device, is_ours
        self.total_bytes: int | None = None
        self.peak_bytes: int | None = None
        self.problem: str | None = None
        self.busy_sum, self.busy_count = 0.0, 0


class GpuMeter:
    """Slurm says which GPUs are the job's. Elsewhere a GPU counts once the job is seen on it."""

    def __init__(self, environ: Mapping[str, str], *, in_step: bool, root: str = "") -> None:
        self._tallies: list[_GpuTotals] = []
        self._problem: str | None = None
        self._in_slurm = "SLURM_JOB_ID" in environ
        self._is_part = any(environ.get(name, "0") != "0" for name in _PARTS) and self._in_slurm
        cuda = environ.get("CUDA_VISIBLE_DEVICES", "")
        # A job that was submitted from a step inherits that step's variable.
        given = environ.get("SLURM_STEP_GPUS" if in_step else "SLURM_JOB_GPUS")
        given = given or (cuda if self._is_part else None)
        try:
            if given:
                devices = _given_devices(given.split(","), cuda.split(","), root)
                self._tallies = [_GpuTotals(device, is_ours=True) for device in devices]
            elif environ.get("SLURM_GPUS_ON_NODE", "0") != "0" and not in_step:
                self._problem = "Slurm did not say which GPUs are the job's"
            elif not self._in_slurm and os.path.exists(f"{root}/dev/nvidiactl"):
                from hpcprof.agent.gpu.nvidia import nvidia_gpus

                self._tallies = [_GpuTotals(each, is_ours=False) for each in nvidia_gpus(None, ())]
        except GpusUnreadable as reason:
            self._problem = str(reason) if given else None

    def read(self, pids: Collection[int]) -> tuple[float | None, int | None]:
        """Mean use from 0 to 1, and the memory in use over all of the job's GPUs."""
        busy, used = [], []
        for tally in self._tallies:
            users = set() if self._in_slurm else tally.device.users()
            tally.is_ours |= not users.isdisjoint(pids)
            if not tally.is_ours:
                continue
            has_others = bool(users.difference(pids)) and not users.isdisjoint(pids)
            reading = tally.device.read(pids if self._is_part or has_others else None)
            tally.total_bytes, tally.problem = reading.total_bytes, reading.problem
            if reading.used_bytes is not None:
                used.append(reading.used_bytes)
                tally.peak_bytes = max(tally.peak_bytes or 0, reading.used_bytes)
            if reading.busy is not None:
                busy.append(reading.busy)
                tally.busy_sum += reading.busy
                tally.busy_count += 1
        return (sum(busy) / len(busy) if busy else None), (sum(used) if used else None)

    def notes(self) -> list[str]:
        problems = [tally.problem for tally in self._tallies if not tally.busy_count]
        return [
            f"GPU use was not recorded, because {problem}."
            for problem in dict.fromkeys([self._problem, *problems])
            if problem
        ]

    def records(self) -> list[GpuRow]:
        return [
            GpuRow(
                index=tally.device.index,
                name=tally.device.name,
                memory_total_bytes=tally.total_bytes,
                busy_mean=tally.busy_sum / tally.busy_count if tally.busy_count else None,
                memory_peak_bytes=tally.peak_bytes,
            )
            for tally in self._tallies
            if tally.is_ours
        ]


def _given_devices(given: list[str], cuda: list[str], root: str) -> Sequence[Device]:
    from hpcprof.agent.gpu.amd import amd_gpus
    from hpcprof.agent.gpu.nvidia import nvidia_gpus

    has_nvidia = os.path.exists(f"{root}/proc/driver/nvidia")
    if not has_nvidia and (devices := amd_gpus(given, root)):
        return devices
    try:
        found = nvidia_gpus(given, cuda)
    except GpusUnreadable as reason:
        if has_nvidia:
            raise
        raise GpusUnreadable(f"the node has no NVIDIA or AMD driver loaded ({reason})") from None
    if not found:
        raise GpusUnreadable(f"NVIDIA's driver does not show the job's GPUs ({','.join(given)})")
    return found
