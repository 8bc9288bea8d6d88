"""Any report in any format."""

from __future__ import annotations

from typing import IO

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.errors import HpcprofError
from hpcprof.report.blocks import Block, Paragraph
from hpcprof.report.document import document
from hpcprof.report.export import to_csv, to_json
from hpcprof.report.layout import lay_out
from hpcprof.report.options import Options
from hpcprof.report.speedscope import speedscope
from hpcprof.report.table import Table
from hpcprof.report.tables import Subject, table_makers
from hpcprof.report.written import array, comparison, run, study


def render(
    subject: Subject, format: str, options: Options | None = None, stream: IO[str] | None = None
) -> str:
    """``stream`` is where text will be shown, which sets its width, colours and characters."""
    options = options or Options()
    _check_table(subject, format, options.table)
    if format == "json":
        return to_json(
            _table(subject, options) if options.table else document(subject, options.sort)
        )
    if format == "csv":
        return to_csv(_table(subject, options))
    if format == "speedscope":
        if not isinstance(subject, Summary):
            raise HpcprofError("speedscope shows one run. Name one task or run of these.")
        return to_json(speedscope(subject), indent=None)
    # The rest load rich or Jinja, which would only slow the formats above.
    if format == "html":
        from hpcprof.report import html

        return html.render(subject)
    return lay_out(_blocks(subject, options), format, stream)


def _check_table(subject: Subject, format: str, name: str | None) -> None:
    if name is None:
        return
    if format in ("html", "speedscope"):
        raise HpcprofError(
            f"--table does not apply to {format}. Leave it out, or use --format csv."
        )
    if name not in (known := table_makers(subject)):
        raise HpcprofError(f"this report has no table '{name}'. It has: {', '.join(known)}.")


def _table(subject: Subject, options: Options) -> Table:
    makers = table_makers(subject, options.sort)
    table = makers[options.table or _main_table(subject, options) or next(iter(makers))]()
    return Table(table.columns, table.rows[: options.top])


def _main_table(subject: Subject, options: Options) -> str | None:
    if not isinstance(subject, Summary):
        return None
    if subject.code.functions and (options.sort or not subject.code.lines):
        return "functions"
    return "lines" if subject.code.lines else "job"


def _blocks(subject: Subject, options: Options) -> list[Block]:
    if isinstance(subject, Summary):
        sections = run.sections(subject, options)
    elif isinstance(subject, ArraySummary):
        sections = array.sections(subject, options)
    elif isinstance(subject, Study):
        sections = study.sections(subject, options)
    else:
        sections = comparison.sections(subject, options)
    return list(sections.blocks(options)) or [Paragraph(f"The {options.table} table is empty.")]
