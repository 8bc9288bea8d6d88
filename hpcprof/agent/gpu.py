"""Use and memory of the job's NVIDIA GPUs, through the optional nvidia-ml-py."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any


class _Device:
    def __init__(self, index: int, handle: object, name: str, owned: bool) -> None:
        self.index, self.handle, self.name, self.owned = index, handle, name, owned
        self.total_bytes: int | None = None
        self.peak_bytes: int | None = None
        self.busy_sum = 0.0
        self.busy_count = 0


class GpuMeter:
    """Slurm says which GPUs are the job's. Elsewhere a GPU counts once the job is seen on it."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.note: str | None = None
        self._devices: list[_Device] = []
        given = environ.get("SLURM_STEP_GPUS") or environ.get("SLURM_JOB_GPUS")
        if not given and ("SLURM_JOB_ID" in environ or not os.path.exists("/dev/nvidiactl")):
            return
        try:
            import pynvml

            self._nvml: Any = pynvml
            pynvml.nvmlInit()
            self._open(given.split(",") if given else None)
        except ImportError:
            self.note = given and "GPU use was not recorded: install hpcprof's `gpu` extra."
        except pynvml.NVMLError as error:
            self.note = given and f"GPU use was not recorded: NVML said '{error}'."

    def _open(self, given: list[str] | None) -> None:
        count = self._nvml.nvmlDeviceGetCount()
        for index in range(count):
            # Where the site hides other jobs' GPUs, ours are renumbered from 0.
            if given is None or count <= len(given) or str(index) in given:
                handle = self._nvml.nvmlDeviceGetHandleByIndex(index)
                name = os.fsdecode(self._nvml.nvmlDeviceGetName(handle))
                self._devices.append(_Device(index, handle, name, owned=given is not None))

    def read(self, pids: Collection[int]) -> tuple[float | None, int | None]:
        """Mean use from 0 to 1, and the memory in use over all of the job's GPUs."""
        busy, used = [], []
        for device in self._devices:
            if not device.owned:
                users = self._ask("nvmlDeviceGetComputeRunningProcesses", device) or ()
                device.owned = any(user.pid in pids for user in users)
            if not device.owned:
                continue
            if memory := self._ask("nvmlDeviceGetMemoryInfo", device):
                used.append(memory.used)
                device.total_bytes = memory.total
                device.peak_bytes = max(device.peak_bytes or 0, memory.used)
            if rates := self._ask("nvmlDeviceGetUtilizationRates", device):
                busy.append(rates.gpu / 100)
                device.busy_sum += busy[-1]
                device.busy_count += 1
        return (sum(busy) / len(busy) if busy else None), (sum(used) if used else None)

    def _ask(self, function: str, device: _Device) -> Any:
        try:
            return getattr(self._nvml, function)(device.handle)
        except self._nvml.NVMLError:  # a GPU split with MIG has no figure for its use
            return None

    def records(self) -> list[dict[str, object]]:
        return [
            {
                "index": device.index,
                "name": device.name,
                "memory_total_bytes": device.total_bytes,
                "busy_mean": device.busy_sum / device.busy_count if device.busy_count else None,
                "memory_peak_bytes": device.peak_bytes,
            }
            for device in self._devices
            if device.owned
        ]
