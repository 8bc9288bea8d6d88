"""Any subject's report, as one string."""

from hpcprof.analysis.comparison import Comparison
from hpcprof.audit.model import Audit
from hpcprof.report import formats
from hpcprof.report.document import Document, ReportOptions, Section
from hpcprof.report.subjects import audit, comparison, jobs, model


def document_of(subject, sort=None):
    if isinstance(subject, Document):
        return subject
    if isinstance(subject, Comparison):
        return comparison.document(subject)
    if isinstance(subject, Audit):
        return audit.document(subject, top=5)
    return model.of_all(subject) if isinstance(subject, list) else jobs.document(subject, sort)


def render(subject, format, stream=None, sort=None, **options):
    return "".join(
        formats.render(document_of(subject, sort), format, ReportOptions(**options), stream)
    )


def holding(*blocks):
    """A document of one section."""
    return Document("Title", None, (), "", [Section("Section", blocks)])
