"""Processes through psutil: the rare reads everywhere, and all reads where /proc is absent."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

import psutil

from hpcprof.agent import procfs
from hpcprof.agent.procfs import Stat

_T = TypeVar("_T")
_STATES = {psutil.STATUS_RUNNING: "R", psutil.STATUS_DISK_SLEEP: "D", psutil.STATUS_ZOMBIE: "Z"}
_EPOCH = time.monotonic() - time.time()


def _ask(pid: int, question: Callable[[psutil.Process], _T]) -> _T | None:
    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError):
        return None


def pids() -> list[int]:
    return psutil.pids()


def stat(pid: int) -> Stat | None:
    return procfs.stat(pid) if procfs.AVAILABLE else _ask(pid, _portable_stat)


def _portable_stat(process: psutil.Process) -> Stat:
    with process.oneshot():
        times = process.cpu_times()
        return Stat(
            process.name(),
            _STATES.get(process.status(), "S"),
            process.ppid(),
            _EPOCH + process.create_time(),
            times.user + times.system,
            times.system,
            times.children_user + times.children_system,
            times.children_system,
            process.num_threads(),
            process.memory_info().rss,
        )


def environment(pid: int) -> dict[str, str] | None:
    """What the process started with. It is empty for a moment during exec()."""
    return _ask(pid, psutil.Process.environ)


def command_line(pid: int) -> list[str] | None:
    return _ask(pid, psutil.Process.cmdline)


def working_folder(pid: int) -> str | None:
    return _ask(pid, psutil.Process.cwd)


def proportional_bytes(pid: int) -> int | None:
    """PSS: each resident page divided among those who map it. Walks the page tables."""
    return _ask(pid, lambda process: getattr(process.memory_full_info(), "pss", None))
