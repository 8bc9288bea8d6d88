"""The part of a comparison that shows what the user changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from hpcprof.analysis.edits import Edits, FileChange
from hpcprof.report.cells import Places, number
from hpcprof.report.document import Document, Paragraph, Section
from hpcprof.report.tables import Column, Table
from hpcprof.text import listed, plural
from hpcprof.units import format_bytes, format_duration

_USUAL_LINES = 24
_REQUESTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "nodes": ("Nodes", number),
    "tasks": ("Tasks", number),
    "cpus": ("CPUs", number),
    "gpus": ("GPUs", number),
    "memory_bytes": ("Memory", format_bytes),
    "time_limit_seconds": ("Time limit", format_duration),
}


def with_edits(comparison: Document, edits: Edits, *, in_full: bool) -> Document:
    """They follow the totals, which they explain."""
    totals, *rest = comparison.sections
    sections = [totals, _request(edits), _files(edits, in_full), *rest]
    return replace(comparison, sections=sections)


def _request(edits: Edits) -> Section:
    columns = (
        Column("", lambda each: _REQUESTS[each.name][0], kind="label"),
        Column("Before", lambda each: _REQUESTS[each.name][1](each.before)),
        Column("After", lambda each: _REQUESTS[each.name][1](each.after)),
    )
    table = Table("request_changes", edits.request, columns, "name before after")
    return Section("Changes to the request", [table])


def _files(edits: Edits, in_full: bool) -> Section:
    fields = "file before_file added_lines removed_lines diff"
    table = Table("source_changes", edits.files, fields=fields)
    return Section("Changes to the script and the sources", [*_paragraphs(edits, in_full), table])


def _paragraphs(edits: Edits, in_full: bool) -> Iterator[Paragraph]:
    changed = [path for each in edits.files for path in (each.file, each.before_file)]
    places = Places([*changed, *edits.unchanged_files, *edits.unpaired_files])
    for change in edits.files:
        yield from _diff(change, places, in_full)
    if edits.unchanged_files:
        yield Paragraph(f"{listed([places.of(f) for f in edits.unchanged_files])}.", "Unchanged:")
    if edits.unpaired_files and (edits.files or edits.unchanged_files):
        names = listed([places.of(path) for path in edits.unpaired_files])
        yield Paragraph(f"{names}.", "Seen in one run only:")


def _diff(change: FileChange, places: Places, in_full: bool) -> Iterator[Paragraph]:
    lines = change.diff.removesuffix("\n").split("\n")[2:]
    shown = lines if in_full else lines[:_USUAL_LINES]
    was = f", against {places.of(change.before_file)}" * (change.before_file != change.file)
    counts = f"{plural(change.added_lines, 'line')} added and {change.removed_lines:,} removed{was}"
    yield Paragraph("\n".join([counts, *shown]), f"{places.of(change.file)}:")
    if more := len(lines) - len(shown):
        yield Paragraph(f"--all shows its other {plural(more, 'line')}.", tone="faint")
