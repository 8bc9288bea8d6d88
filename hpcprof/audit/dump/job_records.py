"""Turns batches of cells into job records, with each job's steps folded in."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.cells import Cells, amounts, durations
from hpcprof.audit.dump.dates import DateReader
from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.dump.ids import read_ids
from hpcprof.audit.table import (
    LABELS,
    STEP,
    Floats,
    Ints,
    JobTable,
    Mask,
    Records,
    add_steps,
    blank_jobs,
)
from hpcprof.slurm import states

# With this many finished jobs and not a millisecond of CPU time, Slurm is not recording it.
_MANY_JOBS = 20
_MOST_SECONDS = 1e15  # past any real figure, and within what the table can hold
_resources = lru_cache(1 << 14)(values.resources)
_text = lru_cache(1 << 14)(values.text)


class JobRecordBuilder:
    """Reads the batches of one source, in order."""

    def __init__(self, table: JobTable) -> None:
        self._table = table
        self._first = len(table)
        self._dates = DateReader()
        self._previous_key = 0
        self._saw_steps = False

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
        jobs, usable = self._jobs(_BatchRows(batch, job_rows, table))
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
        steps = _steps(_BatchRows(batch, step_rows, table), needs_cpu_time)
        steps["key"], steps["has_srun"] = ids.keys[step_rows], ids.srun[step_rows]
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

    def _jobs(self, rows: _BatchRows) -> tuple[Records, Mask]:
        """The records, and which of them have a readable Elapsed, AllocCPUS and TotalCPU."""
        jobs = blank_jobs(len(rows.index))
        for name in LABELS:
            self._label(jobs, name, rows, name)
        self._label(jobs, "name", rows, "jobname")
        allocated = rows.resources("alloctres")
        elapsed = rows.first_known(("elapsed", durations), ("elapsedraw", amounts))
        cpus = rows.first_known(("alloccpus", amounts), ("ncpus", amounts), known=allocated[0])
        if np.isnan(cpus).any() and "reqcpus" in rows:
            if (np.isnan(cpus) & (elapsed > 0)).any():
                self._table.note("With no AllocCPUS, ReqCPUS stands in; more may have been given.")
            cpus = rows.first_known(("reqcpus", amounts), known=cpus)
        if "alloctres" in rows:
            cpus[np.isnan(cpus) & (elapsed == 0)] = 0
        cpu_seconds = _cpu_seconds(rows)
        usable = np.ones(len(jobs), bool)
        checks = {
            "Elapsed": ~(elapsed >= 0),
            # A small fraction is a spreadsheet's 1.024 for 1024. sacct's rounded 1.02K is fine.
            "AllocCPUS": ~(cpus >= 0) | ((cpus < 1000) & (cpus != np.floor(cpus))),
            "TotalCPU": cpu_seconds < 0,
        }
        for column, faulty in checks.items():
            self._skip(rows.batch, rows.index[faulty & usable], column)
            usable &= ~faulty
        rows.usable = usable
        _note_short_times(rows.where(usable))
        jobs["elapsed"], jobs["cpu_seconds"] = elapsed, cpu_seconds
        jobs["cpus"] = cpus.clip(max=_MOST_SECONDS)
        _read_request(jobs, rows, allocated)
        self._read_dates(jobs, rows)
        jobs["peak_memory"] = np.nan_to_num(rows.optional("maxrss", amounts))
        return jobs, usable

    def _label(self, jobs: Records, field: str, rows: _BatchRows, column: str) -> None:
        if column in rows:
            code, read = self._table.labels[field].code, values.state if field == "state" else _text
            jobs[field] = rows[column].each(lambda cell: code(read(cell)), np.int32)

    def _read_dates(self, jobs: Records, rows: _BatchRows) -> None:
        start = rows.optional("start", self._dates.read)
        if "start" not in rows:
            start = (rows.optional("end", self._dates.read) - jobs["elapsed"]).clip(min=0)
        jobs["start"] = np.nan_to_num(start)
        jobs["submit"] = np.nan_to_num(rows.optional("submit", self._dates.read))


class _BatchRows:
    """Some rows of a batch."""

    def __init__(self, batch: RowBatch, index: Ints, table: JobTable) -> None:
        self.batch, self.index, self.table = batch, index, table
        self.usable: Mask | bool = True  # a skipped row gets no note on its other cells

    def __contains__(self, column: str) -> bool:
        return column in self.batch.cells

    def __getitem__(self, column: str) -> Cells:
        return self.batch.cells[column][self.index]

    def where(self, chosen: Mask) -> _BatchRows:
        return _BatchRows(self.batch, self.index[chosen], self.table)

    def unknown(self) -> Floats:
        return np.full(len(self.index), np.nan)

    def first_known(
        self, *choices: tuple[str, Callable[[Cells], Floats]], known: Floats | None = None
    ) -> Floats:
        figures = self.unknown() if known is None else known.copy()
        for column, parse in choices:
            lacking = np.isnan(figures)
            if column in self and lacking.any():
                figures[lacking] = parse(self.where(lacking)[column])
        return figures

    def optional(self, column: str, parse: Callable[[Cells], Floats]) -> Floats:
        if column not in self:
            return self.unknown()
        return self.checked(column, parse(self[column]))

    def checked(self, column: str, figures: Floats) -> Floats:
        unreadable = (figures < 0) | (figures > 1e18)
        if (unreadable & self.usable).any():
            dates = " Write dates as 2026-01-31T09:00:00." * (column in ("submit", "start", "end"))
            name = columns.READ[column]
            self.table.note(f"Some values of {name} are unclear, and count as unknown.{dates}")
        figures[unreadable] = np.nan
        return figures

    def resources(self, column: str) -> Floats:
        """CPUs, nodes, memory and GPUs, a row of the result each."""
        if column not in self:
            return np.full((4, len(self.index)), np.nan)
        return self[column].each(_resources).reshape(-1, 4).T


def _otherwise(figures: Floats, fallback: Callable[[], Floats]) -> Floats:
    lacking = ~(figures > 0)
    return np.where(lacking, fallback(), figures) if lacking.any() else figures


def _note_short_times(rows: _BatchRows) -> None:
    """Warns of times such as 10:00. sacct writes none, so a spreadsheet or a cut shortened them."""
    for column in filter(rows.__contains__, ("elapsed", "totalcpu")):
        cells = rows[column]
        if (durations(cells[cells.ends - cells.starts <= len("MM:SS")]) > 0).any():
            rows.table.note(
                f"Values of {columns.READ[column]} such as 10:00 were read as minutes and seconds. "
                "If they are hours and minutes, the figures are wrong: use what sacct printed."
            )


def _cpu_seconds(rows: _BatchRows) -> Floats:
    if "totalcpu" in rows:
        return durations(rows["totalcpu"])
    user = durations(rows["usercpu"])
    if "systemcpu" not in rows:
        rows.table.note("With no TotalCPU, UserCPU stands in, which leaves out system time.")
        return user
    system = durations(rows["systemcpu"])
    return np.where((user < 0) | (system < 0), values.UNREADABLE, user + system)


def _read_request(jobs: Records, rows: _BatchRows, allocated: Floats) -> None:
    _, nodes, memory, gpus = allocated
    nodes = _otherwise(nodes, lambda: rows.optional("nnodes", amounts))
    nodes = _otherwise(nodes, lambda: rows.optional("allocnodes", amounts))
    nodes = _otherwise(nodes, lambda: rows.optional("nodelist", _node_counts))
    memory = _otherwise(memory, lambda: _requested_memory(rows, jobs["cpus"], nodes))
    if np.isnan(gpus).any() or not (memory > 0).all():
        _, asked_nodes, asked_memory, asked_gpus = rows.resources("reqtres")
        nodes = _otherwise(nodes, lambda: asked_nodes)
        memory = _otherwise(memory, lambda: asked_memory)
        gpus = np.where(np.isnan(gpus), asked_gpus, gpus)
    if "allocgres" in rows:
        gpus = np.fmax(gpus, rows["allocgres"].each(values.generic_gpus))
    limit = rows.optional("timelimit", durations)
    limit = _otherwise(limit, lambda: rows.optional("timelimitraw", amounts) * 60)
    jobs["nodes"], jobs["gpus"] = nodes, gpus
    # Zero means the whole node's memory, and no time limit.
    jobs["requested_memory"] = np.where(memory > 0, memory, np.nan)
    jobs["time_limit"] = np.where(limit > 0, limit, np.nan)


def _node_counts(cells: Cells) -> Floats:
    return cells.each(values.node_count)


def _requested_memory(rows: _BatchRows, cpus: Floats, nodes: Floats) -> Floats:
    if "reqmem" not in rows:
        return rows.unknown()
    size, per_cpu, per_node = rows["reqmem"].each(values.requested_memory).reshape(-1, 3).T
    return rows.checked("reqmem", size) * np.select([per_cpu > 0, per_node > 0], [cpus, nodes], 1)


def _steps(rows: _BatchRows, needs_cpu_time: Mask) -> Records:
    """To save time, CPU time is read only for steps whose job's own total may be incomplete."""
    steps = np.zeros(len(rows.index), STEP)
    steps["has_steps"] = True
    steps["peak_memory"] = np.nan_to_num(_peak_memory(rows))
    if not needs_cpu_time.any():
        return steps
    rows = rows.where(needs_cpu_time)
    steps["step_cpu_seconds"][needs_cpu_time] = np.nan_to_num(_cpu_seconds(rows)).clip(min=0)
    if "state" in rows:
        killed = rows["state"].each(lambda cell: values.state(cell) in states.KILLED, bool)
        steps["step_killed"][needs_cpu_time] = killed
    if "tresusageintot" in rows:
        sampled = durations(rows["tresusageintot"].item(b"cpu"))
        steps["sampled_cpu_seconds"][needs_cpu_time] = np.nan_to_num(sampled).clip(0, _MOST_SECONDS)
        steps["sampled"][needs_cpu_time] = sampled >= 0
    steps["gathered"] = steps["sampled"] | ("tresusageintot" not in rows)
    return steps


def _peak_memory(rows: _BatchRows) -> Floats:
    """As in seff: the total over a step's tasks, or else MaxRSS times NTasks."""
    peak = rows.unknown()
    if "tresusageintot" in rows:
        peak = amounts(rows["tresusageintot"].item(b"mem"))
    lacking = ~(peak > 0)
    if "maxrss" in rows and lacking.any():
        rows = rows.where(lacking)
        largest = rows.optional("maxrss", amounts)
        peak[lacking] = largest * np.fmax(rows.optional("ntasks", amounts), 1)
        if "ntasks" not in rows and (largest > 0).any():
            rows.table.note("With no NTasks, peak memory is that of a step's largest task alone.")
    return peak.clip(min=0)
