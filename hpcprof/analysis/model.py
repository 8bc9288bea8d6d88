"""Everything that a report on one run says. Unknown is None, and a note says why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.collect.model import Floats, Run

Severity = Literal["info", "warning", "critical"]
# What can become of a core-second. docs/numbers.md defines each.
PARTS = (
    *("working", "spinning", "overhead"),
    *("queued", "storage", "waiting", "no-work", "unreachable", "unknown"),
)


@dataclass(frozen=True)
class CpuUsage:
    requested: int | None
    allocated: int | None
    usable: int | None
    observed: int | None  # allocated CPUs on the nodes with data: what efficiency is out of
    seconds: float | None
    system_seconds: float | None
    efficiency: float | None
    cores_busy_mean: float | None
    idle_core_seconds: float | None
    core_hours: float | None = None  # allocated CPUs times elapsed time: what the job is charged
    # It used more CPU time than it was allocated, so efficiency and idle time mean nothing.
    beyond_allocation: bool = False
    useful_efficiency: float | None = None  # working time alone; None where spinning was not seen


@dataclass(frozen=True, eq=False)
class CoreTime:
    """By part, in the order of PARTS. One that could not be measured is absent."""

    totals: Mapping[str, float] = field(default_factory=dict)  # they add up to the allocation
    cores: Mapping[str, Floats] = field(default_factory=dict)  # in each bin of the timeline
    useful_efficiency: float | None = None

    def share(self, part: str) -> float:
        return self.totals.get(part, 0.0) / (sum(self.totals.values()) or 1.0)


@dataclass(frozen=True)
class Command:
    """All the runs of one program that one line started."""

    name: str
    variant: str  # its subcommand or script, where all the runs had the same
    command: str | None  # the first run's command line
    file: str | None
    line: int | None
    rule: str | None  # its name in a workflow
    count: int | None  # None where brief runs may have been missed
    start_seconds: float
    seconds: float  # for which at least one run was going
    cpu_seconds: float
    cores_busy: float | None
    idle_core_seconds: float
    peak_memory_bytes: int | None  # of the largest run
    spans: tuple[tuple[float, float], ...]
    memory_growth_bytes: int | None = (
        None  # the most that its runs held at once, files' pages aside
    )


@dataclass(frozen=True)
class CoreUsage:
    node: str
    cpu: int
    busy: float | None


@dataclass(frozen=True)
class HeldAtPeak:
    line: Line | None
    bytes: int
    taken_at_seconds: float  # on average


@dataclass(frozen=True)
class MemoryUsage:
    peak_bytes: int | None
    requested_bytes: int | None
    efficiency: float | None
    peak: HeldAtPeak | None = None  # of the line that took the job to its peak
    peak_seconds: float | None = None
    held_at_peak: tuple[HeldAtPeak, ...] = ()  # the most first
    # By command or group of workers, in the timeline's bins.
    by_group: Mapping[str, Floats] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class NodeUsage:
    name: str
    observed: bool
    allocated_cpus: int | None
    cpu_seconds: float | None
    cpu_efficiency: float | None
    peak_memory_bytes: int | None


@dataclass(frozen=True, eq=False)
class Timeline:
    """The whole job over time, in bins. NaN is a gap in the record."""

    edges: Floats  # one more than there are bins
    cores_mean: Floats
    cores_min: Floats
    cores_max: Floats
    memory_bytes: Floats
    gpu_busy: Floats
    gpu_memory_bytes: Floats


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    message: str
    evidence: str  # the figures behind it, as a sentence or two
    fix: str
    file: str | None = None
    line: int | None = None
    source: str | None = None
    # Where the fix also offers a smaller request, which suits this run alone: the fix without it.
    fix_at_any_size: str | None = None
    core_seconds: float | None = None  # the lost core time that it explains

    @property
    def is_sizing(self) -> bool:
        """All that it advises is a smaller figure, which the recommendation gives too."""
        return self.id in ("memory-overrequest", "time-overrequest")


@dataclass(frozen=True)
class Prediction:
    """What the job should take on fewer CPUs; predicted from one run, not measured."""

    cpus: int
    elapsed_seconds: float
    core_hours: float


@dataclass(frozen=True)
class Recommendation:
    """Values as sbatch takes them; None where no change is advised."""

    cpus_per_task: int | None = None
    mem: str | None = None  # for each node, whichever option the directives ask for it with
    time: str | None = None
    directives: tuple[str, ...] = ()  # whole #SBATCH lines, ready to paste
    core_hours_saved: float | None = None
    predictions: tuple[Prediction, ...] = ()
    explanation: str | None = None  # what the change does, or why none can be advised

    @property
    def memory_option(self) -> str | None:
        """In the script's own form, such as ``--mem-per-cpu=2G``."""
        options = (directive.removeprefix("#SBATCH ") for directive in self.directives)
        return next((option for option in options if option.startswith("--mem")), None)


@dataclass(frozen=True)
class Step:
    """One step of a job, as Slurm accounts for it."""

    id: str
    name: str | None
    state: str
    exit_code: int | None
    started_at: float | None  # Unix time
    elapsed_seconds: float | None
    nodes: int | None
    tasks: int | None
    cpus: int | None
    cpu_seconds: float | None
    sampled_cpu_seconds: float | None  # the part of it that Slurm's samples met
    cores_busy: float | None
    peak_memory_bytes: int | None  # over all its tasks
    largest_task_bytes: int | None
    gpus_busy: float | None  # 2.0 for two busy GPUs
    gpu_memory_bytes: int | None


@dataclass(frozen=True)
class Accounting:
    """What only a job with no record has."""

    record_command: str  # the one that records it next time
    steps: tuple[Step, ...] = ()
    gpu_busy: float | None = None
    gpu_memory_bytes: int | None = None


@dataclass(frozen=True)
class Summary:
    run: Run
    verdict: str  # the answer in plain words
    cpu: CpuUsage
    cores: tuple[CoreUsage, ...]
    memory: MemoryUsage
    nodes: tuple[NodeUsage, ...]
    timeline: Timeline | None
    code: CodeSummary
    findings: tuple[Finding, ...]  # the root cause first
    recommendation: Recommendation
    notes: tuple[str, ...]  # all of them: the run's, the code's and the analysis's own
    lead: Finding | None = None  # the finding that the verdict states
    healthy: bool = False  # the verdict says so
    core_time: CoreTime = field(default_factory=CoreTime)
    commands: tuple[Command, ...] = ()  # the one that left the most cores idle first
    accounting: Accounting | None = None  # where the figures are Slurm's alone

    @property
    def is_mostly_python(self) -> bool:
        """Whether lines of Python, and not commands, account for most of its time."""
        own = (line.own_wall_seconds or 0.0 for line in self.code.lines if not line.shell)
        led = sum(own) >= 0.5 * (self.run.job.elapsed_seconds or 0.0)
        return led and (self.code.cpu_coverage or 0.0) >= 0.5

    @property
    def gpu_count(self) -> int | None:
        """The GPUs that its use is a mean over; for a job with no record, all that it had."""
        return self.run.request.gpus if self.accounting else len(self.run.gpus_busy) or None

    @property
    def gpu_busy_mean(self) -> float | None:
        if self.accounting:
            return self.accounting.gpu_busy
        known = self.run.gpus_busy
        return sum(known) / len(known) if known else None

    @property
    def gpu_memory_bytes(self) -> int | None:
        """What all its GPUs have, if that is known of each."""
        sizes = [gpu.memory_total_bytes or 0 for node in self.run.nodes for gpu in node.gpus]
        return sum(sizes) if sizes and all(sizes) else None
