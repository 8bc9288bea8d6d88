"""One run's evidence, prepared once for all the causes and for sizing."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcprof.analysis.account import Account, Mask
from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.analysis.commands import build_commands
from hpcprof.analysis.gaps import gap_in
from hpcprof.analysis.model import Command, CpuUsage
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.slicing import build_account
from hpcprof.analysis.teams import Team, find_teams
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.analysis.waits import Wait, waits
from hpcprof.analysis.workers import (
    Task,
    Worker,
    find_tasks,
    find_workers,
    is_python,
    most_at_once,
    processes_of,
)
from hpcprof.collect.model import Floats, Node, Process, Run
from hpcprof.collect.profile_model import LibraryStack

# A worker and its helper threads keep at most this many cores busy.
ONE_CORE = 1.3
_SAMPLER_CORES = 0.006  # in each Python process, even an idle one


@dataclass(frozen=True, eq=False)
class Case:
    run: Run
    cpu: CpuUsage
    code: CodeSummary
    account: Account
    processes: list[Process]  # the busiest first
    workers: list[Worker]  # the busiest first
    limits: Thresholds
    remedies: Remedies

    @cached_property
    def logged_seconds(self) -> float:
        return float(self.account.end.max())

    @cached_property
    def job_seconds(self) -> float:
        return elapsed_seconds(self.run) or self.logged_seconds

    @cached_property
    def elapsed(self) -> float:
        """The job's length, or only the recorded part if the logger stopped well before its end."""
        logged = self.logged_seconds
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
    def judged(self) -> Floats:
        """Those CPUs on each slice's node."""
        return self.account.cpus * self.cpus / self.allocated

    def share_of_work(self, cpu_seconds: float) -> float:
        """Processes' figures lack their last moments, so the whole stops at that point too."""
        account, seen = self.account, sum(process.cpu_seconds for process in self.processes)
        last = max((worker.process.end_seconds for worker in self.workers), default=math.inf)
        watched = float(
            account.cores @ (account.seconds * (account.start + account.end < 2 * last))
        )
        return cpu_seconds / (max(seen, watched) or 1.0)

    @cached_property
    def watched_share(self) -> float:
        """Of the CPU time, that which came before the processes were last read."""
        seen = sum(process.cpu_seconds for process in self.processes)
        watched = seen / (self.share_of_work(seen) or 1.0)
        return min(max(watched / (self.cpu.seconds or 1.0), 0.5), 1.0)

    @cached_property
    def whole_nodes(self) -> set[str]:
        """Those that were logged for as long as any was."""
        least = 0.9 * self.logged_seconds
        return {node.name for node, log in observed(self.run) if log.seconds[-1] >= least}

    @property
    def is_whole(self) -> bool:
        return len(self.whole_nodes) == len(self.run.nodes)

    def own_code_seconds(self, process: Process) -> float | None:
        """The CPU time that a Python was seen to use on the user's lines."""
        entries = (e for e in self.code.processes if (e.node, e.pid) == (process.node, process.pid))
        entry = next(entries, None)
        return sum(share.cpu_seconds for share in entry.lines) if entry else None

    def places_in(self, team: Team) -> Floats:
        """In each slice, how many of a team's members were on its node, at work or not."""
        counts = Counter(member.process.node for member in team.members)
        here = np.array([counts[node.name] for node in self.account.nodes])[self.account.node]
        places: Floats = here * self.account.covered(
            [(team.start, team.end + self.account.last_moments)]
        )
        return places

    def unused_places(self, team: Team) -> Floats:
        """In each slice, the core-seconds that a team had and did no work in."""
        places = np.minimum(self.places_in(team), self.judged)
        return np.maximum(places - self.account.useful, 0) * self.account.seconds

    @property
    def starved(self) -> bool:
        """It got so little of a crowded node that its start-up cannot be told from its work."""
        wanted, got = (
            self.account.total(self.account.useful),
            self.account.total(self.account.cores),
        )
        return wanted > max(0.7, 4 * got) and got * self.logged_seconds < 1

    @property
    def has_threads(self) -> bool:
        return sum(process.max_threads for process in self.processes) > 1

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
            used = round(self.account.total(self.account.cores) / self.launched_tasks)
            most = min(self.run.nodes[0].allocated_cpus, self.cpus // self.launched_tasks)
            return max(asked, min(max(reach, used), most))
        return min(self.run.nodes[0].allocated_cpus, self.cpus)

    @cached_property
    def lanes(self) -> Floats:
        """In each slice, the cores that are busy when no task does two things at once."""
        tasks = np.round(self.account.alive(task.processes[0] for task in self.ranks))
        return np.where(self.judged >= 2 * tasks, np.maximum(tasks, 1), 1)

    @cached_property
    def sampler_cores(self) -> Floats:
        """The cores that hpcprof's threads keep busy, which in a large idle pool look like work.

        The tracer has a thread in each Python. So did the sampler in older records, which are
        those with no counts of samples.
        """
        has_thread = any(line.hits or line.samples is None for line in self.code.lines)
        return _SAMPLER_CORES * self.account.alive(filter(is_python, self.processes * has_thread))

    @cached_property
    def is_serial(self) -> Mask:
        """The slices in which no task had work for two cores."""
        return self.account.engaged - self.sampler_cores <= ONE_CORE * self.lanes

    @cached_property
    def leaves(self) -> list[Worker]:
        """The workers, without parents that hand the work out."""
        parents = {(each.process.node, each.process.parent_pid) for each in self.workers}
        return [w for w in self.workers if (w.process.node, w.process.pid) not in parents]

    @cached_property
    def teams(self) -> list[Team]:
        return find_teams(self.run, self.code, self.workers, self.ranks)

    @cached_property
    def waits(self) -> list[Wait]:
        """Those that held workers up for longest come first."""
        return waits(self.run)

    @cached_property
    def commands(self) -> tuple[Command, ...]:
        return build_commands(self.run)

    @cached_property
    def lines(self) -> dict[tuple[str, int], Line]:
        return {(line.file, line.line): line for line in reversed(self.code.lines)}

    @cached_property
    def library_stacks(self) -> list[LibraryStack]:
        return [stack for node in self.run.profile.nodes for stack in node.library_stacks]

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


def build_case(
    run: Run, cpu: CpuUsage, code: CodeSummary, limits: Thresholds, remedies: Remedies | None = None
) -> Case | None:
    """None without a CPU log, which leaves nothing to diagnose."""
    processes = processes_of(run)
    workers = find_workers(run, processes)
    if (account := build_account(run, workers)) is None:
        return None
    return Case(run, cpu, code, account, processes, workers, limits, remedies or Remedies())
