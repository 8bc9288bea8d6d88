"""NVIDIA's GPUs, through the optional nvidia-ml-py."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from hpcprof.agent.gpu.device import SHARED, GpusUnreadable, Reading, given_to_job

_MIG = "it is a MIG slice, for which NVIDIA's driver gives memory but no use"


class NvidiaGpu:
    def __init__(self, nvml: Any, index: int, handle: object, *, is_slice: bool = False) -> None:
        self._nvml, self._handle, self._is_slice = nvml, handle, is_slice
        self._error = ""
        self._sampled_until = 0
        self.index, self.name = index, os.fsdecode(self._ask("GetName") or "NVIDIA GPU")

    def users(self) -> set[int]:
        return {user.pid for user in self._ask("GetComputeRunningProcesses") or ()}

    def read(self, only: Collection[int] | None) -> Reading:
        memory = self._ask("GetMemoryInfo")
        used, total = (memory.used, memory.total) if memory else (None, None)
        if self._is_slice:
            return Reading(None, used, total, _MIG)
        if only is not None:
            return Reading(self._busy_for(only), self._held_by(only), total, SHARED)
        if rates := self._ask("GetUtilizationRates"):
            return Reading(rates.gpu / 100, used, total)
        problem = f"NVIDIA's driver said '{self._error}'"
        is_split = (self._ask("GetMigMode") or [0])[0]
        return Reading(None, None, None, _MIG) if is_split else Reading(None, used, total, problem)

    def _held_by(self, pids: Collection[int]) -> int | None:
        """Under MPS the server holds the memory, so a job that shows none may still use some."""
        users = self._ask("GetComputeRunningProcesses") or ()
        return sum(user.usedGpuMemory or 0 for user in users if user.pid in pids) or None

    def _busy_for(self, pids: Collection[int]) -> float | None:
        if self.users().isdisjoint(pids):
            return None
        samples = self._ask("GetProcessUtilization", self._sampled_until)
        if samples is None:  # the driver has no samples of an idle device
            return 0.0 if self._error == "Not Found" else None
        self._sampled_until = max([self._sampled_until, *(each.timeStamp for each in samples)])
        latest = {each.pid: each.smUtil for each in samples if each.pid in pids}
        return float(min(sum(latest.values()) / 100, 1.0))

    def _ask(self, function: str, *args: object) -> Any:
        try:
            return getattr(self._nvml, f"nvmlDevice{function}")(self._handle, *args)
        except self._nvml.NVMLError as error:
            self._error = str(error)
            return None


def nvidia_gpus(given: Sequence[str] | None, cuda_devices: Sequence[str]) -> list[NvidiaGpu]:
    """``given`` holds Slurm's indexes. Only CUDA's own list names a MIG slice."""
    try:
        import pynvml as nvml
    except ImportError:
        raise GpusUnreadable("NVIDIA's GPUs need hpcprof's `gpu` extra") from None
    try:
        nvml.nvmlInit()
        if uuids := [name for name in cuda_devices if name.startswith("MIG-")]:
            return [
                NvidiaGpu(nvml, index, nvml.nvmlDeviceGetHandleByUUID(uuid), is_slice=True)
                for index, uuid in enumerate(uuids)
            ]
        indexes = given_to_job(range(nvml.nvmlDeviceGetCount()), given)
        return [NvidiaGpu(nvml, index, nvml.nvmlDeviceGetHandleByIndex(index)) for index in indexes]
    except nvml.NVMLError as error:
        raise GpusUnreadable(f"NVIDIA's library said '{error}'") from None
