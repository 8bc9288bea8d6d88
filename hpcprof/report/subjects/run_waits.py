"""Waits."""

from __future__ import annotations

from hpcprof.analysis.model import Summary
from hpcprof.report.document import Section


def sections(summary: Summary) -> list[Section]:
    return []
