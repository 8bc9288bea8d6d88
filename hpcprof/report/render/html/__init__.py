"""Draws a document as one HTML file that works offline, by mail and with scripts off."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from hpcprof import __version__
from hpcprof.report.cells import Places, function_name
from hpcprof.report.document import Document, Section
from hpcprof.report.render.html import charts, heatmap, listings, scrubber
from hpcprof.report.render.html.highlight import highlight_line
from hpcprof.report.tables import Table, part_of
from hpcprof.text import plural, printable, printable_lines
from hpcprof.units import format_duration

_HERE = Path(__file__).parent
_CODE_IN_PROSE = re.compile(r"(`[^`]+`|(?<=\n).+|(?<![^\s(])--[a-z][\w-]*(?:=\S*\w)?)")


def as_page(document: Document) -> str:
    script = _static("page.js", "readings.js", "format.js", "lines.js", "timeline.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # The browser runs this one script and fetches nothing, whatever a job's text holds.
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    shell = {
        "policy": Markup(policy),
        "script": script,
        "style": _static("page.css", "charts.css", "code.css"),
        "dark_style": _static("dark.css"),
        "version": __version__,
    }
    return _environment().get_template("page.html").render(shell=shell, document=document)


def _static(*names: str) -> Markup:
    return Markup("".join((_HERE / "static" / name).read_text(encoding="utf-8") for name in names))


def _as_text(value: object) -> object:
    """Autoescape deals with markup; this deals with control characters and undecodable bytes."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable_lines(value)
    return value


def _prose(text: str) -> Markup:
    """A sentence whose `quoted` words, --options and further lines are set as code."""
    code, parts = Markup("<code>{}</code>"), _CODE_IN_PROSE.split(printable_lines(text))
    return Markup().join(code.format(p.strip("`")) if i % 2 else p for i, p in enumerate(parts))


def _slug(words: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", printable(words).lower()))


def _section_id(section: Section) -> str:
    return next((table.name for table in section.tables if table.name), _slug(section.title))


def _items_on_page(table: Table) -> Sequence[Any]:
    """Whichever column of times the reader sorts by, the top of the table must be the true top."""
    kept = {id(item): item for item in table.in_order[: table.most]}
    for column in table.columns if len(kept) < len(table.items) else ():
        if column and column.bar == "time":
            pairs = zip(column.values(table.items), table.items, strict=True)
            longest = sorted(pairs, key=lambda pair: -(pair[0] or 0))[: table.most // 4]
            kept |= {id(item): item for _, item in longest}
    return list(kept.values())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        duration=format_duration,
        file_name=Places(()).of,
        function_name=function_name,
        heat_maps=heatmap.heat_maps,
        highlight=highlight_line,
        items_on_page=_items_on_page,
        kind=lambda block: type(block).__name__,
        listings=listings.lay_out,
        per_cent=lambda value, full=1: round(100 * part_of(value, full), 2),
        plot=charts.plot,
        plural=plural,
        printable_lines=lambda text: printable_lines(text.expandtabs(4)),
        prose=_prose,
        scrubber_data=scrubber.data,
        section_id=_section_id,
        slug=_slug,
    )
    return environment
