"""One run's evidence, prepared once for all the rules and for sizing."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcprof.analysis.activity import CROWDED, Activity, build_activity
from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.analysis.gaps import gap_in
from hpcprof.analysis.model import CpuUsage, Severity
from hpcprof.analysis.phases import Phase, Phases, phases_of
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.analysis.workers import (
    Task,
    Worker,
    find_tasks,
    find_workers,
    is_python,
    most_at_once,
    processes_of,
    span,
)
from hpcprof.collect.model import Floats, Node, Process, Run

# A job is idle while its demand is below _ASLEEP, and serial from there up to _ONE_CORE.
_ASLEEP = 0.3
_ONE_CORE = 1.3
# On a crowded node the limit is higher, since a library's helper threads queue and add to demand.
_ONE_CROWDED_CORE = 1.7
_SAMPLER_CORES = 0.006  # in each Python process, even an idle one


@dataclass(frozen=True, eq=False)
class Case:
    run: Run
    cpu: CpuUsage
    code: CodeSummary
    activity: Activity
    processes: list[Process]  # the busiest first
    workers: list[Worker]  # the busiest first
    limits: Thresholds

    @cached_property
    def job_seconds(self) -> float:
        return elapsed_seconds(self.run) or self.activity.duration

    @cached_property
    def elapsed(self) -> float:
        """The job's length, or only the recorded part if the logger stopped well before its end."""
        logged = self.activity.duration
        return self.job_seconds if logged >= 0.9 * self.job_seconds else logged

    @cached_property
    def gap(self) -> str | None:
        return gap_in(self.run, self.elapsed, self.job_seconds)

    @cached_property
    def allocated(self) -> int:
        """The allocated CPUs, counting only the nodes that have data."""
        return self.cpu.observed or 1

    @cached_property
    def physical_cores(self) -> int:
        """The allocated CPUs, with hardware threads of one core counted once."""
        return sum(_physical_cores(node) for node, _ in observed(self.run)) or 1

    def charged(self, cpus: int) -> int:
        """What Slurm would allocate for this many CPUs, since it hands out whole cores."""
        node = self.run.nodes[0]
        threads = max(node.allocated_cpus // _physical_cores(node), 1)
        if (node.offered_cpus or node.allocated_cpus) < node.allocated_cpus:
            return cpus * threads
        asked = self.run.request.cpus or 0
        if asked % 2 and self.cpu.allocated == asked + 1:  # Slurm rounded up to a whole core
            threads = max(threads, 2)
        nodes = min(len(self.run.nodes), self.tasks)
        return math.ceil(cpus / nodes / threads) * threads * nodes if threads > 1 else cpus

    @cached_property
    def cpus(self) -> int:
        """The CPUs that it is judged on, without hardware threads that Slurm added unasked."""
        requested = self.run.request.cpus or self.allocated
        return min(self.allocated, max(requested, self.physical_cores))

    @cached_property
    def wanted_efficiency(self) -> float:
        """The efficiency that the job would have had with its CPUs to itself."""
        usable = np.minimum(self.activity.demand, self.cpus)
        return self.activity.mean(usable, self.activity.after_start_up) / self.cpus

    @property
    def idle_core_seconds(self) -> float:
        """From cores busy and not from demand, since a finding quotes only measured figures."""
        return max(self.cpus - self.activity.mean_cores, 0) * self.activity.duration

    def share_of_work(self, cpu_seconds: float) -> float:
        """Processes' figures lack their last moments, so the whole stops at that point too."""
        seen = sum(process.cpu_seconds for process in self.processes)
        return cpu_seconds / (max(seen, self.activity.watched_cpu_seconds) or 1.0)

    @property
    def starved(self) -> bool:
        """It got so little of a crowded node that its start-up cannot be told from its work."""
        activity = self.activity
        wanted_cpu = activity.share(activity.demand) > 0.7 and activity.crowding > 4
        return wanted_cpu and activity.mean_cores * activity.duration < 1

    @property
    def wasteful(self) -> bool:
        return self.wanted_efficiency < self.limits.cpu_warning

    @property
    def severity(self) -> Severity:
        """The severity of any finding that explains idle cores."""
        if self.wanted_efficiency < self.limits.cpu_critical:
            return "critical"
        return "warning" if self.wasteful else "info"

    @cached_property
    def ranks(self) -> list[Task]:
        return find_tasks(self.processes)

    @cached_property
    def launched_tasks(self) -> int:
        """The most tasks that srun or mpirun had running at once."""
        return most_at_once(task.span for task in self.ranks)

    @cached_property
    def tasks(self) -> int:
        """How many of the requested tasks ran side by side; a plain script is one."""
        launched = self.launched_tasks
        return launched if 1 < launched <= (self.run.request.tasks or 1) else 1

    @cached_property
    def cpus_per_task(self) -> int:
        """What each task that ran had to itself. A script without srun has its whole node."""
        request = self.run.request
        if self.launched_tasks and (request.tasks or 1) > 1:
            asked = request.cpus_per_task or max(self.cpus // (request.tasks or 1), 1)
            if self.launched_tasks >= (request.tasks or 1):
                return asked
            # Unless it is bound to its own, a task also has the CPUs of those that did not run.
            members = (process for task in self.ranks for process in task.processes)
            reach = max((len(each.cpu_ids) for p in members for each in p.affinity), default=0)
            used = round(self.activity.mean_cores / self.launched_tasks)
            most = min(self.run.nodes[0].allocated_cpus, self.cpus // self.launched_tasks)
            return max(asked, min(max(reach, used), most))
        return min(self.run.nodes[0].allocated_cpus, self.cpus)

    @cached_property
    def serial_cores(self) -> int:
        """The cores that the job keeps busy when no task does two things at once."""
        return self.tasks if self.cpus >= 2 * self.tasks else 1

    @cached_property
    def most_workers(self) -> int:
        """The most working threads that existed at once."""
        spans = [span(worker.process) for worker in self.workers]
        return most_at_once(spans, [worker.threads for worker in self.workers])

    @cached_property
    def sampler_cores(self) -> float:
        """The cores that hpcprof's threads keep busy, which in a large idle pool look like work.

        The tracer has a thread in each Python. So did the sampler in older records, which are
        those with no counts of samples.
        """
        has_thread = any(line.hits or line.samples is None for line in self.code.lines)
        sampled = [span(p) for p in self.processes if is_python(p)] if has_thread else []
        return _SAMPLER_CORES * most_at_once(sampled)

    @cached_property
    def phases(self) -> Phases:
        return phases_of(self.activity, self.code, self.elapsed)

    @cached_property
    def asleep(self) -> Phase:
        return self.phases.with_demand(0.0, _ASLEEP + self.sampler_cores)

    @cached_property
    def most_serial_demand(self) -> float:
        one_core = _ONE_CROWDED_CORE if self.activity.crowding > CROWDED else _ONE_CORE
        return one_core * self.serial_cores + self.sampler_cores

    @cached_property
    def serial(self) -> Phase:
        return self.phases.with_demand(_ASLEEP + self.sampler_cores, self.most_serial_demand)

    @cached_property
    def parallel(self) -> Phase:
        return self.phases.with_demand(self.most_serial_demand)

    def idle_during(self, phase: Phase) -> float:
        """The idle core-seconds of a phase."""
        return max(self.cpus - phase.cores, 0.0) * phase.share * self.elapsed

    @cached_property
    def idlest_line(self) -> Line | None:
        return self.phases.with_demand(0.0).line

    @cached_property
    def line_shares(self) -> tuple[Floats, Floats] | None:
        """The seconds and the cores busy of each line in each window."""
        shares = [share for window in self.code.windows for share in window.lines if share.seconds]
        seconds = np.array([share.seconds for share in shares])
        return (seconds, np.array([s.cpu_seconds for s in shares]) / seconds) if shares else None

    @cached_property
    def last_line(self) -> Line | None:
        """Where the main thread was at the end, unless Python had ended long before."""
        last = next((window for window in reversed(self.code.windows) if window.lines), None)
        if last is None or last.end_seconds < min(0.9 * self.elapsed, self.elapsed - 10):
            return None
        return self.code.lines[last.lines[0].index]

    @cached_property
    def gpu_busy(self) -> float | None:
        """The mean over the job's GPUs, or None if it had none that could be read."""
        means = self.run.gpus_busy
        return sum(means) / len(means) if means else None

    @property
    def has_gpu(self) -> bool:
        """A GPU that merely sits in a workstation is not the job's."""
        used = any(gpu.memory_peak_bytes for node in self.run.nodes for gpu in node.gpus)
        return bool(self.run.request.gpus) or (used and self.gpu_busy is not None)


def _physical_cores(node: Node) -> int:
    if node.offered_cpus and node.offered_cpus < node.allocated_cpus:
        return node.offered_cpus
    if len(node.cpu_ids) != node.allocated_cpus:
        return node.allocated_cpus
    return max(node.allocated_cpus - sum(len(siblings) - 1 for siblings in node.smt_siblings), 1)


def build_case(run: Run, cpu: CpuUsage, code: CodeSummary, limits: Thresholds) -> Case | None:
    """None without a CPU log, which leaves nothing to diagnose."""
    processes = processes_of(run)
    workers = find_workers(processes)
    activity = build_activity(run, workers)
    return Case(run, cpu, code, activity, processes, workers, limits) if activity else None
