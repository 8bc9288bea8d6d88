"""What ps and pgrep see of the agent. A script that waits for its Pythons must not find ours."""

from __future__ import annotations

from hpcprof.agent import procfs

NAME = "hpcprof"
BATCH_SUPERVISOR, SUPERVISOR, LOGGER = (f"{NAME} {role}" for role in ("batch", "run", "logger"))
_ARGUMENTS_START = 45  # among the fields of /proc/PID/stat that follow the name


def set_title(title: str) -> None:
    """Python has its own copy of the arguments, so the kernel's can be written over."""
    try:
        with open("/proc/self/comm", "w") as name:
            name.write(NAME)
        fields = (procfs.read("/proc/self/stat") or b"").rpartition(b") ")[2].split()
        start, end = map(int, fields[_ARGUMENTS_START : _ARGUMENTS_START + 2])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(title.encode()[: end - start - 1].ljust(end - start, b"\0"))
    except (OSError, ValueError):
        pass
