"""Turns blocks of cells into job records, with each job's steps folded in."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.cells import Cells, amounts, durations
from hpcprof.audit.dump.dates import DateReader
from hpcprof.audit.dump.delimited import Block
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


class Decoder:
    """Reads the blocks of one source, in order."""

    def __init__(self, table: JobTable) -> None:
        self._table = table
        self._first = len(table)
        self._dates = DateReader()
        self._previous_key = 0
        self._saw_steps = False

    def add(self, block: Block) -> None:
        table = self._table
        if not len(next(iter(block.cells.values()))):
            return
        ids = read_ids(block.cells, table.labels["job_id"], self._previous_key)
        self._previous_key = int(ids.keys[-1])
        self._skip(block, np.flatnonzero(~ids.readable), "JobID")
        if (ids.cut & ~ids.step).any():
            table.note("Some job ids are cut short, so repeats of those jobs cannot be told.")
        job_rows = np.flatnonzero(ids.readable & ~ids.step)
        jobs, sound = self._jobs(_Rows(block, job_rows, table))
        jobs["key"] = ids.keys[job_rows]
        if not sound.all():
            jobs, job_rows = jobs[sound], job_rows[sound]

        step_rows = np.flatnonzero(ids.step)
        self._saw_steps |= bool(len(step_rows))
        is_job = np.zeros(len(ids.keys), bool)
        is_job[job_rows] = True
        owners = np.cumsum(is_job)[step_rows] - 1
        # The values appended are for a step with no job before it in this block.
        follows = np.append(jobs["key"], ~ids.keys[0])[owners] == ids.keys[step_rows]
        follows &= owners >= 0
        killed = table.labels["state"].where(states.KILLED.__contains__)[jobs["state"]]
        doubted = np.append(killed | ~(jobs["cpu_seconds"] >= 0.5), True)[owners] | ~follows
        steps = _steps(_Rows(block, step_rows, table), doubted)
        steps["key"], steps["has_srun"] = ids.keys[step_rows], ids.srun[step_rows]
        if not follows.all():
            steps["jobs_before"] = len(table) + owners + 1
            table.add_strays(steps[~follows])
            steps, owners = steps[follows], owners[follows]
        add_steps(jobs, owners, steps)
        table.add(jobs)

    def finish(self) -> None:
        """Marks what can be told only from the source as a whole."""
        jobs = self._table.jobs[self._first :]
        completed = self._table.labels["state"].where("COMPLETED".__eq__)[jobs["state"]]
        used_cpu = jobs["cpu_seconds"] > 0
        if not self._saw_steps and used_cpu.any():
            jobs["steps_filtered"] = True
        elif not used_cpu.any() and completed.sum() >= _MANY_JOBS:
            jobs["source_without_cpu"] = True

    def _skip(self, block: Block, rows: Ints, column: str) -> None:
        if len(rows):
            line = None if block.lines is None else int(block.lines[rows[0]])
            self._table.skip(f"no readable {column}", len(rows), line)

    def _jobs(self, rows: _Rows) -> tuple[Records, Mask]:
        """The records, and which of them have the figures that no job can do without."""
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
        sound = np.ones(len(jobs), bool)
        checks = {
            "Elapsed": ~(elapsed >= 0),
            # 1.024 is a spreadsheet's thousand, where 1.02K is sacct's own rounding.
            "AllocCPUS": ~(cpus >= 0) | ((cpus < 1000) & (cpus != np.floor(cpus))),
            "TotalCPU": cpu_seconds < 0,
        }
        for column, faulty in checks.items():
            self._skip(rows.block, rows.index[faulty & sound], column)
            sound &= ~faulty
        rows.sound = sound
        _note_short_times(rows.where(sound))
        jobs["elapsed"], jobs["cpu_seconds"] = elapsed, cpu_seconds
        jobs["cpus"] = cpus.clip(max=_MOST_SECONDS)
        _read_request(jobs, rows, allocated)
        self._read_dates(jobs, rows)
        jobs["peak_memory"] = np.nan_to_num(rows.optional("maxrss", amounts))
        return jobs, sound

    def _label(self, jobs: Records, field: str, rows: _Rows, column: str) -> None:
        if column in rows:
            code, read = self._table.labels[field].code, values.state if field == "state" else _text
            jobs[field] = rows[column].each(lambda cell: code(read(cell)), np.int32)

    def _read_dates(self, jobs: Records, rows: _Rows) -> None:
        start = rows.optional("start", self._dates.read)
        if "start" not in rows:
            start = (rows.optional("end", self._dates.read) - jobs["elapsed"]).clip(min=0)
        jobs["start"] = np.nan_to_num(start)
        jobs["submit"] = np.nan_to_num(rows.optional("submit", self._dates.read))


class _Rows:
    """Some rows of a block."""

    def __init__(self, block: Block, index: Ints, table: JobTable) -> None:
        self.block, self.index, self.table = block, index, table
        self.sound: Mask | bool = True  # a row that is skipped needs no second complaint

    def __contains__(self, column: str) -> bool:
        return column in self.block.cells

    def __getitem__(self, column: str) -> Cells:
        return self.block.cells[column][self.index]

    def where(self, chosen: Mask) -> _Rows:
        return _Rows(self.block, self.index[chosen], self.table)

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
        if (unreadable & self.sound).any():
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


def _note_short_times(rows: _Rows) -> None:
    """sacct writes none, but a spreadsheet drops seconds, and so does a file that is cut short."""
    for column in filter(rows.__contains__, ("elapsed", "totalcpu")):
        cells = rows[column]
        if (durations(cells[cells.ends - cells.starts <= len("MM:SS")]) > 0).any():
            rows.table.note(
                f"Values of {columns.READ[column]} such as 10:00 were read as minutes and seconds. "
                "If they are hours and minutes, the figures are wrong: use what sacct printed."
            )


def _cpu_seconds(rows: _Rows) -> Floats:
    if "totalcpu" in rows:
        return durations(rows["totalcpu"])
    user = durations(rows["usercpu"])
    if "systemcpu" not in rows:
        rows.table.note("With no TotalCPU, UserCPU stands in, which leaves out system time.")
        return user
    system = durations(rows["systemcpu"])
    return np.where((user < 0) | (system < 0), values.UNREADABLE, user + system)


def _read_request(jobs: Records, rows: _Rows, allocated: Floats) -> None:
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


def _requested_memory(rows: _Rows, cpus: Floats, nodes: Floats) -> Floats:
    if "reqmem" not in rows:
        return rows.unknown()
    size, per_cpu, per_node = rows["reqmem"].each(values.requested_memory).reshape(-1, 3).T
    return rows.checked("reqmem", size) * np.select([per_cpu > 0, per_node > 0], [cpus, nodes], 1)


def _steps(rows: _Rows, doubted: Mask) -> Records:
    """CPU time is read only for ``doubted`` steps, whose job's own total may not do."""
    steps = np.zeros(len(rows.index), STEP)
    steps["has_steps"] = True
    steps["peak_memory"] = np.nan_to_num(_peak_memory(rows))
    if not doubted.any():
        return steps
    rows = rows.where(doubted)
    steps["step_cpu_seconds"][doubted] = np.nan_to_num(_cpu_seconds(rows)).clip(min=0)
    if "state" in rows:
        killed = rows["state"].each(lambda cell: values.state(cell) in states.KILLED, bool)
        steps["step_killed"][doubted] = killed
    if "tresusageintot" in rows:
        sampled = durations(rows["tresusageintot"].item(b"cpu"))
        steps["sampled_cpu_seconds"][doubted] = np.nan_to_num(sampled).clip(0, _MOST_SECONDS)
        steps["sampled"][doubted] = sampled >= 0
    steps["gathered"] = steps["sampled"] | ("tresusageintot" not in rows)
    return steps


def _peak_memory(rows: _Rows) -> Floats:
    """As seff has it: the total over a step's tasks, or else its largest task's times all."""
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
