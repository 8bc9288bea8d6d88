"""Reads the table of remedies: the built-in one, with a site's entries laid over it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcprof.yamlfile import YamlValue

PLACEHOLDERS = ("cpus", "number", "program", "where", "loop")


@dataclass(frozen=True)
class Entry:
    name: str
    # All of these that are given must hold.
    programs: tuple[str, ...] = ()
    command: re.Pattern[str] | None = None
    source: re.Pattern[str] | None = None
    # One of these must hold, if any is given.
    line: re.Pattern[str] | None = None
    made_by: re.Pattern[str] | None = None
    libraries: tuple[str, ...] = ()
    # What sets the number of its workers.
    count: tuple[str, ...] = ()
    every_core: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    bound_to: tuple[str, ...] = ()
    already: re.Pattern[str] | None = None
    fix: str | None = None
    in_a_loop: str | None = None
    then: str | None = None
    launcher: bool = False
    passes: str | None = None
    threads: re.Pattern[str] | None = None
    past_the_gil: str | None = None
    start_up_seconds: float | None = None

    @property
    def advises(self) -> bool:
        return bool(self.fix or self.then or self.count)

    @property
    def is_about_code(self) -> bool:
        """It is about what a program is doing, and not about the program as a whole."""
        return bool(self.line or self.made_by or self.libraries)


@cache
def built_in() -> Mapping[str, Entry]:
    # Imported here, so that the report of a healthy job does not wait for yaml.
    from hpcprof import yamlfile

    return laid_over({}, [yamlfile.load(Path(__file__).with_name("remedies.yaml"))])


def laid_over(table: Mapping[str, Entry], layers: Iterable[YamlValue]) -> Mapping[str, Entry]:
    """A known entry keeps its place and its other keys. New ones go first, and so win."""
    for layer in layers:
        read = {
            name: _entry(value, table.get(name, Entry(name)))
            for name, value in layer.pairs().items()
        }
        table = {**{name: read[name] for name in read if name not in table}, **table, **read}
    return table


def _entry(value: YamlValue, base: Entry) -> Entry:
    keys = value.mapping(_READERS)
    entry = replace(base, **{k.replace("-", "_"): _READERS[k](v) for k, v in keys.items()})
    if not entry.programs and (entry.made_by or entry.threads):
        entry = replace(entry, programs=("python",))
    if not (entry.programs or entry.command or entry.is_about_code):
        entry = replace(entry, programs=(entry.name,))
    if not (entry.advises or entry.past_the_gil or entry.start_up_seconds):
        raise value.error("this entry gives no advice. Add `fix:` with a sentence.")
    if entry.launcher and not entry.fix:
        raise value.error("a launcher needs a `fix`. Add one.")
    if bool(entry.threads) != bool(entry.past_the_gil):
        raise value.error("`threads` and `past-the-gil` go together. Give both or neither.")
    return entry


def _words(value: YamlValue) -> tuple[str, ...]:
    return tuple(word for item in value.items() for word in item.text().split())


def _counts(value: YamlValue) -> tuple[str, ...]:
    for word in _words(value):
        if not re.fullmatch(r"-\S+|[\w.]+[=(]", word):
            raise value.error(f"write '{word}' as an option (-t), a keyword (n=) or a call (f().")
    return _words(value)


def _pattern(value: YamlValue) -> re.Pattern[str]:
    try:
        return re.compile(value.text(), re.MULTILINE)
    except (re.error, OverflowError) as error:
        raise value.error(
            f"this is not a regular expression ({error}). Put \\ before a bracket that is text."
        ) from None


def _sentence(value: YamlValue) -> str:
    text = " ".join(value.text().split()).removesuffix(".")
    try:
        fields = [field[1:] for field in Formatter().parse(text) if field[1] is not None]
        if all(name in PLACEHOLDERS and not (spec or how) for name, spec, how in fields):
            return text
    except ValueError:
        pass
    known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
    raise value.error(f"braces can hold only {known}. Double those that are text.")


def _seconds(value: YamlValue) -> float:
    if value.number() <= 0:
        raise value.error("expected a number of seconds above 0.")
    return value.number()


_READERS: dict[str, Callable[[YamlValue], Any]] = {
    **dict.fromkeys(("programs", "libraries", "every-core", "variables", "bound-to"), _words),
    **dict.fromkeys(("command", "source", "line", "made-by", "already", "threads"), _pattern),
    **dict.fromkeys(("fix", "in-a-loop", "then", "past-the-gil"), _sentence),
    "count": _counts,
    "launcher": lambda value: value.flag(),
    "passes": lambda value: value.text(),
    "start-up-seconds": _seconds,
}
