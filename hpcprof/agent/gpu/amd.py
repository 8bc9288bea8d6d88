"""AMD's GPUs, from the amdgpu driver's files in /sys."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Sequence

from hpcprof.agent import procfs
from hpcprof.agent.gpu.device import SHARED, Reading, given_to_job

_AMD = "0x1002"


class AmdGpu:
    def __init__(self, index: int, folder: str) -> None:
        self._folder = folder
        self.index, self.name = index, _text(folder, "product_name") or "AMD GPU"

    def users(self) -> set[int]:
        return set()

    def read(self, only: Collection[int] | None) -> Reading:
        names = ("gpu_busy_percent", "mem_info_vram_used", "mem_info_vram_total")
        texts = (_text(self._folder, name) for name in names)
        percent, used, total = (int(text) if text.isdecimal() else None for text in texts)
        if only is not None:
            return Reading(None, None, total, SHARED)
        if percent is None:
            return Reading(None, used, total, "its amdgpu driver gives no gpu_busy_percent")
        return Reading(percent / 100, used, total)


def amd_gpus(given: Sequence[str], root: str = "") -> list[AmdGpu]:
    """Slurm counts them in the order of their render nodes. ``root`` stands in for / ."""
    folders = sorted(glob.glob(f"{glob.escape(root)}/sys/class/drm/renderD*/device"))
    present = list(enumerate(folder for folder in folders if _text(folder, "vendor") == _AMD))
    # /sys shows every GPU, even those whose device the site closes to this job.
    usable = [
        (index, folder)
        for index, folder in present
        if os.access(f"{root}/dev/dri/{folder.split('/')[-2]}", os.R_OK)
    ]
    return [AmdGpu(*each) for each in given_to_job(usable or present, given)]


def _text(folder: str, name: str) -> str:
    return (procfs.read(f"{folder}/{name}") or b"").decode(errors="replace").strip()
