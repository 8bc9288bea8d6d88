"""What changed between two runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from hpcprof.analysis.model import Finding


@dataclass(frozen=True)
class ComparedRun:
    label: str  # its job id, or its file's name
    name: str | None
    state: str | None
    cpus: int | None
    verdict: str


@dataclass(frozen=True)
class Change:
    before: float | None
    after: float | None
    difference: float | None  # after minus before
    ratio: float | None  # after over before
    better: bool | None  # None when unknown, or too small to tell from noise


@dataclass(frozen=True)
class LineChange:
    file: str
    function: str
    source: str | None  # as it is now, or as it was if removed
    before_source: str | None
    before_line: int | None
    after_line: int | None
    status: Literal["same", "moved", "edited", "added", "removed"]
    seconds: Change
    hits: Change
    cores_busy: Change
    idle_core_seconds: Change


@dataclass(frozen=True)
class Comparison:
    verdict: str
    before: ComparedRun
    after: ComparedRun
    elapsed_seconds: Change
    cpu_efficiency: Change
    cpu_seconds: Change
    core_hours: Change
    idle_core_seconds: Change
    peak_memory_bytes: Change
    lines: tuple[LineChange, ...]  # the largest change in seconds first
    # Warnings of the first run only, of the second only, and of both.
    resolved_findings: tuple[Finding, ...]
    new_findings: tuple[Finding, ...]
    remaining_findings: tuple[Finding, ...]
    notes: tuple[str, ...]
