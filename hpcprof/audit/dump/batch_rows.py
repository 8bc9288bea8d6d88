"""Some rows of a batch, read a column at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.cells import Cells, amounts, durations
from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.table import Floats, Ints, JobTable, Mask

_resources = lru_cache(1 << 14)(values.allocation)


class BatchRows:
    def __init__(self, batch: RowBatch, index: Ints, table: JobTable) -> None:
        self.batch, self.index, self.table = batch, index, table
        self.usable: Mask | bool = True  # a skipped row gets no note on its other cells

    def __contains__(self, column: str) -> bool:
        return column in self.batch.cells

    def __getitem__(self, column: str) -> Cells:
        return self.batch.cells[column][self.index]

    def where(self, chosen: Mask) -> BatchRows:
        return BatchRows(self.batch, self.index[chosen], self.table)

    def unknown(self) -> Floats:
        return np.full(len(self.index), np.nan)

    def first_known(
        self, *choices: tuple[str, Callable[[Cells], Floats]], known: Floats | None = None
    ) -> Floats:
        figures = self.unknown() if known is None else known.copy()
        for column, parse in choices:
            lacking = np.isnan(figures)
            if column in self and lacking.any():
                figures[lacking] = parse(self.where(lacking)[column])
        return figures

    def elapsed(self) -> Floats:
        return self.first_known(("elapsed", durations), ("elapsedraw", amounts))

    def optional(self, column: str, parse: Callable[[Cells], Floats]) -> Floats:
        if column not in self:
            return self.unknown()
        return self.checked(column, parse(self[column]))

    def checked(self, column: str, figures: Floats) -> Floats:
        unreadable = (figures < 0) | (figures > values.LARGEST)
        if (unreadable & self.usable).any():
            dates = " Write dates as 2026-01-31T09:00:00." * (column in ("submit", "start", "end"))
            name = columns.READ[column]
            self.table.note(f"Some values of {name} are unclear, and count as unknown.{dates}")
        figures[unreadable] = np.nan
        return figures

    def resources(self, column: str) -> Floats:
        """The figures of values.allocation, a row of the result each."""
        if column not in self:
            return np.full((6, len(self.index)), np.nan)
        return self[column].each(_resources).reshape(-1, 6).T


def cpu_seconds(rows: BatchRows) -> Floats:
    if "totalcpu" in rows:
        return durations(rows["totalcpu"])
    user = durations(rows["usercpu"])
    if "systemcpu" not in rows:
        rows.table.note("With no TotalCPU, UserCPU stands in, which leaves out system time.")
        return user
    system = durations(rows["systemcpu"])
    return np.where((user < 0) | (system < 0), values.UNREADABLE, user + system)
