"""Analyses a stored record with the present code, and grades its first warning."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.diagnosis.cases import Case
from benchmarks.diagnosis.recording import OUTPUT, RESULTS
from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.loading import load_subject
from hpcprof.analysis.model import Finding
from hpcprof.collect.locate import locate

RIGHT, VAGUE, WRONG, FALSE_ALARM = GRADES = ("right", "vague", "wrong", "false alarm")
BROKEN = "did not run"
UNEXPLAINED = "low-efficiency"
NO_WARNING = "none"  # among the ids of a job that it is as fair to leave alone


@dataclass(frozen=True)
class Report:
    verdict: str
    warnings: tuple[Finding, ...]
    state: str | None
    seconds: float  # of an array's longest task
    core_seconds: float  # allocated


@dataclass(frozen=True)
class Score:
    grade: str
    why: str = ""
    report: Report | None = None
    details: str = ""  # what there is to show in place of a report


def read_report(results: Path) -> Report:
    """The record alone decides, since the Slurm that ran the job is gone."""
    subject = load_subject(locate([], results), ask_slurm=False)
    if isinstance(subject, ArraySummary):
        findings = [each.finding for each in subject.findings]
        state, seconds = subject.state, subject.largest("elapsed_seconds")
        hours = subject.core_hours
    else:
        findings, job, hours = subject.findings, subject.run.job, subject.cpu.core_hours
        state, seconds = job.state, job.elapsed_seconds
    warnings = tuple(finding for finding in findings if finding.severity != "info")
    return Report(subject.verdict, warnings, state, seconds or 0.0, 3600 * (hours or 0.0))


def grade(case: Case, warnings: Sequence[Finding]) -> tuple[str, str]:
    """The grade, and what fell short."""
    if not case.ids:
        return (FALSE_ALARM, "") if warnings else (RIGHT, "")
    wanted = f"expected {' or '.join(case.ids)}"
    if not warnings:
        return (RIGHT, "") if NO_WARNING in case.ids else (WRONG, wanted)
    first = warnings[0]
    if first.id not in (*case.ids, UNEXPLAINED):
        return WRONG, wanted
    if case.never and (forbidden := case.never.search(first.fix)):
        return WRONG, f'its fix says "{forbidden[0]}"'
    if first.id not in case.ids:
        return VAGUE, wanted
    place = " ".join(filter(None, [first.source, first.message, first.evidence]))
    checks = (("place", case.place, place), ("fix", case.fix, first.fix))
    missed = [name for name, pattern, text in checks if pattern and not pattern.search(text)]
    return (VAGUE, f"misses the {' and the '.join(missed)}") if missed else (RIGHT, "")


def score(case: Case, folder: Path) -> Score:
    if not any(folder.glob(f"{RESULTS}/*")):
        return Score(BROKEN, "nothing was recorded", details=_output(folder))
    try:
        report = read_report(folder / RESULTS)
    except Exception as error:  # One record that breaks the analysis must not hide the others.
        return Score(WRONG, f"{type(error).__name__} in the report", details=traceback.format_exc())
    if not case.ids and report.state != "COMPLETED":
        return Score(BROKEN, f"a healthy job ended as {report.state}", details=_output(folder))
    return Score(*grade(case, report.warnings), report)


def _output(folder: Path) -> str:
    files = [*folder.glob(OUTPUT), *folder.glob("slurm-*.out")]
    return "\n".join(path.read_text(errors="replace")[-2000:] for path in files)
