"""A report's tables as DataFrames."""

from __future__ import annotations

import pandas as pd

from hpcprof.report.tables import Table


def to_frame(table: Table) -> pd.DataFrame:
    names, each_row = table.records()
    rows = list(each_row)
    frame = pd.DataFrame(rows, columns=list(names))
    for index, name in enumerate(names):
        values = [row[index] for row in rows]
        kinds = {type(value) for value in values}
        # Left to pandas, one unknown would turn exact counts into rounded floats.
        if kinds == {int, type(None)}:
            frame[name] = pd.array(values, dtype="Int64")
        elif kinds == {bool, type(None)}:
            frame[name] = pd.array(values, dtype="boolean")
        elif kinds == {type(None)}:
            frame[name] = float("nan")  # so that sorting and arithmetic work on it
    return frame
