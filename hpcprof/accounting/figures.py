"""Slurm's rows as figures, by the audit's reader and formulas, so that the two always agree."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hpcprof.agent.title import NAME as OWN_STEP_NAME
from hpcprof.analysis.model import Step
from hpcprof.audit.dump import values
from hpcprof.audit.dump.reader import read_dump
from hpcprof.audit.measures import UNKNOWN, Measures, Rules
from hpcprof.audit.patterns import find_patterns
from hpcprof.audit.policy import Policy, WasteThresholds
from hpcprof.audit.rows import float_or_none, int_or_none
from hpcprof.audit.table import JobTable
from hpcprof.errors import HpcprofError
from hpcprof.slurm import sacct, states
from hpcprof.slurm.client import real_signal
from hpcprof.slurm.job_rows import JobRows, Row
from hpcprof.units import NO_LIMIT_SECONDS

# Slurm counts whole seconds, which in a shorter job could halve its efficiency.
_SHORTEST_JUDGED_SECONDS = 3
# One job's own request tells a second CPU that it asked for from one that Slurm added.
_POLICY = Policy(WasteThresholds(min_elapsed=_SHORTEST_JUDGED_SECONDS, serial_min_cpus=2))
_UNMEASURED = ("JobName", "Submit", "Start")
_COLUMNS = [name for name in sacct.FIELDS.split(",") if name not in _UNMEASURED]


@dataclass(frozen=True)
class Figures:
    """Of one job, or one task of an array. For a running job they are those so far."""

    rows: JobRows
    elapsed_seconds: float
    cpus: int
    nodes: int
    gpus: int
    gpu_busy: float | None
    time_limit_seconds: float | None
    cpu_seconds: float | None
    unknown: str | None  # why its CPU time is, as a key of the audit's UNKNOWN
    peak_memory_bytes: int | None
    requested_memory_bytes: int | None
    is_memory_bound: bool
    flags: frozenset[str]
    patterns: frozenset[str]
    steps: tuple[Step, ...]

    @property
    def state(self) -> str:
        return self.rows.state

    @property
    def is_running(self) -> bool:
        return self.state in states.UNFINISHED and self.has_started

    @property
    def has_started(self) -> bool:
        return self.rows.has_started

    @property
    def is_too_short(self) -> bool:
        return self.elapsed_seconds < _SHORTEST_JUDGED_SECONDS

    @property
    def is_from_samples(self) -> bool:
        """Slurm has an exact CPU time only for the processes that ended by themselves."""
        return self.state in states.UNFINISHED | states.KILLED

    @property
    def requested_cpus(self) -> int | None:
        return _count(self.rows.job.get("ReqCPUS", ""))

    @property
    def cores_busy(self) -> float | None:
        return None if self.cpu_seconds is None else self.cpu_seconds / self.elapsed_seconds

    @property
    def efficiency(self) -> float | None:
        """Rounding can put a busy job a little over. Far over, its CPU time counts as unknown."""
        return None if self.cores_busy is None else min(self.cores_busy / self.cpus, 1.0)

    @property
    def idle_core_seconds(self) -> float | None:
        share = self.efficiency
        return None if share is None else (1 - share) * self.cpus * self.elapsed_seconds

    @property
    def work_steps(self) -> list[Step]:
        """Those that ran the user's programs."""
        return [s for s in self.steps if s.name != OWN_STEP_NAME and not s.id.endswith(".extern")]

    @property
    def gpu_memory_bytes(self) -> int | None:
        known = (s.gpu_memory_bytes for s in self.work_steps if s.gpu_memory_bytes is not None)
        return max(known, default=None) if self.gpus else None


def measure(jobs: Sequence[JobRows]) -> list[Figures]:
    table = JobTable()
    read_dump(io.BufferedReader(io.BytesIO(_as_dump(jobs))), table)
    table.adopt_strays()
    if len(table) != len(jobs):
        raise HpcprofError(f"Slurm's answer cannot be read: it has {table.skipped()[0].reason}.")
    measures = Measures(table.jobs, Rules(table, _POLICY))
    patterns, reasons = find_patterns(measures), [None, *UNKNOWN]
    figures = []
    for at, (rows, job) in enumerate(zip(jobs, table.jobs, strict=True)):
        unknown = reasons[measures.unknown[at]]
        figures.append(
            Figures(
                rows=rows,
                elapsed_seconds=float(measures.elapsed[at]),
                cpus=int(measures.cpus[at]),
                nodes=int_or_none(job["nodes"]) or 1,
                gpus=int_or_none(job["gpus"]) or 0,
                gpu_busy=float_or_none(measures.gpu_efficiency[at]),
                time_limit_seconds=time_limit(float(job["time_limit"])),
                cpu_seconds=None if unknown else float(measures.cpu_seconds[at]),
                unknown=unknown,
                peak_memory_bytes=int_or_none(measures.peak_memory[at]),
                requested_memory_bytes=int_or_none(job["requested_memory"]),
                is_memory_bound=bool(measures.memory_bound[at]),
                flags=frozenset(name for name, mask in measures.flags.items() if mask[at]),
                patterns=frozenset(name for name, mask in patterns.items() if mask[at]),
                steps=tuple(map(_step, rows.steps)),
            )
        )
    return figures


