"""One node's record: every meter, read together and written to the node's folder."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable

from hpcprof.agent import clock, cpus, processes, procfs
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.cpulog import CpuLog
from hpcprof.agent.footprint import Footprint
from hpcprof.agent.gpu.meter import GpuMeter
from hpcprof.agent.ledger import Ledger
from hpcprof.agent.memory import MemoryMeter
from hpcprof.agent.observed import Observed
from hpcprof.agent.process_table import ProcessTable
from hpcprof.agent.tmpfs import MemoryFiles
from hpcprof.record import atomic, layout
from hpcprof.record.node_files import (
    NEAR_MEMORY_LIMIT,
    PER_CPU_COLUMN,
    LogColumns,
    LoggerRow,
    NodeState,
)

# Over less than this, the kernel's rounding of CPU time would show as a false peak.
_SHORTEST_RATE_SECONDS = 0.2
# Near the memory limit, a rise of this share of the limit is written at once.
_NOTABLE_RISE = 0.05


class NodeRecord:
    def __init__(
        self,
        folder: str,
        ledger: Ledger,
        origin: float,
        interval: float,
        cgroup: JobCgroup | None,
        footprint: Footprint | None = None,
        gpus: GpuMeter | None = None,
    ) -> None:
        self.folder, self.ledger, self.origin = folder, ledger, origin
        self.interval = interval
        self.after_quick_reading: Callable[[float], None] = lambda now: None
        self.memory = MemoryMeter()
        self.notes: list[str] = []
        # What observers leave for the log, and for each other.
        self.observed = Observed()
        self._cgroup, self._footprint = cgroup, footprint or Footprint([os.getpid()])
        self.has_cgroup = bool(cgroup and cgroup.cpu_seconds() is not None)
        self.memory_limit_bytes = cgroup.memory_limit_bytes() if cgroup else None
        self.shared_bytes = 0  # shared memory and files in memory, as of the last tick
        self._written_peak = 0
        self._helper_seconds: float | None = None
        self._files = MemoryFiles(time.time() - (clock.now() - origin))
        self._cpu_ids = cpus.usable_cpus()
        self._per_cpu = cpus.PerCpuTime(self._cpu_ids)
        self._table = ProcessTable(origin)
        self._gpus = gpus or GpuMeter({}, in_step=False)
        self._log = CpuLog(os.path.join(folder, layout.CPU_LOG), interval)
        self._node_oom_kills = self._oom_kills_seen = procfs.node_oom_kills()
        self._cpu_at_tick: dict[int, float] = {}
        self._rate_from = (origin, 0.0)
        self._killed_for_memory: int | None = None
        own = processes.stat(os.getpid())
        self._machine = NodeState(
            watched_from_seconds=round(clock.now() - origin, 2),
            machine_cpus=os.cpu_count(),
            cpu_ids=self._cpu_ids,
            smt_siblings=tuple(tuple(core) for core in cpus.cores(self._cpu_ids) if len(core) > 1),
            logger=LoggerRow(
                host=os.uname().nodename,
                pid=os.getpid(),
                started_at=own and round(own.started + time.time() - time.monotonic(), 2),
            ),
        )
        os.makedirs(folder, exist_ok=True)

    def count_cpu(self, now: float) -> None:
        """A quick reading between ticks, which makes no row."""
        self.ledger.read(now)
        self._table.follow(self.ledger.living, now)
        self.after_quick_reading(now)

    def follow_steps(self) -> None:
        """Slurm removes a step's cgroup at its end, so its counters are read while it runs."""
        if not self._cgroup:
            return
        if self.has_cgroup:
            self._helper_seconds = self._cgroup.slurm_cpu_seconds() + self._footprint.cpu_seconds()
        if (kills := procfs.node_oom_kills()) != self._oom_kills_seen:
            self._oom_kills_seen = kills
            self._cgroup.oom_kills()

    @property
    def nears_memory_limit(self) -> bool:
        """The kernel may kill the logger with the job, so what it knows should be written."""
        limit, peak = self.memory_limit_bytes, self.memory.peak_bytes
        return bool(
            limit
            and peak > max(NEAR_MEMORY_LIMIT * limit, self._written_peak + _NOTABLE_RISE * limit)
        )

    def tick(self, now: float, *, last: bool = False, largest_rss: int = 0) -> None:
        """A full reading, after the ledger's. ``largest_rss`` is a peak known by other means."""
        ledger, table = self.ledger, self._table
        table.follow(ledger.living, now)
        table.tick(now)
        living = table.living.values()
        # The cgroup is read before the helpers' time, so that none of theirs counts as the job's.
        if self._cgroup and (counted := self._cgroup.cpu_seconds()) is not None:
            self.follow_steps()
            ledger.top_up(counted - (self._helper_seconds or 0.0))
        else:
            self.follow_steps()
        wait, read, written = table.sums()
        self._share_among_cpus()
        peaks = {each.process.pid: each.totals.peak_rss_bytes or 0 for each in living}
        self.shared_bytes, cgroup_bytes = self._held_memory(now, written)
        memory = self.memory.read(ledger.living, peaks, self.shared_bytes, cgroup_bytes)
        if largest_rss > self.memory.peak_bytes:
            # A peak within the kernel's rounding of one already seen is in an earlier row, and must
            # not be charged to this one.
            memory = largest_rss if largest_rss > 1.05 * self.memory.peak_bytes else memory
            self.memory.peak_bytes = largest_rss
        gpu_busy, gpu_memory = self._gpus.read(ledger.living)
        cores = self._cores_busy(now)
        reading: LogColumns[float | None] = LogColumns(
            seconds=now - self.origin,
            cpu_seconds=ledger.cpu_seconds,
            system_seconds=ledger.system_seconds,
            wait_seconds=wait,
            read_bytes=read,
            write_bytes=written,
            cores_min=cores,
            cores_max=cores,
            memory_bytes=memory,
            processes=len(living),
            threads=sum(each.thread_count for each in living),
            running_threads=sum(each.states.get("R", 0) for each in living) if living else None,
            blocked_threads=sum(each.states.get("D", 0) for each in living) if living else None,
            unread_processes=table.unread,
            gpu_busy=gpu_busy,
            gpu_memory_bytes=gpu_memory,
            spinning_seconds=self.observed.spinning_seconds,
            overhead_seconds=self.observed.overhead_seconds,
            storage_seconds=self.observed.storage_seconds,
            waiting_seconds=self.observed.waiting_seconds,
            held_bytes=self.memory.held_bytes,
        )
        per_cpu = {PER_CPU_COLUMN.format(cpu): s for cpu, s in self._per_cpu.seconds.items()}
        self._log.add(vars(reading) | per_cpu, last=last)

    def written_bytes(self) -> dict[int, int]:
        """By pid, as of the last tick."""
        return {pid: each.own_io[1] or 0 for pid, each in self._table.living.items()}

    def _held_memory(self, now: float, written: float | None) -> tuple[int, int | None]:
        """The job's shared memory with its tmpfs files, and all that its cgroup holds for it."""
        agent = self._footprint.measure_memory(now - self.origin)
        if self._cgroup and (held := self._cgroup.held_bytes()):
            return held[1], sum(held) - agent
        return self._files.read(int(written or 0)), None

    def _share_among_cpus(self) -> None:
        before = self._cpu_at_tick
        self._cpu_at_tick = {pid: each.cpu_seconds for pid, each in self.ledger.living.items()}
        placements = [
            (gained, self._table.living[pid].placement)
            for pid, seconds in self._cpu_at_tick.items()
            if (gained := seconds - before.get(pid, 0.0)) > 0
        ]
        self._per_cpu.add(self.ledger.cpu_seconds - sum(self._per_cpu.seconds.values()), placements)

    def _cores_busy(self, now: float) -> float | None:
        then, cpu_then = self._rate_from
        if now - then < _SHORTEST_RATE_SECONDS:
            return None
        self._rate_from = (now, self.ledger.cpu_seconds)
        return min((self.ledger.cpu_seconds - cpu_then) / (now - then), len(self._cpu_ids))

    def ran_out_of_memory(self, returncode: int) -> bool:
        was_killed = returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
        if returncode and self.oom_kills(job_was_killed=was_killed):
            return True
        return bool(self._cgroup and self._cgroup.script_ran_out_of_memory())

    def oom_kills(self, *, job_was_killed: bool = False) -> int | None:
        """Without a cgroup, a kill on the node is the job's only if the job died of SIGKILL."""
        if self._cgroup and (kills := self._cgroup.oom_kills()) is not None:
            return kills
        before, now = self._node_oom_kills, procfs.node_oom_kills()
        if before is None or now is None:
            return None
        if now > before and job_was_killed:
            self._killed_for_memory = 1
        return 0 if now == before else self._killed_for_memory

    def write(self, about_job: NodeState, *, complete: bool) -> None:
        notes = [*self.notes, *self._gpus.notes()]
        unseen = self.ledger.unseen_seconds
        counters = self._cgroup.counters(self._helper_seconds, unseen) if self._cgroup else None
        self._written_peak = self.memory.peak_bytes
        state = NodeState(
            written_at=round(time.time(), 3),
            complete=complete,
            **vars(about_job),
            suspended_seconds=round(clock.suspended_seconds(), 1),
            latest=self._log.latest(),
            **vars(self._machine),
            peak_memory_bytes=self.memory.peak_bytes or None,
            oom_kills=self.oom_kills(),
            cgroup=counters,
            gpus=self._gpus.records(),
            omitted_processes=self._table.omitted,
            logger_cpu_seconds=round(time.process_time(), 4),
            agent_memory_bytes=self._footprint.memory_bytes,
            notes=notes,
            processes=self._table.records(),
        )
        self._log.flush()
        atomic.replace_file(os.path.join(self.folder, layout.NODE_STATE), state.to_json())
