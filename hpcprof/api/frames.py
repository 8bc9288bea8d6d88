"""A report's tables as DataFrames."""

from __future__ import annotations

import pandas as pd

from hpcprof.report.table import Table


def to_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame(list(table.rows), columns=list(table.columns))
    for index, name in enumerate(table.columns):
        values = [row[index] for row in table.rows]
        kinds = {type(value) for value in values}
        # Left to pandas, one unknown would turn exact counts into rounded floats.
        if kinds == {int, type(None)}:
            frame[name] = pd.array(values, dtype="Int64")
        elif kinds == {bool, type(None)}:
            frame[name] = pd.array(values, dtype="boolean")
        elif kinds == {type(None)}:
            frame[name] = float("nan")  # so that sorting and arithmetic work on it
    return frame
