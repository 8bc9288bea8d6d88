"""A note for each user, written to a file for staff to send."""

from __future__ import annotations

import textwrap
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from hpcprof.audit.model import Audit
from hpcprof.audit.policy import Policy
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic
from hpcprof.report.cells import cost
from hpcprof.text import plural, printable
from hpcprof.textfile import read_text
from hpcprof.units import format_bytes, format_core_hours, format_duration, format_percent

USUAL_TEMPLATE = Path(__file__).with_name("user_note.txt.j2")


def _file_name(user: str) -> str:
    return quote(user, safe="@").replace(".", "%2E", user.startswith("."))[:200] + ".txt"


class Notes:
    def __init__(self, policy: Policy) -> None:
        """Reads the template, so that a mistake in it shows before the slow work."""
        self._policy, self._path = policy, policy.note_template or USUAL_TEMPLATE
        source = read_text(self._path)
        environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            finalize=lambda value: printable(value) if isinstance(value, str) else value,
        )
        environment.filters.update(
            percent=format_percent,
            size=format_bytes,
            duration=format_duration,
            core_hours=format_core_hours,
            cost=lambda figure: cost(figure, policy.currency),
            plural=plural,
            wrapped=partial(textwrap.wrap, break_long_words=False, break_on_hyphens=False),
        )
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise HpcprofError(f"{self._path}, line {error.lineno}: {error.message}") from None

    def write(self, audit: Audit, folder: Path) -> str:
        """One for each ranked user. Returns what to tell the person who will send them."""
        notes = {folder / _file_name(user): note for user, note in self._notes(audit)}
        folder.mkdir(parents=True, exist_ok=True)
        for path, note in notes.items():
            atomic.replace_file(str(path), note.encode())
        done = f"wrote {plural(len(notes), 'note')} to {folder}."
        if older := set(folder.glob("*.txt")) - notes.keys():
            return f"{done} It also holds {plural(len(older), 'older file')}, not from this audit."
        return done

    def _notes(self, audit: Audit) -> Iterator[tuple[str, str]]:
        for row in audit.rankings["user"]:
            if row.name is None or row.rank is None:
                continue
            variables = {
                "user": row.name,
                "rank": row.rank,
                "usage": row.usage,
                "cluster": audit.total,
                "target": self._policy.thresholds.cpu_efficiency,
                "first_day": audit.first_day,
                "last_day": audit.last_day,
                "jobs": audit.worst_jobs_of(row.name),
                "patterns": [
                    {"title": kind.title, "fix": kind.fix, "jobs": row.usage.patterns[kind.id]}
                    for kind in audit.patterns
                    if kind.id in row.usage.patterns
                ],
            }
            try:
                yield row.name, self._template.render(variables)
            except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
                frames = traceback.extract_tb(error.__traceback__)
                lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
                where = f", line {lines[-1]}" if lines else ""
                raise HpcprofError(
                    f"{self._path}{where}: {error}. A note can use {', '.join(variables)}."
                ) from None
