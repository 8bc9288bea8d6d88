"""Reads one dump, which may be several joined together, into the table."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from hpcprof.audit.dump import columns, json_jobs, stream
from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.dump.fixed import FixedWidth
from hpcprof.audit.dump.job_records import JobRecordBuilder
from hpcprof.audit.dump.layout import Layout, from_fields, from_header, is_decoration
from hpcprof.audit.dump.repair import MAX_ROW_LINES, split_rows
from hpcprof.audit.dump.stream import UnreadableDump
from hpcprof.audit.table import JobTable
from hpcprof.slurm.sacct import DUMP_COMMAND

MAX_TITLE_LINES = 1000
_JOB_ID = re.compile(rb"job[ _]?id")


def read_dump(file: io.BufferedReader, table: JobTable, fields: Sequence[str] = ()) -> None:
    """Raises UnreadableDump at a fault. The jobs before the fault stay in the table."""
    pieces = stream.text_pieces(file)
    head = next(pieces)
    pieces = itertools.chain([head], pieces)
    start = json_jobs.START.search(head)
    if start and not next(_headers(head[: start.start()]), None):
        batches = json_jobs.batches(pieces, table)
    else:
        batches = _TextDump(table, fields).batches(stream.whole_lines(pieces))
    builder = JobRecordBuilder(table)
    try:
        for batch in batches:
            builder.add(batch)
    finally:
        builder.finish()


def _headers(content: bytes) -> Iterator[tuple[int, int, Layout]]:
    """Where each header line starts and ends, and the layout of the rows below it."""
    end = 0
    for match in _JOB_ID.finditer(content.lower()):
        if match.start() < end:
            continue
        start = content.rfind(b"\n", 0, match.start()) + 1
        end = content.find(b"\n", start) + 1 or len(content)
        line = content[start:end].rstrip(b"\r\n")
        following = content[end : end + 8 * len(line)].split(b"\n")[:-1]
        if layout := from_header(line, following):
            yield start, end, layout


class _TextDump:
    def __init__(self, table: JobTable, fields: Sequence[str]) -> None:
        self._table, self._fields = table, fields
        self._layout: Layout | None = None
        self._held = b""
        self._line = 1  # the number of the first line that has not been read

    def batches(self, pieces: Iterator[bytes]) -> Iterator[RowBatch]:
        while True:
            try:
                piece = next(pieces)
            except StopIteration:
                break
            except UnreadableDump:
                yield from self._rows(self._held)
                raise
            yield from self._sections(self._held + piece)
        if self._layout is None:
            raise self._no_header(self._held)
        yield from self._rows(self._held)

    def _sections(self, content: bytes) -> Iterator[RowBatch]:
        """Holds the last row back, since the next piece may have more of it."""
        section, done = [], 0
        for start, end, layout in _headers(content):
            self._use_fields(content[done:start])
            # Headers and titles become empty lines, so that the rows keep their line numbers.
            section += [self._without_titles(content[done:start], layout), b"\n"]
            done = end
            if layout != self._layout:
                self._layout = self._layout or _checked(layout)
                yield from self._rows(b"".join(section))
                section, self._layout = [], _checked(layout)
        content = b"".join([*section, content[done:]])
        self._use_fields(content)
        if self._layout is None:
            if content.count(b"\n") > MAX_TITLE_LINES or len(content) > stream.MAX_LINE_BYTES:
                raise self._no_header(content)
            self._held = content
            return
        starts = (start for start, line in _last_lines(content) if self._layout.is_row(line))
        cut = next(starts, 0 if content.count(b"\n") < MAX_ROW_LINES else len(content))
        if len(content) - cut > stream.MAX_LINE_BYTES:
            cut = len(content)
        self._held = content[cut:]
        yield from self._rows(content[:cut])

    def _use_fields(self, content: bytes) -> None:
        if self._layout is None and self._fields:
            lines = content.split(b"\n", MAX_TITLE_LINES)[:-1]
            layout = next(filter(None, (from_fields(self._fields, line) for line in lines)), None)
            self._layout = layout and _checked(layout)

    def _without_titles(self, content: bytes, announced: Layout) -> bytes:
        """Blanks the lines between a header and the last thing before it that may be a row."""
        end = len(content)
        for start, line in _last_lines(content):
            if self._layout.may_be_data(line) if self._layout else announced.is_row(line):
                break
            end = start
        return content[:end] + b"\n" * content.count(b"\n", end)

    def _rows(self, content: bytes) -> Iterator[RowBatch]:
        if self._layout is None or content.isspace() or not content:
            pass
        elif isinstance(self._layout, FixedWidth):
            yield self._fixed_rows(content, self._layout)
        else:
            yield split_rows(content, self._line, self._layout, self._table)
        self._line += content.count(b"\n")

    def _fixed_rows(self, content: bytes, layout: FixedWidth) -> RowBatch:
        rows, numbers = [], []
        place = layout.names.index(columns.id_column(layout.names))
        lines, index = content.split(b"\n")[:-1], 0
        while index < len(lines):
            number, line, index = self._line + index, lines[index], index + 1
            if len(line) <= layout.ends[-1]:
                line, index = layout.whole_row(lines, index - 1)
            cells = layout.cells(line)
            if cells and cells[place][:1].isdigit():
                rows.append(cells)
                numbers.append(number)
            elif not is_decoration(line):
                self._table.skip("not lined up with the columns", line=number)
        return RowBatch.of(layout.names, rows, np.array(numbers, np.int64))

    def _no_header(self, content: bytes) -> UnreadableDump:
        if self._fields:
            return UnreadableDump(
                f"has no row with the {len(self._fields)} columns of --fields. "
                "Give the list that sacct's --format had, in the same order and with any widths, "
                "as in JobName%30."
            )
        if not content.strip():
            return UnreadableDump(f"is empty. Dump the jobs with:\n  {DUMP_COMMAND}")
        return UnreadableDump(
            "has no header with a JobID column. If sacct ran with -n, name the columns, as in "
            f"--fields JobID,User,State,AllocCPUS,Elapsed,TotalCPU. Or dump it again with:\n"
            f"  {DUMP_COMMAND}"
        )


def _checked(layout: Layout) -> Layout:
    if problem := columns.lacking(layout.names):
        raise UnreadableDump(problem)
    return layout


def _last_lines(content: bytes) -> Iterator[tuple[int, bytes]]:
    """The last MAX_ROW_LINES lines, the last one first, each with the offset of its start."""
    end = len(content) - 1
    for _ in range(MAX_ROW_LINES):
        if end < 0:
            return
        start = content.rfind(b"\n", 0, end) + 1
        yield start, content[start:end]
        end = start - 1
