"""The steps of a job that has no record, as Slurm accounts for them."""

from __future__ import annotations

from hpcprof.analysis.model import Summary
from hpcprof.report.cells import number, state, tenths
from hpcprof.report.document import Section
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_bytes, format_duration

_USUAL_STEPS = 8
_FIELDS = (
    "id name state exit_code started_at elapsed_seconds nodes tasks cpus cpu_seconds cores_busy "
    "peak_memory_bytes largest_task_bytes gpus_busy gpu_memory_bytes"
)


def section(summary: Summary) -> Section:
    if not summary.accounting:
        return Section("Steps", [])
    steps = summary.accounting.steps
    columns = (
        Column("Step", "id", kind="label"),
        Column("Name", "name", kind="text"),
        Column("State", "state", state, "label"),
        Column("Time", "elapsed_seconds", format_duration),
        Column("CPUs", "cpus", number),
        Column("Busy", "cores_busy", tenths),
        Column("Memory", "peak_memory_bytes", format_bytes),
        Column("GPUs busy", "gpus_busy", tenths, optional=True),
        Column("Tasks", "tasks", number, optional=True),
        Column("CPU time", "cpu_seconds", format_duration, optional=True),
    )
    largest = sorted(steps, key=lambda step: -(step.elapsed_seconds or 0) * (step.cpus or 1))
    shown = set(largest[:_USUAL_STEPS])
    usual = [step for step in steps if step in shown]
    return Section("Steps", [Table("steps", steps, columns, _FIELDS, usual)])
