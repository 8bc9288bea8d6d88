"""The shell that every page shares: templates, styles and scripts made into one file."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from hpcprof import __version__, units
from hpcprof.report.cells import amount, number, roughly, tenths
from hpcprof.report.html.highlight import highlight_line
from hpcprof.report.html.tables import bar_length
from hpcprof.text import plural, printable, printable_lines

_HERE = Path(__file__).parent
_CODE_IN_PROSE = re.compile(r"(`[^`]+`|(?<![^\s(])--[a-z][\w-]*(?:=\S*\w)?)")


@dataclass(frozen=True)
class Figure:
    """One of the large numbers under the verdict."""

    label: str
    value: str
    detail: str = ""
    fraction: float | None = None
    style: str = "busy"

    @classmethod
    def of_request(
        cls,
        label: str,
        used: float | None,
        requested: float | None,
        format: Callable[[float | None], str],
        style: str,
    ) -> Figure:
        if not requested:
            return cls(label, format(used), "No request recorded")
        fraction = None if used is None else used / requested
        return cls(label, format(used), f"of {format(requested)} requested", fraction, style)


def render_page(template: str, scripts: Sequence[str] = (), **context: object) -> str:
    script = "".join(_static(name) for name in ("page.js", *scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # The browser runs this one script and fetches nothing, whatever a job's text holds.
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    shell = {
        "policy": Markup(policy),
        "script": Markup(script),
        "style": Markup("".join(_static(name) for name in ("page.css", "charts.css", "code.css"))),
        "dark_style": Markup(_static("dark.css")),
        "version": __version__,
    }
    return _environment().get_template(template).render(shell=shell, **context)


def _static(name: str) -> str:
    return (_HERE / "static" / name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """Autoescape deals with markup; this deals with control characters and undecodable bytes."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable_lines(value)
    return value


def _prose(text: str) -> Markup:
    """A sentence whose `quoted` words and --options are set as code."""
    code = Markup("<code>{}</code>")
    parts = _CODE_IN_PROSE.split(printable(text.replace("\n", " ")))
    return Markup().join(code.format(p.strip("`")) if i % 2 else p for i, p in enumerate(parts))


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
        roughly=roughly,
        bar_length=bar_length,
        tenths=tenths,
        count=number,
        hours=amount,
        highlight=highlight_line,
        bytes=units.format_bytes,
        core_time=units.format_core_time,
        duration=units.format_duration,
        percent=units.format_percent,
        plural=plural,
        prose=_prose,
    )
    return environment
