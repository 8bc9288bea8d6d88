"""The job's control group, where the site gives it one. Only ever read."""

from __future__ import annotations

import os
from collections.abc import Iterator

from hpcprof.agent.procfs import number_after, read, read_all
from hpcprof.record.node_files import CgroupRow

# Version 1 writes "no limit" as the largest multiple of a page.
_NO_LIMIT = 1 << 62


class _BySubgroup:
    """The sum of a counter over groups that come and go, each as it was last seen."""

    def __init__(self) -> None:
        self.latest: dict[str, int] = {}
        self._gone = 0

    def update(self, counts: dict[str, int | None]) -> int:
        self._gone += sum(count for name, count in self.latest.items() if name not in counts)
        self.latest = {name: count or self.latest.get(name, 0) for name, count in counts.items()}
        return self._gone + sum(self.latest.values())


class JobCgroup:
    def __init__(self, job_id: str, root: str = "") -> None:
        """``root`` stands in for / when reading a recorded tree."""
        self._root = root
        self._folders: dict[str, str] = {}  # by controller; version 2 is ""
        self._memberships: list[bytes] = []
        self._slurm_usage, self._kills = _BySubgroup(), _BySubgroup()
        self._earlier_seconds = self._earlier_slurm_seconds = 0.0
        mounts = _mounts(root)
        for line in (read(f"{root}/proc/self/cgroup") or b"").decode().splitlines():
            _, controllers, path = line.split(":", 2)
            if job_path := _job_path(path, job_id):
                self._memberships.append(f":{controllers}:{job_path}/".encode())
                for controller in set(controllers.split(",")) & mounts.keys():
                    mounted, place = mounts[controller]
                    self._folders[controller] = root + place + job_path.removeprefix(mounted)
        is_version_1 = "memory" in self._folders or "cpuacct" in self._folders
        self._version = 1 if is_version_1 else 2 if "" in self._folders else None

    def count_from_now(self) -> None:
        self._earlier_slurm_seconds = self.slurm_cpu_seconds()
        self._earlier_seconds = self.cpu_seconds() or 0.0

    def holds(self, pid: int) -> bool:
        groups = (read(f"{self._root}/proc/{pid}/cgroup") or b"").replace(b"\n", b"/\n")
        return any(membership in groups for membership in self._memberships)

    def counters(self, helper_seconds: float | None, unseen_seconds: float) -> CgroupRow | None:
        if not self._version:
            return None
        return CgroupRow(
            version=self._version,
            cpu_seconds=self.cpu_seconds(),
            memory_peak_bytes=self._number("memory", "memory.max_usage_in_bytes")
            or self._number("", "memory.peak"),
            memory_limit_bytes=self.memory_limit_bytes(),
            oom_kills=self.oom_kills(),
            helper_cpu_seconds=helper_seconds,
            unseen_cpu_seconds=round(unseen_seconds, 3),
        )

    def cpu_seconds(self) -> float | None:
        if self._version == 1:
            usage = self._number("cpuacct", "cpuacct.usage")
            return None if usage is None else usage / 1e9 - self._earlier_seconds
        usage = number_after(self._read("", "cpu.stat"), b"usage_usec ")
        return None if usage is None else usage / 1e6 - self._earlier_seconds

    def slurm_cpu_seconds(self) -> float:
        """The CPU time of Slurm's step daemons, which only cgroup v2 counts apart."""
        usages = {
            step: number_after(self._read("", f"{step}/slurm/cpu.stat"), b"usage_usec ")
            for step in (self._steps() if self._version == 2 else ())
        }
        return self._slurm_usage.update(usages) / 1e6 - self._earlier_slurm_seconds

    def memory_limit_bytes(self) -> int | None:
        limit = self._number("memory", "memory.limit_in_bytes") or self._number("", "memory.max")
        return limit if limit and limit < _NO_LIMIT else None

    def held_bytes(self) -> tuple[int, int] | None:
        """The memory that cannot be reclaimed: anonymous bytes, and shared ones with tmpfs."""
        if self._version == 1:
            content, labels = self._read("memory", "memory.stat"), (b"total_rss ", b"total_shmem ")
        else:
            content, labels = self._read("", "memory.stat"), (b"anon ", b"shmem ")
        own, shared = (number_after(content, label) for label in labels)
        return None if own is None or shared is None else (own, shared)

    def oom_kills(self) -> int | None:
        """Version 1 counts a kill only in the victim's own group, which goes with its step."""
        if self._version != 1:
            return number_after(self._read("", "memory.events"), b"oom_kill ")
        counts = {
            folder: number_after(read(f"{folder}/memory.oom_control"), b"oom_kill ")
            for folder, _, _ in os.walk(self._folders.get("memory", ""))
        }
        total = self._kills.update(counts)
        return total if total or any(count is not None for count in counts.values()) else None

    def script_ran_out_of_memory(self) -> bool:
        """If so, Slurm calls the job OUT_OF_MEMORY, whatever its exit status."""
        if self._version != 1:
            return bool(number_after(self._read("", "step_batch/memory.events"), b"oom_kill "))
        self.oom_kills()
        return any(count for group, count in self._kills.latest.items() if "/step_batch" in group)

    def _steps(self) -> Iterator[str]:
        try:
            yield from (name for name in os.listdir(self._folders[""]) if name.startswith("step_"))
        except OSError:
            return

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
    for line in read_all(f"{root}/proc/self/mountinfo").decode(errors="replace").split("\n"):
        fields, _, tail = line.partition(" - cgroup")
        if tail:
            mounted, place = fields.split()[3:5]
            for controller in [""] if tail.startswith("2") else tail.split()[-1].split(","):
                mounts[controller] = (mounted.rstrip("/"), place)
    return mounts
