"""Reports as single HTML files that work offline, by mail and with scripts off."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.comparison import Comparison
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.report.html.array import render_array
from hpcprof.report.html.comparison import render_comparison
from hpcprof.report.html.run import render_run
from hpcprof.report.html.study import render_study

if TYPE_CHECKING:
    from hpcprof.audit.model import Audit

__all__ = ["render", "render_audit"]


def render(subject: Summary | ArraySummary | Study | Comparison) -> str:
    if isinstance(subject, Summary):
        return render_run(subject)
    if isinstance(subject, ArraySummary):
        return render_array(subject)
    if isinstance(subject, Study):
        return render_study(subject)
    return render_comparison(subject)


def render_audit(audit: Audit) -> str:
    # The other pages have no need of the audit package.
    from hpcprof.report.html.audit import audit_page

    return audit_page(audit)
