"""From sources to an audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcprof.analysis.remedies import Remedies
from hpcprof.audit import sources as readers
from hpcprof.audit.duplicates import mark_duplicates
from hpcprof.audit.job_ranking import JobRanking
from hpcprof.audit.measures import Rules
from hpcprof.audit.model import GROUPINGS, Audit, GroupRow, Profiled
from hpcprof.audit.policy import Policy
from hpcprof.audit.rows import RowMaker
from hpcprof.audit.selection import Selection
from hpcprof.audit.sources import Progress, no_progress
from hpcprof.audit.table import JobTable, Mask
from hpcprof.audit.totals import AuditTotals
from hpcprof.audit.verdict import verdict
from hpcprof.errors import HpcprofError
from hpcprof.slurm.sacct import DUMP_COMMAND
from hpcprof.text import plural
from hpcprof.units import format_core_hours


@dataclass(frozen=True)
class AuditOptions:
    by: str | None = None  # by default user, or job where the input names no users
    top: int = 50
    fields: Sequence[str] = ()
    selection: Selection = field(default_factory=Selection)
    policy: Policy = field(default_factory=Policy)
    # With None, sacct is asked for all jobs if there is no source, and for the profiled jobs if
    # the only sources are folders.
    ask_sacct: bool | None = None
    thresholds: Mapping[str, float] | None = None  # of the findings in run folders
    progress: Progress = no_progress
    remedies: Remedies | None = None  # for the fixes of those findings


def audit(sources: Sequence[Path], options: AuditOptions | None = None) -> Audit:
    """``sources`` are dumps, trees of run folders, or ``-`` for standard input."""
    options = options or AuditOptions()
    table, policy = JobTable(), options.policy
    included, profiled, duplicates = _gather(sources, table, options)
    rules = Rules(table, policy)
    totals = AuditTotals(table, rules, included)
    rows = RowMaker(table, rules, profiled)
    jobs = JobRanking(table, rows, included, totals.waste, policy.floor_core_hours)
    rankings = {grouping: totals.ranking(grouping) for grouping in GROUPINGS}
    by = options.by or ("user" if any(row.name for row in rankings["user"]) else "job")
    total, unknown, exempted = totals.total(), totals.unknown(), totals.exempted()
    first_day, last_day = totals.period()
    _note_gaps(table, by, rankings)
    _note_floor(table, by, rankings, int(jobs.under_floor.sum()), policy)
    skipped = table.skipped()
    return Audit(
        by=by,
        verdict=verdict(total, rankings["user"], unknown, exempted, skipped),
        first_day=first_day,
        last_day=last_day,
        total=total,
        rankings=rankings,
        top_jobs=jobs.top(options.top),
        profiled_jobs=jobs.some_jobs(profiled),
        patterns=totals.patterns(),
        weeks=totals.weeks(),
        unknown=unknown,
        flags=totals.flags(),
        exempted=exempted,
        skipped=skipped,
        duplicate_jobs=duplicates,
        currency=policy.currency,
        notes=tuple(table.notes),
        every_job=jobs.every_job,
        worst_jobs_of=jobs.worst_of,
    )


def _nothing_read(table: JobTable) -> HpcprofError:
    lines = []
    for it in table.skipped()[:5]:
        if it.rows is None:
            lines.append(f"{it.source} {it.reason}")
        else:
            first = f", from line {it.first_line}" if it.first_line else ""
            lines.append(f"{it.source}: {plural(it.rows, 'row')} skipped{first}: {it.reason}.")
    if not table.unreadable:
        lines.append(f"No job could be read. Dump them again with:\n  {DUMP_COMMAND}")
    return HpcprofError("\n".join(lines))


def _gather(
    sources: Sequence[Path], table: JobTable, options: AuditOptions
) -> tuple[Mask, Mapping[int, Profiled], int]:
    """Fills the table. Returns the jobs to include, their run folders, and the count of repeats."""
    folders = [path for path in sources if path != readers.STDIN and path.is_dir()]
    files = [path for path in sources if path not in folders]
    for path in options.progress(files, "Reading dumps"):
        readers.read_file(path, table, options.fields)
    outside = np.zeros(0, np.int64)
    if options.ask_sacct or not sources:
        outside = readers.read_period(options.selection, table, options.progress)
    runs = []
    if folders:
        from hpcprof.audit import runs as run_folders  # slow to load, and often not needed

        for folder in folders:
            runs += run_folders.read_folder(
                folder, table, options.thresholds, options.progress, options.remedies
            )
        runs = run_folders.distinct(runs)
    look_up = bool(runs) and not files and options.ask_sacct is None
    if look_up:
        readers.look_up(run_folders.slurm_ids(runs), table)
    table.adopt_strays()
    if not len(table) and not runs and table.skipped():
        raise _nothing_read(table)
    duplicate = mark_duplicates(table)
    profiled = run_folders.join(runs, table, ~duplicate) if runs else {}
    included = options.selection.chosen(table)
    included[: len(duplicate)] &= ~duplicate
    included[np.setdiff1d(outside, np.array(list(profiled), np.int64))] = False
    if look_up:  # sacct answers for an array's other tasks too
        included &= np.isin(np.arange(len(table)), list(profiled))
    # Duplicates are reported only for dumps, since our own calls to sacct overlap by design.
    return included, profiled, int(duplicate.sum()) if files else 0


def _note_gaps(table: JobTable, by: str, rankings: Mapping[str, Sequence[GroupRow]]) -> None:
    if by != "job" and [row.name for row in rankings[by]] == [None]:
        table.note(f"The input names no {by}. For a dump that does, run:\n  {DUMP_COMMAND}")
    if len(table) and not table.jobs["state"].any():
        table.note("With no State, jobs that were running or were killed cannot be told apart.")
    names = [row.name or "" for ranking in rankings.values() for row in ranking]
    if any(name.endswith("+") for name in names):
        table.note("Names that end in + were cut short, and may stand for several. Use sacct -P.")
    if any("\ufffd" in name for name in names):
        table.note("Names with \ufffd may stand for several. Save the dump as UTF-8.")
    if table.labels["name"].overflowed:
        table.note("There are too many different job names to keep them all.")


def _note_floor(
    table: JobTable, by: str, rankings: Mapping[str, Sequence[GroupRow]], jobs: int, policy: Policy
) -> None:
    count = jobs
    if by != "job":
        count = sum(row.rank is None and row.usage.rated_jobs > 0 for row in rankings[by])
    if count:
        floor = format_core_hours(policy.floor_core_hours)
        table.note(
            f"The ranking leaves out {plural(count, by)} with less waste than the policy's "
            f"floor of {floor}. The totals include them."
        )
