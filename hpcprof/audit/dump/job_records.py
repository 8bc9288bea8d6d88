"""Turns batches of cells into job records, with each job's steps folded in."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.batch_rows import BatchRows, cpu_seconds
from hpcprof.audit.dump.cells import Cells, amounts, durations
from hpcprof.audit.dump.dates import DateReader
from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.dump.ids import read_ids
from hpcprof.audit.dump.steps import read_steps
from hpcprof.audit.table import (
    LABELS,
    MOST_SECONDS,
    Floats,
    Ints,
    JobTable,
    Mask,
    Records,
    add_steps,
    blank_jobs,
)
from hpcprof.slurm import states
from hpcprof.units import NO_LIMIT_SECONDS

# With this many finished jobs and not a millisecond of CPU time, Slurm is not recording it.
_MANY_JOBS = 20
_requested_memory = lru_cache(1 << 14)(values.requested_memory)


class JobRecordBuilder:
    """Reads the batches of one source, in order."""

    def __init__(self, table: JobTable) -> None:
        self._table = table
        self._first = len(table)
        self._dates = DateReader()
        self._previous_key = 0
        self._saw_steps = False
        self._coders = {field: _coder(table, field) for field in (*LABELS, "name")}

    def add(self, batch: RowBatch) -> None:
        table = self._table
        if not len(next(iter(batch.cells.values()))):
            return
        ids = read_ids(batch.cells, table.labels["job_id"], self._previous_key)
        self._previous_key = int(ids.keys[-1])
        self._skip(batch, np.flatnonzero(~ids.readable), "JobID")
        if (ids.cut & ~ids.step).any():
            table.note("Some job ids are cut short, so repeats of those jobs cannot be told.")
        job_rows = np.flatnonzero(ids.readable & ~ids.step)
        jobs, usable = self._jobs(BatchRows(batch, job_rows, table))
        jobs["key"] = ids.keys[job_rows]
        if not usable.all():
            jobs, job_rows = jobs[usable], job_rows[usable]

        step_rows = np.flatnonzero(ids.step)
        self._saw_steps |= bool(len(step_rows))
        is_job = np.zeros(len(ids.keys), bool)
        is_job[job_rows] = True
        owners = np.cumsum(is_job)[step_rows] - 1
        # The values appended are for a step with no job before it in this batch.
        follows = np.append(jobs["key"], ~ids.keys[0])[owners] == ids.keys[step_rows]
        follows &= owners >= 0
        killed = table.in_state(states.KILLED, jobs)
        needs_cpu_time = np.append(killed | ~(jobs["cpu_seconds"] >= 0.5), True)[owners] | ~follows
        may_have_gpus = np.append(jobs["gpus"] > 0, True)[owners] | ~follows
        kinds = ids.srun[step_rows], ids.extern[step_rows]
        steps = read_steps(
            BatchRows(batch, step_rows, table), *kinds, needs_cpu_time, may_have_gpus
        )
        steps["key"] = ids.keys[step_rows]
        if not follows.all():
            steps["jobs_before"] = len(table) + owners + 1
            table.add_strays(steps[~follows])
            steps, owners = steps[follows], owners[follows]
        add_steps(jobs, owners, steps)
        table.add(jobs)

    def finish(self) -> None:
        """Marks the jobs of a source that has no step rows, or no CPU time at all."""
        jobs = self._table.jobs[self._first :]
        completed = self._table.in_state({"COMPLETED"}, jobs)
        used_cpu = jobs["cpu_seconds"] > 0
        if not self._saw_steps and used_cpu.any():
            jobs["steps_filtered"] = True
        elif not used_cpu.any() and completed.sum() >= _MANY_JOBS:
            jobs["source_without_cpu"] = True

    def _skip(self, batch: RowBatch, rows: Ints, column: str) -> None:
        if len(rows):
            line = None if batch.lines is None else int(batch.lines[rows[0]])
            self._table.skip(f"no readable {column}", len(rows), line)

    def _jobs(self, rows: BatchRows) -> tuple[Records, Mask]:
        """The records, and which of them have a readable Elapsed, AllocCPUS and TotalCPU."""
        jobs = blank_jobs(len(rows.index))
        for name in LABELS:
            self._label(jobs, name, rows, name)
        self._label(jobs, "name", rows, "jobname")
        allocated = rows.resources("alloctres")
        elapsed = rows.elapsed()
        cpus = rows.first_known(("alloccpus", amounts), ("ncpus", amounts), known=allocated[0])
        if np.isnan(cpus).any() and "reqcpus" in rows:
            if (np.isnan(cpus) & (elapsed > 0)).any():
                self._table.note("With no AllocCPUS, ReqCPUS stands in; more may have been given.")
            cpus = rows.first_known(("reqcpus", amounts), known=cpus)
        if "alloctres" in rows:
            # For a job that never started, some releases and forms show its request instead.
            never_started = (elapsed == 0) & np.isnan(allocated[0])
            cpus[never_started] = allocated[3][never_started] = 0
        cpu_time = cpu_seconds(rows)
        usable = np.ones(len(jobs), bool)
        checks = {
            "Elapsed": ~(elapsed >= 0),
            # A small fraction is a spreadsheet's 1.024 for 1024. sacct's rounded 1.02K is fine.
            "AllocCPUS": ~(cpus >= 0) | ((cpus < 1000) & (cpus != np.floor(cpus))),
            "TotalCPU": cpu_time < 0,
        }
        for column, faulty in checks.items():
            self._skip(rows.batch, rows.index[faulty & usable], column)
            usable &= ~faulty
        rows.usable = usable
        _note_short_times(rows.where(usable))
        jobs["elapsed"], jobs["cpu_seconds"] = elapsed, cpu_time
        jobs["cpus"] = cpus.clip(max=MOST_SECONDS)
        _read_request(jobs, rows, allocated)
        self._read_dates(jobs, rows)
        jobs["peak_memory"] = np.nan_to_num(rows.optional("maxrss", amounts))
        if "admincomment" in rows and rows["admincomment"].filled.any():
            from hpcprof.audit.dump import jobstats  # only some sites need what it imports

            jobstats.add_figures(jobs, rows["admincomment"], self._table)
        return jobs, usable

    def _label(self, jobs: Records, field: str, rows: BatchRows, column: str) -> None:
        if column in rows:
            jobs[field] = rows[column].each(self._coders[field], np.int32)

    def _read_dates(self, jobs: Records, rows: BatchRows) -> None:
        start = rows.optional("start", self._dates.read)
        if "start" not in rows:
            start = (rows.optional("end", self._dates.read) - jobs["elapsed"]).clip(min=0)
        jobs["start"] = np.nan_to_num(start)
        jobs["submit"] = np.nan_to_num(rows.optional("submit", self._dates.read))


def _coder(table: JobTable, field: str) -> Callable[[bytes], int]:
    code, read = table.labels[field].code, values.state if field == "state" else values.text
    return lru_cache(1 << 14)(lambda cell: code(read(cell)))


def _otherwise(figures: Floats, fallback: Callable[[], Floats]) -> Floats:
    lacking = ~(figures > 0)
    return np.where(lacking, fallback(), figures) if lacking.any() else figures


def _note_short_times(rows: BatchRows) -> None:
    """Warns of times such as 10:00. sacct writes none, so a spreadsheet or a cut shortened them."""
    for column in filter(rows.__contains__, ("elapsed", "totalcpu")):
        cells = rows[column]
        if (durations(cells[cells.ends - cells.starts <= len("MM:SS")]) > 0).any():
            rows.table.note(
                f"Values of {columns.READ[column]} such as 10:00 were read as minutes and seconds. "
                "If they are hours and minutes, the figures are wrong: use what sacct printed."
            )


def _read_request(jobs: Records, rows: BatchRows, allocated: Floats) -> None:
    _, nodes, memory, gpus, billing, gpu_slices = allocated
    nodes = _otherwise(nodes, lambda: rows.optional("nnodes", amounts))
    nodes = _otherwise(nodes, lambda: rows.optional("allocnodes", amounts))
    nodes = _otherwise(nodes, lambda: rows.optional("nodelist", _node_counts))
    size, per_cpu, per_node = _written_memory(rows)
    times = np.select([per_cpu > 0, per_node > 0], [jobs["cpus"], nodes], 1)
    memory = _otherwise(memory, lambda: rows.checked("reqmem", size) * times)
    jobs["memory_per_cpu"], jobs["old_release"] = per_cpu > 0, per_cpu + per_node > 0
    if np.isnan(gpus).any() or not (memory > 0).all():
        _, asked_nodes, asked_memory, asked_gpus, *_ = rows.resources("reqtres")
        nodes = _otherwise(nodes, lambda: asked_nodes)
        memory = _otherwise(memory, lambda: asked_memory)
        gpus = np.where(np.isnan(gpus), asked_gpus, gpus)
    if "allocgres" in rows:
        gpus = np.fmax(gpus, rows["allocgres"].each(values.generic_gpus))
    limit = rows.optional("timelimit", durations)
    limit = _otherwise(limit, lambda: rows.optional("timelimitraw", amounts) * 60)
    jobs["nodes"], jobs["gpus"], jobs["billing"] = nodes, gpus, billing
    jobs["gpu_slices"] = gpu_slices > 0
    # Zero means the whole node's memory, and no time limit.
    jobs["requested_memory"] = np.where(memory > 0, memory, np.nan)
    jobs["time_limit"] = np.where((limit > 0) & (limit < NO_LIMIT_SECONDS), limit, np.nan)


def _node_counts(cells: Cells) -> Floats:
    return cells.each(values.node_count)


def _written_memory(rows: BatchRows) -> Floats:
    """The figures of values.requested_memory, a row of the result each."""
    if "reqmem" not in rows:
        return np.full((3, len(rows.index)), np.nan)
    return rows["reqmem"].each(_requested_memory).reshape(-1, 3).T
