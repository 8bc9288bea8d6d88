"""A note for each user, written to a file for staff to send."""

from __future__ import annotations

import textwrap
import traceback
from collections.abc import Collection, Container, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from hpcprof.audit import reasons
from hpcprof.audit.model import Audit, Scope, Usage
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.policy import Policy
from hpcprof.audit.resources import JUDGED, format_hours
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic
from hpcprof.report.cells import cost
from hpcprof.text import listed, plural, printable
from hpcprof.textfile import read_text
from hpcprof.units import format_bytes, format_core_hours, format_duration, format_percent

USUAL_TEMPLATE = Path(__file__).with_name("user_note.txt.j2")
_WIDTH = 74
_SCOPES = {
    "account": "under account {}",
    "partition": "in partition {}",
    "qos": "with QOS {}",
    "cluster": "on cluster {}",
    "state": "whose state is {}",
    "job": "that we picked by their ids",
    "source": "that hpcprof recorded",
}


def _file_name(user: str) -> str:
    return quote(user, safe="@").replace(".", "%2E", user.startswith("."))[:200] + ".txt"


class _Wrapped(str):
    """Lines of the template's own making, whose breaks are kept."""


def _paragraph(text: str, indent: int = 0, hang: int | None = None) -> _Wrapped:
    lines = textwrap.wrap(
        " ".join(map(printable, text.split())),
        _WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent if hang is None else hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return _Wrapped("".join(f"{line}\n" for line in lines))


def _is_worth_a_note(usage: Usage, resource: str, floor: float) -> bool:
    return usage.reaches(floor, resource) and (resource != "lost" or usage.lost_jobs > 0)


def _wastes_nothing(usage: Usage) -> bool:
    """As far as is known, and enough is known."""
    memory = usage.wastes.get("memory")
    return not (
        usage.over_aim
        or usage.patterns
        or usage.lost_jobs
        or usage.unrated_gpu_hours
        or usage.unrated_core_hours > (usage.core_hours or 0)
        or usage.core_hours_for_memory > (usage.core_hours or 0) / 2
        or (memory and (usage.memory_efficiency or 0) < memory.aim)
        or usage.cpu_efficiency is None
    )


def _scope(scope: Scope) -> str:
    """Worded to follow "your jobs"."""
    parts = [words.format(" or ".join(scope[it])) for it, words in _SCOPES.items() if it in scope]
    return listed(parts) if parts else ""


def _used(usage: Usage, scope: Scope) -> str:
    used = reasons.shares_used(usage)
    return f"{'These' if scope else 'Your'} jobs used {listed(used)}." if used else ""


def _remarks(usage: Usage) -> Iterator[str]:
    much = 0.1 * (usage.core_hours or 0)
    if usage.core_hours_beside_gpus > much:
        yield "We do not count the cores that wait beside a GPU."
    if usage.core_hours_for_memory > much:
        yield "We do not count the cores that a job holds only for their memory."
    if usage.unrated_gpu_hours:
        yield f"We cannot see how {format_hours('gpu', usage.unrated_gpu_hours)} were used."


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
            finalize=lambda value: printable(value) if type(value) is str else value,
        )
        environment.filters.update(
            percent=format_percent,
            size=format_bytes,
            duration=format_duration,
            core_hours=format_core_hours,
            cost=lambda figure: cost(figure, policy.currency),
            hours=lambda figure, resource: format_hours(resource, figure),
            plural=plural,
            paragraph=_paragraph,
            wrapped=partial(textwrap.wrap, break_long_words=False, break_on_hyphens=False),
        )
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise HpcprofError(f"{self._path}, line {error.lineno}: {error.message}") from None
        # One that knows only CPU time cannot word a note to a user who has no CPU efficiency.
        named = jinja2.meta.find_undeclared_variables(environment.parse(source))
        self._knows_all_wastes = "wastes" in named
        self._knows_scope = "scope" in named

    def users_of(self, audit: Audit, only: Container[str] | None = None) -> list[str]:
        """Those with some known waste that reaches the policy's floor."""
        resources = JUDGED if self._knows_all_wastes else ("cpu",)
        return [
            row.name
            for row in audit.rankings["user"]
            if row.name and (only is None or row.name in only)
            if any(_is_worth_a_note(row.usage, it, audit.floor_core_hours) for it in resources)
        ]

    def write(self, audit: Audit, folder: Path, users: Collection[str] | None = None) -> str:
        """Returns what to tell the person who will send them."""
        users = set(self.users_of(audit) if users is None else users)
        notes = {folder / _file_name(user): note for user, note in self._notes(audit, users)}
        folder.mkdir(parents=True, exist_ok=True)
        for path, note in notes.items():
            atomic.replace_file(str(path), note.encode())
        done = f"wrote {plural(len(notes), 'note')} to {folder}."
        if older := set(folder.glob("*.txt")) - notes.keys():
            done += f" It also holds {plural(len(older), 'older file')}, not from this audit."
        if not self._knows_all_wastes:
            done += (
                f" {self._path} does not use `wastes`, so it may thank someone who wastes GPUs or"
                " memory. Start again from --print-note-template."
            )
        if audit.scope and not self._knows_scope:
            done += (
                f" {self._path} does not use `scope`, so its notes do not say that they cover only"
                " some of a user's jobs."
            )
        return done

    def _notes(self, audit: Audit, users: Container[str]) -> Iterator[tuple[str, str]]:
        for row in audit.rankings["user"]:
            if row.name is None or row.name not in users:
                continue
            usage, advised = row.usage, audit.advice_for(row.name)
            variables = {
                "user": row.name,
                "rank": row.rank,
                "usage": usage,
                "cluster": audit.total,
                "target": self._policy.thresholds.cpu_efficiency,
                "first_day": audit.first_day,
                "last_day": audit.last_day,
                "jobs": tuple(job for job, _ in advised),
                "advice": [(job, advice) for job, advice in advised if advice.sentences],
                "wastes": usage.over_aim,
                "scope": _scope(audit.scope),
                "thanked": not audit.scope
                and _wastes_nothing(usage)
                and not any(it.sentences for _, it in advised),
                "used": _used(usage, audit.scope),
                "endings": reasons.endings(usage) if usage.lost_jobs else "",
                "remarks": list(_remarks(usage)),
                "patterns": [
                    {
                        "id": kind.id,
                        "title": kind.title,
                        "fix": f"{kind.fix} {kind.caution}".strip(),
                        "jobs": usage.patterns[kind.id],
                    }
                    for kind in KINDS
                    if kind.id in usage.patterns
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
