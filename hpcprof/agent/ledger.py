"""The job's CPU time on one node, counting processes that were never seen alive.

The kernel adds an ended process's time to whoever waits for it. So the job's total is its living
processes' own time, plus what they, the supervisor and Slurm's step daemons have reaped.
"""

from __future__ import annotations

import math

from hpcprof.agent import clock, processes, procfs
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.earlier import Earlier
from hpcprof.agent.membership import STEP_DAEMON
from hpcprof.agent.procfs import Stat

# Reaped time is rounded down to a clock tick twice, once for user and once for system time.
_ROUNDING_SECONDS = 0.02
# Added back, since over many brief steps the loss adds up.
_MEAN_ROUNDING_SECONDS = _ROUNDING_SECONDS / 2


class TrackedProcess:
    """A living process of the job."""

    def __init__(self, pid: int, stat: Stat, outside: bool, since: float = -math.inf) -> None:
        """One that is older than ``since`` is treated as if it had started then."""
        self.pid = pid
        self.earlier = Earlier(pid, stat) if stat.started < since else None
        self.stat = stat = self.earlier.since_in_stat(stat) if self.earlier else stat
        self.parent_pid = stat.parent_pid  # the first one, kept when it is orphaned
        self.started = max(clock.job_time(stat.started), since)
        self.cpu_seconds = stat.cpu_seconds
        self.clocked_at = 0.0  # when that was last read between full readings
        self.outside = outside  # started by Slurm, not by a process of the job
        self.rank: int | None = None
        # The shell script's file and line that started it or its ancestor, where that can be told.
        self.script_line: tuple[str, int] | None = None
        self.launched_as: str | None = None  # its name in a workflow, such as a Snakemake rule
        self._file = procfs.KeptFile(f"/proc/{pid}/stat")

    def read_clock(self) -> float | None:
        seconds = procfs.cpu_clock(self.pid)
        return seconds - self.earlier.cpu_seconds if seconds and self.earlier else seconds

    def read_stat(self, cpu_seconds: float | None) -> Stat | None:
        if self.earlier:
            stat = procfs.parse_stat(self._file.read(), procfs.cpu_clock(self.pid))
            return stat and self.earlier.since_in_stat(stat)
        if procfs.AVAILABLE:
            return procfs.parse_stat(self._file.read(), cpu_seconds)
        return processes.stat(self.pid)


class _Counter:
    """A total that never falls, even when a process's time reaches no reaper that we can read."""

    def __init__(self) -> None:
        self.total = 0.0
        self._visible = 0.0
        self._owed = 0.0

    def advance(self, visible: float, gained_by_living: float) -> None:
        gained_by_ended = visible - self._visible - gained_by_living
        self._visible = visible
        balance = gained_by_ended - self._owed
        self.total += gained_by_living + max(balance, 0.0)
        # A process reaped in mid-reading is missing once and back at the next reading.
        # Time that stays missing is lost for good, and must not eat into later gains.
        self._owed = min(max(-balance, 0.0), max(-gained_by_ended, 0.0) + _ROUNDING_SECONDS)


