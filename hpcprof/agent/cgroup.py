"""The job's control group, where the site gives it one. Only ever read."""

from __future__ import annotations

import os

from hpcprof.agent.procfs import number_after, read

# Version 1 writes "no limit" as the largest multiple of a page.
_NO_LIMIT = 1 << 62


class JobCgroup:
    def __init__(self, job_id: str, root: str = "") -> None:
        """``root`` stands in for / when reading a recorded tree."""
        self._folders: dict[str, str] = {}  # by controller; version 2 is ""
        mounts = _mounts(root)
        for line in (read(f"{root}/proc/self/cgroup") or b"").decode().splitlines():
            _, controllers, path = line.split(":", 2)
            if job_path := _job_path(path, job_id):
                for controller in set(controllers.split(",")) & mounts.keys():
                    mounted, place = mounts[controller]
                    self._folders[controller] = root + place + job_path.removeprefix(mounted)

    def counters(self) -> dict[str, float | None] | None:
        if "memory" in self._folders or "cpuacct" in self._folders:
            usage = self._number("cpuacct", "cpuacct.usage")
            limit = self._number("memory", "memory.limit_in_bytes")
            return {
                "version": 1,
                "cpu_seconds": None if usage is None else usage / 1e9,
                "memory_peak_bytes": self._number("memory", "memory.max_usage_in_bytes"),
                "memory_limit_bytes": limit if limit and limit < _NO_LIMIT else None,
                "oom_kills": self._version_1_oom_kills(),
            }
        if "" in self._folders:
            usage = number_after(self._read("", "cpu.stat"), b"usage_usec ")
            return {
                "version": 2,
                "cpu_seconds": None if usage is None else usage / 1e6,
                "memory_peak_bytes": self._number("", "memory.peak"),
                "memory_limit_bytes": self._number("", "memory.max"),
                "oom_kills": number_after(self._read("", "memory.events"), b"oom_kill "),
            }
        return None

    def _version_1_oom_kills(self) -> int | None:
        """Version 1 counts a kill only in the victim's own group, below the job's."""
        counts = [
            number_after(read(f"{folder}/memory.oom_control"), b"oom_kill ")
            for folder, _, _ in os.walk(self._folders.get("memory", ""))
        ]
        known = [count for count in counts if count is not None]
        return sum(known) if known else None

    def _read(self, controller: str, name: str) -> bytes | None:
        folder = self._folders.get(controller)
        return read(f"{folder}/{name}") if folder else None

    def _number(self, controller: str, name: str) -> int | None:
        text = (self._read(controller, name) or b"").strip()
        return int(text) if text.isdigit() else None


def _job_path(path: str, job_id: str) -> str | None:
    """The job's group is job_<id>, or from Slurm 26.05 just the parent of its steps."""
    parts = path.split("/")
    for index, part in enumerate(parts):
        if part.startswith("job_"):
            return "/".join(parts[: index + 1]) if part == f"job_{job_id}" else None
        if part.startswith("step_") and "slurm" in path:
            return "/".join(parts[:index])
    return None


def _mounts(root: str) -> dict[str, tuple[str, str]]:
    """For each controller, the part of its tree that is mounted, and where."""
    mounts = {}
    for line in (read(f"{root}/proc/self/mountinfo") or b"").decode(errors="replace").split("\n"):
        fields, _, tail = line.partition(" - cgroup")
        if tail:
            mounted, place = fields.split()[3:5]
            for controller in [""] if tail.startswith("2") else tail.split()[-1].split(","):
                mounts[controller] = (mounted.rstrip("/"), place)
    return mounts
