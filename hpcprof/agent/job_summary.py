"""The few lines with which a batch job's standard error ends.

The analysis runs inside the job's limits, so it is started only where it cannot reach them, and in
a process that is stopped if it nears them. Otherwise the logger gives the totals that it holds.
"""

from __future__ import annotations

import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from hpcprof.agent import clock, messages, procfs
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.ending import Ending
from hpcprof.agent.launch import hpcprof_command
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.plan import Plan
from hpcprof.efficiency import cpu_efficiency
from hpcprof.record.job_files import Manifest
from hpcprof.text import plural
from hpcprof.units import MIB, format_bytes, format_duration, format_percent

# For the analysis, not counting its waits for a CPU, which only a shared core has.
_PATIENCE_SECONDS = 1.2
# After the job's end, whatever happens. The supervisor waits longer than this for the logger.
_LAST_SECONDS = 6
# Slurm's clock starts before the job's, so a deadline that was worked out here may be late.
_LEAST_SECONDS_LEFT = 15.0
_LEAST_ROOM_BYTES, _MOST_ROOM_BYTES = 128 * MIB, 1024 * MIB
# Of the room, what the analysis may not allocate: it is for program text, and for the agent.
_RESERVE_BYTES = 40 * MIB
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def say_summary(
    plan: Plan,
    manifest: Manifest,
    record: NodeRecord,
    ending: Ending,
    seconds_left: float,
    is_being_killed: Callable[[], bool],
) -> None:
    elapsed = clock.job_time(ending.ended) - plan.origin
    room = _room_bytes(plan, manifest, record)
    is_safe = room >= _LEAST_ROOM_BYTES and seconds_left >= _LEAST_SECONDS_LEFT
    lines = []
    # A job that took less time than its analysis would is not worth one.
    if is_safe and elapsed > _PATIENCE_SECONDS and not is_being_killed():
        with suppress(OSError):
            lines = _analysis(plan, room, ending.ended + _LAST_SECONDS, is_being_killed)
    messages.end_line()
    for line in lines or [_held_totals(manifest, record, elapsed)]:
        messages.say(line)


def totals_line(
    efficiency: float | None,
    cores_busy: float | None,
    cpus: int,
    elapsed: float | None,
    peak_bytes: int | None,
    requested_bytes: int | None,
) -> str:
    busy = "no reading" if cores_busy is None else f"{cores_busy:.1f}"
    return (
        f"CPU efficiency {format_percent(efficiency)}: {busy} of {plural(cpus, 'core')} busy for "
        f"{format_duration(elapsed)}. Peak memory {format_bytes(peak_bytes)}"
        + (f" of {format_bytes(requested_bytes)}." if requested_bytes else ".")
    )


def _held_totals(manifest: Manifest, record: NodeRecord, elapsed: float) -> str:
    node = manifest.nodes[0]
    busy = record.ledger.cpu_seconds / elapsed
    efficiency = cpu_efficiency(record.ledger.cpu_seconds, node.allocated_cpus * elapsed)
    peak, requested = record.memory.peak_bytes or None, _requested_bytes(manifest)
    line = totals_line(efficiency, busy, node.allocated_cpus, elapsed, peak, requested)
    is_whole = len(manifest.nodes) == 1 and (manifest.job.components or 1) == 1
    return line if is_whole else f"On the first node alone, {line}"


def _requested_bytes(manifest: Manifest) -> int | None:
    request, node = manifest.request, manifest.nodes[0]
    by_cpu = (request.memory_per_cpu_bytes or 0) * (node.offered_cpus or 0)
    return request.memory_per_node_bytes or by_cpu or node.memory_bytes


def _room_bytes(plan: Plan, manifest: Manifest, record: NodeRecord) -> int:
    """What the job may still use on this node. Files in /dev/shm and leftover processes count."""
    cgroup = JobCgroup(plan.environ["SLURM_JOB_ID"])
    limit = min(filter(None, [cgroup.memory_limit_bytes(), _requested_bytes(manifest)]), default=0)
    held = sum(cgroup.held_bytes() or [record.memory.current_bytes])
    return min(limit - held, _MOST_ROOM_BYTES) if limit else _MOST_ROOM_BYTES


def _analysis(
    plan: Plan, room: int, latest: float, is_being_killed: Callable[[], bool]
) -> list[str]:
    """Its lines, or none if it failed or was stopped."""
    import select
    import subprocess

    def limit_itself() -> None:
        # It then meets a MemoryError, and never the kernel's killer, which would fail the job.
        allowed = room - _RESERVE_BYTES
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(_LAST_SECONDS)

    began, printed = time.monotonic(), b""
    child = subprocess.Popen(
        [*hpcprof_command(), "supervise", "--summary", plan.folder],
        env=plan.environ | _ONE_THREAD,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=limit_itself,
    )
    assert child.stdout
    while time.monotonic() < min(began + _PATIENCE_SECONDS + _queued_seconds(child.pid), latest):
        if is_being_killed():
            break
        if select.select([child.stdout], [], [], 0.05)[0]:
            if not (more := os.read(child.stdout.fileno(), 1 << 16)):
                return printed.decode(errors="replace").splitlines()
            printed += more
    child.kill()  # and no wait, since it may hang on a disk
    return []


def _queued_seconds(pid: int) -> float:
    fields = (procfs.read(f"/proc/{pid}/schedstat") or b"").split()
    return int(fields[1]) / 1e9 if len(fields) > 1 else 0.0
