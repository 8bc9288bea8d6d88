"""The tables of one suite's stored records."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.diagnosis.cases import Case
from benchmarks.diagnosis.scoring import BROKEN, GRADES, RIGHT, Report, Score, score
from benchmarks.tables import print_table

# A smaller gain could be the machine's own noise.
_HELPS_BELOW = 0.9


class Scored(NamedTuple):
    case: Case
    runs: list[Score]
    fixed: list[Score]


def score_stored(cases: Sequence[Case], folder: Path) -> list[Scored]:
    """``folder`` holds CASE/REPEAT/run, and perhaps CASE/REPEAT/fixed."""

    def form(case: Case, name: str) -> list[Score]:
        return [score(case, each) for each in sorted(folder.glob(f"{case.name}/*/{name}"))]

    return [Scored(case, form(case, "run"), form(case, "fixed")) for case in cases]


def print_scores(scored: Sequence[Scored]) -> None:
    recorded = [each for each in scored if each.runs]
    headings = ["First warning", "Grade", "Why"]
    if counted := [_row(each) for each in recorded if not each.case.apart]:
        print_table(["Case", *headings], counted)
    if apart := [[*_row(each), each.case.apart] for each in recorded if each.case.apart]:
        print_table(["Apart from the score", *headings, "Because"], apart)
    if absent := [each.case.name for each in scored if not each.runs]:
        print(f"Not recorded, and so not in the score: {', '.join(absent)}.\n")


def print_totals(suites: dict[str, list[Scored]]) -> None:
    counts = {
        name: Counter(run.grade for each in scored if not each.case.apart for run in each.runs)
        for name, scored in suites.items()
    }
    every = sum(counts.values(), Counter())
    grades = [*GRADES, *[BROKEN] * (BROKEN in every)]
    rows = [
        [name, str(count.total()), *(str(count[grade]) for grade in grades)]
        for name, count in [*counts.items(), *[("All", every)] * (len(counts) > 1)]
    ]
    print_table(["Cases", "Runs", *(grade.capitalize() for grade in grades)], rows)


def print_fixed(scored: Sequence[Scored]) -> None:
    if rows := [_fixed_row(each) for each in scored if each.fixed]:
        headings = ["Seconds", "Core-seconds", "Helps", "The finding", "First warning now"]
        print_table(["With the right advice applied", *headings], rows)


def print_misses(scored: Sequence[Scored]) -> None:
    for case, runs, _ in scored:
        for number, run in enumerate(runs, start=1):
            if run.grade == RIGHT:
                continue
            print(f"{case.name}, run {number}: {'; '.join(filter(None, [run.grade, run.why]))}")
            shown = {"output": run.details, "verdict": run.report and run.report.verdict}
            if run.report and run.report.warnings:
                first = run.report.warnings[0]
                keys = ("id", "source", "message", "evidence", "fix")
                shown = {key: getattr(first, key) for key in keys}
            for key in ("place", "fix", "never"):
                if pattern := getattr(case, key):
                    shown[f"{key} pattern"] = pattern.pattern
            print(*(f"    {key}: {text}" for key, text in shown.items() if text), "", sep="\n")


def _tally(words: Sequence[str]) -> str:
    counts = Counter(filter(None, words)).most_common()
    return ", ".join(word if len(words) == 1 else f"{word} ({count})" for word, count in counts)


def _first_warning(run: Score) -> str:
    if not run.report:
        return "no report"
    failed = ", FAILED" * (run.report.state == "FAILED")
    return next((finding.id for finding in run.report.warnings), "none") + failed


def _row(scored: Scored) -> list[str]:
    columns = zip(*((_first_warning(run), run.grade, run.why) for run in scored.runs), strict=True)
    return [scored.case.name, *map(_tally, columns)]


def _fixed_row(scored: Scored) -> list[str]:
    case, runs, fixed = scored
    before = [run.report for run in runs if run.report]
    after = [run.report for run in fixed if run.report and run.report.state == "COMPLETED"]
    if not before or len(after) < len(fixed):
        return [case.name, "", "", BROKEN, "", ""]
    figures = [
        [statistics.median(getattr(each, key) for each in reports) for reports in (before, after)]
        for key in ("seconds", "core_seconds")
    ]

    def has_it(report: Report) -> bool:
        return any(finding.id in case.ids for finding in report.warnings)

    gone = "gone" if any(map(has_it, before)) else "never given"
    return [
        case.name,
        *(f"{old:.1f} to {new:.1f}" for old, new in figures),
        "yes" if any(new < _HELPS_BELOW * old for old, new in figures) else "no",
        _tally(["still there" if has_it(report) else gone for report in after]),
        _tally([_first_warning(run) for run in fixed]),
    ]