class Ledger:
    def __init__(
        self,
        discovery: Discovery,
        supervisor: int | None = None,
        reaped_before: tuple[float, float] = (0.0, 0.0),
        since: float = -math.inf,
    ) -> None:
        """``reaped_before`` is the CPU and system time that the supervisor had already reaped.

        What the job used before ``since`` is left out.
        """
        self._since = since
        self.living: dict[int, TrackedProcess] = {}
        self.readings = 0
        self.unseen_seconds = 0.0  # what the job's cgroup counted beyond its processes
        self._topped_up = 0.0
        self._glanced = 0.0  # the living's CPU time since the last full reading
        self._discovery = discovery
        self._supervisor = supervisor
        self._reapers: dict[int, Stat] = {}
        self._retired = [0.0, 0.0]
        if supervisor and (stat := processes.stat(supervisor)):
            self._reapers[supervisor] = stat
            self._leave_out(*(_reaped(stat) if stat.started < since else reaped_before))
        self._cpu, self._system = _Counter(), _Counter()

    @property
    def cpu_seconds(self) -> float:
        return self._cpu.total + self._glanced + self.unseen_seconds

    @property
    def system_seconds(self) -> float:
        return min(self._system.total, self._cpu.total)

    def is_reaped_in_sight(self, process: TrackedProcess) -> bool:
        """Whether we can read whoever will reap it. If not, its last CPU time will be lost."""
        return not process.outside or process.stat.parent_pid in self._reapers

    def top_up(self, counted_seconds: float) -> None:
        """Raise the total to the cgroup's count. Call it straight after a full reading."""
        self._topped_up = max(self._topped_up, counted_seconds, self._cpu.total)
        self.unseen_seconds = self._topped_up - self._cpu.total

    def may_have_new_processes(self, now: float) -> bool:
        return self._discovery.may_have_new_processes(now)

    def glance(self, now: float) -> bool:
        """Bring the CPU time up to date by the clocks alone. False if a process came or went."""
        return not self.may_have_new_processes(now) and self.read_clocks(now)

    def read_clocks(self, now: float) -> bool:
        """Read only the CPU clock of each living process. False if one has gone."""
        self._glanced, all_there = 0.0, True
        for process in self.living.values():
            if (seconds := process.read_clock()) is None:
                all_there = False
            else:
                process.cpu_seconds, process.clocked_at = seconds, now
            self._glanced += process.cpu_seconds - process.stat.cpu_seconds
        return all_there

    def read(self, now: float, reaped: tuple[float, float] | None = None) -> None:
        """Bring the totals up to date. ``reaped`` is the supervisor's own, unrounded figure."""
        self.readings, self._glanced = self.readings + 1, 0.0
        # Parents are read before their children, so that nobody is counted in both.
        self._read_reapers(reaped)
        cpu, system = self._read_living()
        for pid, stat, outside in self._discovery.find(self.living, now):
            self.living[pid] = process = TrackedProcess(pid, stat, outside, self._since)
            cpu, system = cpu + process.stat.cpu_seconds, system + process.stat.system_seconds
            if process.earlier:
                self._leave_out(*_reaped(stat))
            if outside:
                self._adopt_reaper(stat.parent_pid)
        while self._discovery.new_step_daemons:
            self._adopt_reaper(self._discovery.new_step_daemons.pop())
        visible_cpu, visible_system = self._retired
        for stat in self._reapers.values():
            visible_cpu += stat.reaped_cpu_seconds
            visible_system += stat.reaped_system_seconds
        for process in self.living.values():
            stat = process.stat
            visible_cpu += stat.cpu_seconds + stat.reaped_cpu_seconds
            visible_system += stat.system_seconds + stat.reaped_system_seconds
        self._cpu.advance(visible_cpu, cpu)
        self._system.advance(visible_system, system)

    def _read_reapers(self, reaped: tuple[float, float] | None) -> None:
        for pid, last in list(self._reapers.items()):
            if pid == self._supervisor and reaped:
                stat = last._replace(reaped_cpu_seconds=reaped[0], reaped_system_seconds=reaped[1])
                self._reapers[pid] = stat
            elif (current := processes.stat(pid)) and current.started == last.started:
                if current.name == STEP_DAEMON and (reaped_cpu := current.reaped_cpu_seconds):
                    current = current._replace(
                        reaped_cpu_seconds=reaped_cpu + _MEAN_ROUNDING_SECONDS
                    )
                self._reapers[pid] = current
            else:
                del self._reapers[pid]
                self._retired[0] += last.reaped_cpu_seconds
                self._retired[1] += last.reaped_system_seconds

    def _read_living(self) -> tuple[float, float]:
        cpu = system = 0.0
        for pid, process in list(self.living.items()):
            last, cpu_seconds = process.stat, process.read_clock()
            # A sleeper that has not run has not changed, and the clock is far cheaper to read.
            if last.state == "S" and cpu_seconds == last.cpu_seconds:
                continue
            stat = process.read_stat(cpu_seconds)
            if stat is None or stat.started != last.started:
                del self.living[pid]
                if process.earlier:  # its reaper gains its whole life's time
                    self._leave_out(process.earlier.cpu_seconds, process.earlier.system_seconds)
                continue
            cpu += stat.cpu_seconds - last.cpu_seconds
            system += stat.system_seconds - last.system_seconds
            process.stat, process.cpu_seconds = stat, stat.cpu_seconds
        return cpu, system

    def _adopt_reaper(self, pid: int) -> None:
        if pid not in self._reapers and (stat := processes.stat(pid)) and stat.name == STEP_DAEMON:
            # Its other tasks were counted as living a moment ago, so what it has reaped is counted
            # only from the next reading.
            self._reapers[pid] = stat._replace(reaped_cpu_seconds=0.0, reaped_system_seconds=0.0)
            if stat.started < self._since:
                self._reapers[pid] = stat
                self._leave_out(*_reaped(stat))

    def _leave_out(self, cpu_seconds: float, system_seconds: float) -> None:
        self._retired[0] -= cpu_seconds
        self._retired[1] -= system_seconds


def _reaped(stat: Stat) -> tuple[float, float]:
    return stat.reaped_cpu_seconds, stat.reaped_system_seconds
