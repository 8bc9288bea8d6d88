"""From sources to an audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcprof.audit import sources as readers
from hpcprof.audit.alike import Alike
from hpcprof.audit.duplicates import mark_duplicates
from hpcprof.audit.job_ranking import JobRanking
from hpcprof.audit.later_jobs import usage_since
from hpcprof.audit.measures import Rules
from hpcprof.audit.model import GROUPINGS, Audit, GroupRow, Order, Profiled, Scope
from hpcprof.audit.policy import Policy
from hpcprof.audit.rows import RowMaker
from hpcprof.audit.running import rate_running
from hpcprof.audit.selection import Selection
from hpcprof.audit.sources import Progress, no_progress
from hpcprof.audit.table import JobTable, Mask
from hpcprof.audit.totals import AuditTotals
from hpcprof.audit.verdict import largest_waste, verdict
from hpcprof.errors import HpcprofError
from hpcprof.slurm.sacct import DUMP_COMMAND
from hpcprof.text import plural
from hpcprof.units import format_core_hours

if TYPE_CHECKING:
    from hpcprof.analysis.remedies import Remedies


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
    # One of RESOURCES. With None, ranks go by CPU time and the report by the largest waste.
    rank: str | None = None


def audit(sources: Sequence[Path], options: AuditOptions | None = None) -> Audit:
    """``sources`` are dumps, trees of run folders, or ``-`` for standard input."""
    options = options or AuditOptions()
    if options.selection.clip and (options.ask_sacct or not sources) and not options.selection.jobs:
        since, _ = options.selection.period(datetime.now())
        options = replace(options, selection=replace(options.selection, since=since))
    table, policy, rank = JobTable(), options.policy, options.rank or "cpu"
    included, profiled, duplicates = _gather(sources, table, options)
    rules = Rules(table, policy, options.selection.window)
    alike = Alike(table)
    alike.mark_repeated_losses(rules, included)
    groupings = [
        name
        for name in GROUPINGS
        if name not in ("qos", "cluster") or name == options.by or len(table.labels[name].texts) > 2
    ]
    totals = AuditTotals(table, rules, included, groupings)
    jobs = JobRanking(table, rules, RowMaker(table, rules, profiled), included, rank)
    rankings = {grouping: totals.ranking(grouping, rank) for grouping in groupings}
    # The input decides, and not the jobs chosen from it, so that an empty period looks like any.
    by = options.by or ("job" if len(table) and not table.jobs["user"].any() else "user")
    total, unknown, exempted = totals.total(), totals.unknown(), totals.exempted()
    lead = options.rank or largest_waste(total)
    first_day, last_day = totals.period()
    _note_gaps(table, by, rankings)
    _note_floor(table, by, rankings, jobs, rank, policy)
    advice = cache(lambda: jobs.advice_by_user(alike, totals.users_over_aim()))
    skipped = table.skipped()
    return Audit(
        by=by,
        verdict=verdict(total, rankings["user"], unknown, exempted, skipped, lead),
        first_day=first_day,
        last_day=last_day,
        total=total,
        rankings=rankings,
        worst_jobs=cache(partial(jobs.top, options.top)),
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
        every_column=jobs.every_column,
        advice_for=lambda user: advice()(user),
        together=totals.together,
        usage_since=partial(usage_since, table, rules, included),
        order=Order(rank, lead),
        clipped=options.selection.clip,
        states=totals.states(),
        running_jobs=jobs.running(),
        floor_core_hours=policy.floor_core_hours,
        scope=_scope(sources, options),
    )


def _scope(sources: Sequence[Path], options: AuditOptions) -> Scope:
    folders = [path != readers.STDIN and path.is_dir() for path in sources]
    if folders and all(folders) and not options.ask_sacct:
        return {**options.selection.scope, "source": ("run folder",)}
    return options.selection.scope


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
    outside, from_dumps, selection = np.zeros(0, np.int64), len(table), options.selection
    if options.ask_sacct or not sources:
        outside = readers.read_period(selection, table, options.progress)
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
        readers.look_up(run_folders.slurm_ids(runs), table, selection.sacct_clusters)
    table.adopt_strays()
    if not len(table) and not runs and table.skipped():
        raise _nothing_read(table)
    duplicate = mark_duplicates(table)
    if selection.jobs and not sources and len(table):
        # sacct has chosen them, and it also knows a task of an array by a number of its own.
        selection = replace(selection, jobs=())
    profiled = run_folders.join(runs, table, ~duplicate) if runs else {}
    included = selection.chosen(table)
    included[: len(duplicate)] &= ~duplicate
    included[[position for position in outside.tolist() if position not in profiled]] = False
    if look_up:  # sacct answers for an array's other tasks too
        included &= np.isin(np.arange(len(table)), list(profiled))
    if len(duplicate) > from_dumps:
        just_asked = np.zeros(len(table), bool)
        just_asked[from_dumps : len(duplicate)] = True
        rate_running(table, included & just_asked & ~table.jobs["live"])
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
    table: JobTable,
    by: str,
    rankings: Mapping[str, Sequence[GroupRow]],
    jobs: JobRanking,
    rank: str,
    policy: Policy,
) -> None:
    if by == "job":
        count = jobs.count_under_floor()
    else:
        count = sum(row.rank is None and row.usage.waste(rank) is not None for row in rankings[by])
    if count:
        floor = format_core_hours(policy.floor_core_hours)
        table.note(
            f"The ranking leaves out {plural(count, by)} with less waste than the policy's "
            f"floor of {floor}. The totals include them."
        )
