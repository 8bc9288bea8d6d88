"""What a job's steps used, from their rows in a dump."""

from __future__ import annotations

import numpy as np

from hpcprof.audit.dump import values
from hpcprof.audit.dump.batch_rows import BatchRows, cpu_seconds
from hpcprof.audit.dump.cells import Lists, amounts, durations
from hpcprof.audit.table import MOST_SECONDS, STEP, Floats, Mask, Records
from hpcprof.slurm import states

_SAMPLED_WITHIN_SECONDS = 60  # twice Slurm's usual interval
_MOST_GPU_PERCENT = 1e8  # a GPU that cannot be read may be given an "infinite" figure


def read_steps(
    rows: BatchRows, srun: Mask, extern: Mask, needs_cpu_time: Mask, may_have_gpus: Mask
) -> Records:
    """To save time, CPU and GPU use are read only for the steps that are marked for them."""
    steps = np.zeros(len(rows.index), STEP)
    steps["has_steps"], steps["has_srun"] = True, srun
    usage = Lists(rows["tresusageintot"]) if "tresusageintot" in rows else None
    tasks = np.fmax(rows.optional("ntasks", amounts), 1)
    steps["peak_memory"] = np.nan_to_num(_peak_memory(rows, usage, tasks))
    if usage:
        # Only cgroup v2 has no figure for virtual memory, and its memory includes the page cache.
        steps["counts_cache"] = usage.cells.ends_with(b",vmem=0") & (steps["peak_memory"] > 0)
    timed = srun | may_have_gpus
    seconds = rows.unknown()
    seconds[timed] = rows.where(timed).elapsed().clip(0, MOST_SECONDS)
    steps["srun_seconds"] = np.nan_to_num(seconds) * srun
    steps["step_tasks"] = np.where(srun, tasks, 0)
    if may_have_gpus.any():
        _read_gpu_use(steps, rows, usage, seconds, tasks, extern)
    if needs_cpu_time.any():
        _read_cpu_time(steps, rows, usage, needs_cpu_time)
    return steps


def _peak_memory(rows: BatchRows, usage: Lists | None, tasks: Floats) -> Floats:
    """As in seff: the total over a step's tasks, or else MaxRSS times NTasks."""
    peak = usage.figures(b"mem", amounts) if usage else rows.unknown()
    lacking = ~(peak > 0)
    if "maxrss" in rows and lacking.any():
        largest = rows.where(lacking).optional("maxrss", amounts)
        peak[lacking] = largest * tasks[lacking]
        if "ntasks" not in rows and (largest > 0).any():
            rows.table.note("With no NTasks, peak memory is that of a step's largest task alone.")
    return peak.clip(min=0)


def _read_cpu_time(steps: Records, rows: BatchRows, usage: Lists | None, needed: Mask) -> None:
    rows = rows.where(needed)
    steps["step_cpu_seconds"][needed] = np.nan_to_num(cpu_seconds(rows)).clip(min=0)
    if "state" in rows:
        killed = rows["state"].each(lambda cell: values.state(cell) in states.KILLED, bool)
        steps["step_killed"][needed] = killed
    if usage:
        sampled = usage.figures(b"cpu", durations, needed)[needed]
        steps["sampled_cpu_seconds"][needed] = np.nan_to_num(sampled).clip(0, MOST_SECONDS)
        steps["sampled"][needed] = sampled >= 0
    steps["gathered"] = steps["sampled"] | (usage is None)


def _read_gpu_use(
    steps: Records,
    rows: BatchRows,
    usage: Lists | None,
    seconds: Floats,
    tasks: Floats,
    extern: Mask,
) -> None:
    scale: Floats | float = 1.0
    for column in ("tresusageinave", "tresusageinmax"):
        if usage is None and column in rows:
            usage, scale = Lists(rows[column]), tasks
    if usage is None:
        return
    percent, memory = (usage.figures(name, amounts) * scale for name in (b"gpuutil", b"gpumem"))
    read = (percent >= 0) & (percent < _MOST_GPU_PERCENT) & (seconds >= 0)
    steps["gpu_seconds"] = np.where(read, percent / 100 * seconds, 0)
    steps["gpu_memory"] = np.where(read & (memory > 0) & (memory < values.LARGEST), memory, 0)
    # The extern step's 0 says nothing of a program whose own step went unread.
    steps["gpu_sampled"] = read & (~extern | (percent > 0))
    steps["gpu_missed"] = ~read & steps["has_srun"] & (seconds > _SAMPLED_WITHIN_SECONDS)
