"""The job's files in /dev/shm and other file systems in memory, where no cgroup counts them.

A file does not say which job made it. So this is the user's files that are newer than the job, up
to as much as the job has written.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget

_LEAST_BYTES = 8 << 20
_MOST_FILES = 20_000


class MemoryFiles:
    def __init__(self, since: float) -> None:
        """``since`` is the job's start, in Unix time."""
        self._since = since
        self._bytes = self._node_bytes = 0
        self._budget = Budget(0.0005, burst_seconds=0.05)
        mounts = [line.split() for line in procfs.read_all("/proc/self/mounts").splitlines()]
        in_memory = [os.fsdecode(mount[1]) + "/" for mount in mounts if mount[2] == b"tmpfs"]
        wanted = ("/dev/shm/", "/tmp/", os.environ.get("TMPDIR", "") + "/")
        self._folders = {mount for mount in in_memory for f in wanted if f.startswith(mount)}
        self._folders -= {"/", "/dev/"}

    def read(self, written_bytes: int) -> int:
        if written_bytes < _LEAST_BYTES:
            return 0
        on_node = (procfs.number_after(procfs.read("/proc/meminfo"), b"Shmem:") or 0) << 10
        if abs(on_node - self._node_bytes) >= _LEAST_BYTES and self._budget.available():
            with self._budget:
                sizes = (size for folder in self._folders for size in self._sizes(folder))
                self._bytes, self._node_bytes = sum(islice(sizes, _MOST_FILES)), on_node
        return min(self._bytes, written_bytes)

    def _sizes(self, mount: str) -> Iterator[int]:
        for folder, _, names in os.walk(mount):
            for name in names:
                try:
                    status = os.lstat(os.path.join(folder, name))
                except OSError:
                    continue
                is_ours = status.st_uid == os.getuid() and status.st_ctime >= self._since
                yield 512 * status.st_blocks // max(status.st_nlink, 1) if is_ours else 0
