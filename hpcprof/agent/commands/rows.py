"""Runs added up into rows, of which there are a bounded number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hpcprof.agent.commands.runs import CommandRun
from hpcprof.record.command_files import ANY_VARIANT, CommandRow, SpanRow
from hpcprof.record.spans import MOST_SPANS, joined

_MOST_ROWS = 300
_MOST_VARIANTS = 6  # more are the names of its inputs, and not subcommands
OTHER_COMMANDS = "(other commands)"


class _Key(NamedTuple):
    name: str
    place: tuple[str, int] | None
    rule: str | None
    variant: str


class _Sums:
    def __init__(self, run: CommandRun) -> None:
        self.command = run.command
        self.runs = 0
        self.cpu_seconds = self.leading_seconds = self.leading_cpu_seconds = self.lived = 0.0
        self.peak_memory_bytes = 0
        self.spans: list[SpanRow] = []

    def add(self, run: CommandRun, start: float, end: float) -> None:
        self.runs += 1
        self.lived += end - start
        self.cpu_seconds += run.cpu_seconds
        self.leading_seconds += run.leading_seconds
        self.leading_cpu_seconds += run.leading_cpu_seconds
        self.peak_memory_bytes = max(self.peak_memory_bytes, run.peak_memory_bytes or 0)
        self.spans.append(SpanRow(start, end, end - start))
        if len(self.spans) > 4 * MOST_SPANS:
            self.spans = joined(self.spans)

    def copy(self) -> _Sums:
        other = object.__new__(_Sums)
        vars(other).update(vars(self), spans=list(self.spans))
        return other


class CommandRows:
    def __init__(self, origin: float) -> None:
        self._origin = origin
        self._ended: dict[_Key, _Sums] = {}
        self._variants: dict[_Key, set[str]] = defaultdict(set)

    def add_ended(self, run: CommandRun) -> None:
        self._add(self._ended, self._key(run), run)

    def rows(
        self, living: Iterable[CommandRun], whole_since: float | None, interval: float
    ) -> list[CommandRow]:
        """Since ``whole_since`` the kernel has told of every run, and before it only long ones."""
        every, copied = dict(self._ended), set()
        for run in living:
            if (key := self._key(run)) in every and key not in copied:
                every[key] = every[key].copy()
            copied.add(key)
            self._add(every, key, run)
        rows = []
        for key, sums in every.items():
            spans = joined(sums.spans)
            # Runs longer than the time in which none was told of cannot have hidden in it.
            blind = interval if whole_since is None else min(whole_since - self._origin, interval)
            told = whole_since is not None and whole_since - self._origin <= spans[0].start_seconds
            file, line = key.place or (None, None)
            rows.append(
                CommandRow(
                    name=key.name,
                    variant=key.variant,
                    command=None if key.name == OTHER_COMMANDS else sums.command,
                    file=file,
                    line=line,
                    rule=key.rule,
                    runs=sums.runs,
                    all_runs_seen=told or sums.lived / sums.runs >= blind,
                    cpu_seconds=round(sums.cpu_seconds, 4),
                    leading_seconds=round(max(sums.leading_seconds, 0.0), 4),
                    leading_cpu_seconds=round(max(sums.leading_cpu_seconds, 0.0), 4),
                    peak_memory_bytes=sums.peak_memory_bytes or None,
                    spans=[SpanRow(*(round(max(at, 0.0), 3) for at in span)) for span in spans],
                )
            )
        return rows

    def _key(self, run: CommandRun) -> _Key:
        source = run.source
        place, rule = (source.script_line, source.launched_as) if source else (None, None)
        program = _Key(run.name, place, rule, ANY_VARIANT)
        if len(self._ended) >= _MOST_ROWS and program not in self._variants:
            return _Key(OTHER_COMMANDS, None, None, "")
        variants = self._variants[program]
        if len(variants) < _MOST_VARIANTS:
            variants.add(run.variant)
        return program._replace(variant=run.variant) if run.variant in variants else program

    def _add(self, sums: dict[_Key, _Sums], key: _Key, run: CommandRun) -> None:
        start = max(run.start - self._origin, 0.0)
        end = max((run.seen_at if run.end is None else run.end) - self._origin, start)
        (sums.get(key) or sums.setdefault(key, _Sums(run))).add(run, start, end)
