"""What each process did besides using CPU: the evidence that tells causes apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cache

from hpcprof.agent import launchers, libraries, processes, procfs, thread_names
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.plan import srun_step
from hpcprof.agent.procfs import ProcessCounters, ThreadStat
from hpcprof.agent.ties import Ties
from hpcprof.cpulist import format_cpu_list
from hpcprof.masking import masked_line
from hpcprof.probe.ranks import MPI_RANK_VARIABLES, find_rank
from hpcprof.probe.spool import THREAD_NAME
from hpcprof.record.node_files import AffinityRow, ProcessRow, ThreadsRow

# An environment holds secrets, so only these are ever recorded.
RECORDED_VARIABLES = (
    *("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_PROC_BIND", "OMP_PLACES", "OMP_WAIT_POLICY"),
    *("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"),
    *("POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "JULIA_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"),
    *("KMP_AFFINITY", "GOMP_CPU_AFFINITY", "I_MPI_PIN_DOMAIN", "CUDA_VISIBLE_DEVICES"),
    *("SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPU_BIND_TYPE", "SLURM_STEP_NUM_TASKS"),
    *("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"),
    *MPI_RANK_VARIABLES,
)
_MAX_AFFINITY_CHANGES = 16
_MAX_LISTED_THREADS = 256


@cache  # making a Counter for each process at each reading costs more than reading it
def _one_thread(state: str) -> Counter[str]:
    return Counter({state: 1})


def _is_power_of_two(count: int) -> bool:
    return count & (count - 1) == 0


class Evidence:
    def __init__(self, process: TrackedProcess, origin: float) -> None:
        self.process, self._origin = process, origin
        self.seen_at = self.inspected_at = 0.0
        self.is_unread = False
        self.totals = ProcessCounters(None, None, None)
        # Bytes read and written by ended children, which have rows of their own.
        self.inherited_io = [0, 0]
        self.own_io: list[int | None] = [None, None]
        self.wait_seconds: float | None = None
        self.placement: dict[int, float] = {}  # recent CPU seconds on each CPU
        self.states: Counter[str] = Counter()
        self._state_sums: dict[str, int] = defaultdict(int)
        self._ticks = self._inspections = 0
        self._max_threads = process.stat.threads
        self._inspected_cpu = -1.0
        self._threads: dict[int, ThreadStat] = {}
        self._ended_thread_cpu: list[float] = []
        self._ended_threads: list[ThreadsRow] = []
        self._switches = dict(process.earlier.switches) if process.earlier else {}
        self._switch_total: int | None = None
        self._affinity: list[AffinityRow] = []
        self._cpus: frozenset[int] = frozenset()
        self._program: tuple[str, bool] | None = None
        self._command, self._is_launcher = "", False
        self._step: str | None = None
        self._variables: dict[str, str] = {}
        self._mpi: bool | None = None
        self._libraries: frozenset[str] | None = None
        self.libraries_due = 0.0
        self._faults_at_libraries = -1
        self.ties: Ties | None = None

    def tick(self, now: float) -> None:
        stat = self.process.stat
        self.seen_at = now
        if stat.state != "Z" and self._program != (stat.name, stat.forked):
            self._identify()
        if stat.threads == 1 or len(self._threads) < 2:
            self.states = _one_thread(stat.state)
            self.placement = {} if stat.cpu_id is None else {stat.cpu_id: 1.0}
        self._ticks += 1
        if self.is_unread and stat.threads == 1 and _is_power_of_two(self._ticks):
            # Read the affinity even outside the budget, since that is cheap. Otherwise a pool that
            # is pinned to one CPU would look free to use them all.
            self._note_affinity(procfs.affinity(self.process.pid), now)
        for state, count in self.states.items():
            self._state_sums[state] += count

    def _identify(self) -> None:
        process = self.process
        environ = processes.environment(process.pid) or {}
        if environ or self._ticks > 1:
            self._program = (process.stat.name, process.stat.forked)
        self._libraries, self.libraries_due, self._faults_at_libraries = None, 0.0, -1
        self._step = srun_step(environ)
        process.rank = find_rank(environ, in_step=self._step is not None)
        argv = processes.command_line(process.pid) or ()
        self._command = masked_line(launchers.as_written(argv), 200)
        self._is_launcher = launchers.is_launcher(argv)
        self.ties = None if process.rank is None else Ties(process.pid, argv, environ)
        self._variables = {n: environ[n][:100] for n in RECORDED_VARIABLES if n in environ}

    @property
    def thread_count(self) -> int:
        return self.states.total() if self._threads else self.process.stat.threads

    def changed(self) -> bool:
        has_run = self.process.cpu_seconds != self._inspected_cpu
        return has_run or "R" in self.states or "D" in self.states

    def inspect(self, now: float) -> None:
        """The costly reads, one set for each thread."""
        pid = self.process.pid
        self.inspected_at, self._inspected_cpu = now, self.process.cpu_seconds
        self._inspections += 1
        if (totals := procfs.totals(pid)).peak_rss_bytes is None:
            return
        if earlier := self.process.earlier:
            totals = earlier.since_in_totals(totals, self.process.stat.rss_bytes)
        self.totals = totals
        for index, total in enumerate((totals.read_bytes, totals.write_bytes)):
            if total is not None:
                self.own_io[index] = max(total - self.inherited_io[index], self.own_io[index] or 0)
        tids = [pid] if self.process.stat.threads == 1 else procfs.thread_ids(pid)
        threads = {
            tid: earlier.since_in_thread(tid, stat) if earlier else stat
            for tid in tids
            if (stat := procfs.thread(pid, tid)) and (stat.name != THREAD_NAME or tid == pid)
        }
        if threads:
            self._max_threads = max(self._max_threads if self._threads else 1, len(threads))
            self._update_threads(threads)
            self._note_affinity(frozenset().union(*(t.affinity for t in threads.values())), now)
        # A program loads MPI early if at all, so it is enough to look less and less often.
        if self.process.rank is not None and not self._mpi and _is_power_of_two(self._inspections):
            self.read_libraries(now)

    def may_have_new_libraries(self, now: float) -> bool:
        """Loading one causes page faults."""
        faults = self.process.stat.page_faults
        return now >= self.libraries_due and faults != self._faults_at_libraries

    def read_libraries(self, now: float) -> None:
        process = self.process
        self.libraries_due = now + (now - process.started) / 2
        self._faults_at_libraries = process.stat.page_faults
        if loaded := libraries.loaded_by(process.pid):
            self._libraries = loaded.names.union(self._libraries or ())
            if process.rank is not None:
                self._mpi = self._mpi or loaded.has_mpi

    def _update_threads(self, threads: dict[int, ThreadStat]) -> None:
        self.placement = {}
        for tid, stat in threads.items():
            last = self._threads.pop(tid, None)
            if stat.wait_seconds is not None:
                waited = stat.wait_seconds - ((last and last.wait_seconds) or 0.0)
                self.wait_seconds = (self.wait_seconds or 0.0) + max(waited, 0.0)
            gained = stat.cpu_seconds - (last.cpu_seconds if last else 0.0)
            if gained > 0:
                self.placement[stat.cpu_id] = self.placement.get(stat.cpu_id, 0.0) + gained
                pid, count = self.process.pid, self.totals.main_thread_switches
                if (
                    count := count if tid == pid else procfs.voluntary_switches(pid, tid)
                ) is not None:
                    more = max(count - self._switches.get(tid, 0), 0)
                    self._switch_total = (self._switch_total or 0) + more
                    self._switches[tid] = count
        if self._threads:
            for tid in self._threads:
                self._switches.pop(tid, None)
            self._ended_thread_cpu = self._busiest_threads()
            self._ended_threads = self._named_threads()
        self._threads = threads
        self.states = Counter(stat.state for stat in threads.values())

    def _busiest_threads(self) -> list[float]:
        seconds = [stat.cpu_seconds for stat in self._threads.values()] + self._ended_thread_cpu
        return sorted(filter(None, seconds), reverse=True)[:_MAX_LISTED_THREADS]

    def _named_threads(self) -> list[ThreadsRow]:
        return thread_names.with_threads(self._ended_threads, self._threads.values())

    def _note_affinity(self, cpus: frozenset[int], now: float) -> None:
        if cpus and cpus != self._cpus:
            since = now if self._affinity else max(self.process.started, self._origin)
            del self._affinity[_MAX_AFFINITY_CHANGES - 1 :]
            self._affinity.append(
                AffinityRow(round(since - self._origin, 2), format_cpu_list(cpus))
            )
            self._cpus = cpus

    def record(self, *, exited: bool) -> ProcessRow:
        process, stat, ticks = self.process, self.process.stat, max(self._ticks, 1)
        running, blocked = self._state_sums["R"], self._state_sums["D"]
        sleeping = sum(self._state_sums.values()) - running - blocked - self._state_sums["Z"]
        read, written = self.own_io
        named = thread_names.shortened(self._named_threads()) if self._max_threads > 1 else ()
        return ProcessRow(
            pid=process.pid,
            parent_pid=process.parent_pid,
            name=stat.name,
            command=self._command,
            step=self._step,
            variables=self._variables,
            start_seconds=round(max(process.started - self._origin, 0.0), 2),
            end_seconds=round(max(self.seen_at, process.clocked_at) - self._origin, 2),
            exited=exited or stat.state == "Z",
            forked=stat.forked,
            launcher=self._is_launcher,
            outside=process.outside,
            unread=self.is_unread,
            rank=process.rank,
            mpi=self._mpi,
            loaded_libraries=None if self._libraries is None else tuple(sorted(self._libraries)),
            ties=self.ties.row() if self.ties else None,
            cpu_seconds=round(process.cpu_seconds, 3),
            inspected_cpu_seconds=round(max(self._inspected_cpu, 0.0), 3),
            system_seconds=stat.system_seconds,
            wait_seconds=None if self.wait_seconds is None else round(self.wait_seconds, 3),
            read_bytes=read,
            write_bytes=written,
            peak_rss_bytes=self.totals.peak_rss_bytes,
            max_threads=self._max_threads,
            running_threads=round(running / ticks, 2),
            sleeping_threads=round(sleeping / ticks, 2),
            blocked_threads=round(blocked / ticks, 2),
            thread_cpu_seconds=tuple(self._busiest_threads()),
            named_threads=tuple(named),
            voluntary_switches=self._switch_total,
            affinity=self._affinity,
        )