def time_limit(seconds: float | None) -> float | None:
    return seconds if seconds and seconds < NO_LIMIT_SECONDS else None


def _as_dump(jobs: Sequence[JobRows]) -> bytes:
    """Each job goes by its place in the list, since two clusters' jobs can have one id."""
    lines = ["|".join(_COLUMNS)]
    for number, rows in enumerate(jobs, 1):
        for row in _as_if_ended(rows):
            step = "".join(row["JobID"].partition(".")[1:])
            cells = row | {"JobID": f"{number}{step}"}
            lines.append("|".join(re.sub(r"[|\n]", " ", cells.get(n, "")) for n in _COLUMNS))
    return "".join(f"{line}\n" for line in lines).encode()


def _as_if_ended(rows: JobRows) -> Iterator[Row]:
    """The audit rates only jobs that have ended, so a running one is given to it as of now."""
    job, steps = rows.job, [step for step in rows.steps if step.get("JobName") != OWN_STEP_NAME]
    live = [step for step in steps if step["State"] in states.UNFINISHED]
    if rows.state in states.UNFINISHED and live and all(_usage(step, "cpu") for step in live):
        # With no total of its own, a job has the sum of its steps'.
        job = job | {"State": "COMPLETED", "TotalCPU": ""}
        steps = [step | {"TotalCPU": _cpu_time(step)} for step in steps]
    yield from (job, *steps)


def _usage(step: Row, name: str) -> str:
    items = (item.partition("=") for item in step.get("TRESUsageInTot", "").split(","))
    return next((value for key, _, value in items if key == name), "")


def _cpu_time(step: Row) -> str:
    return _usage(step, "cpu") if step["State"] in states.UNFINISHED else step["TotalCPU"]


def _step(row: Row) -> Step:
    tasks, largest = _count(row.get("NTasks", "")), _count(row.get("MaxRSS", ""))
    elapsed, cpus = seconds_in(row.get("Elapsed", "")), _count(row.get("AllocCPUS", ""))
    sampled, gpu_percent = seconds_in(_usage(row, "cpu")), _amount(_usage(row, "gres/gpuutil"))
    gpu_memory = _amount(_usage(row, "gres/gpumem"))
    # TotalCPU lacks the processes that were alive at a kill, which the samples have.
    cpu = max(seconds_in(_cpu_time(row)) or 0.0, sampled or 0.0) or sampled
    return Step(
        id=row["JobID"],
        name=row.get("JobName"),
        state=values.state(row["State"].encode()),
        exit_code=exit_status(row)[0],
        started_at=unix_time(row.get("Start", "")),
        elapsed_seconds=elapsed,
        nodes=_count(row.get("NNodes", "")),
        tasks=tasks,
        cpus=cpus,
        cpu_seconds=cpu,
        sampled_cpu_seconds=sampled,
        cores_busy=cpu / elapsed if cpu is not None and elapsed else None,
        peak_memory_bytes=_count(_usage(row, "mem")) or (largest and largest * (tasks or 1)),
        largest_task_bytes=largest,
        gpus_busy=None if gpu_percent is None else gpu_percent / 100,
        gpu_memory_bytes=None if gpu_memory is None else round(gpu_memory),
    )


def exit_status(row: Row) -> tuple[int | None, int | None]:
    """The exit code as a shell would give it, and the signal."""
    if values.state(row["State"].encode()) in states.UNFINISHED:
        return None, None
    if row.get("WaitStatus", "").isdecimal():
        code, number = divmod(int(row["WaitStatus"]), 256)
    elif found := re.fullmatch(r"(\d+):(\d+)", row.get("ExitCode", "")):
        code, number = map(int, found.groups())
    else:
        return None, None
    signal = real_signal(number)
    return 128 + signal if signal else code, signal


def unix_time(cell: str) -> float | None:
    return float(cell) if cell.isdecimal() else None


def seconds_in(cell: str) -> float | None:
    seconds = values.duration(cell.encode())
    return seconds if seconds >= 0 else None


def _amount(cell: str) -> float | None:
    amount = values.amount(cell.encode())
    return float_or_none(amount if amount >= 0 else math.nan)


def _count(cell: str) -> int | None:
    return round(_amount(cell) or 0) or None
