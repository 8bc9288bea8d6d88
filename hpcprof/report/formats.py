"""Any document in any format. A renderer is loaded only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO

from hpcprof.errors import HpcprofError
from hpcprof.report.document import Document, ReportOptions
from hpcprof.report.render import data


def render(
    document: Document,
    format: str,
    options: ReportOptions | None = None,
    stream: IO[str] | None = None,
) -> Iterable[str]:
    """In parts. ``stream`` is where text will be shown, which sets its width and colours."""
    options = options or ReportOptions()
    if options.table is not None:
        _check_table(document, format, options.table)
    if format == "json" and options.table is None:
        return data.as_json(document)
    if format in ("json", "csv"):
        records = document.tables[options.table or document.main_table].records()
        return data.table_as(format, records, options.top)
    if format == "html":
        from hpcprof.report.render.html import as_page

        return [as_page(document)]
    if format == "markdown":
        from hpcprof.report.render.markdown import as_markdown

        return [as_markdown(document, options)]
    from hpcprof.report.render.text import as_text

    return [as_text(document, options, stream)]


def _check_table(document: Document, format: str, name: str) -> None:
    if format == "html":
        raise HpcprofError("--table does not apply to html. Leave it out, or use --format csv.")
    if name not in document.tables:
        raise HpcprofError(
            f"this report has no table '{name}'. It has: {', '.join(sorted(document.tables))}."
        )
