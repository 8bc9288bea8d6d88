"""The fix for a serial line, where it or a line that calls it shows a well-known library."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.wording import where

_FIXES = (
    (r"DataLoader\(|\bin (enumerate\()?\w*loader\b", "Set num_workers on the DataLoader at {}"),
    (
        r"\b(cross_val\w+|\w+SearchCV|RandomForest\w+|ExtraTrees\w+)\(",
        "Pass n_jobs=-1 to scikit-learn at {}",
    ),
    (r"\.fit(_\w+)?\(", "Give the model at {} more cores (n_jobs=-1, if it takes that)"),
    (
        r"\.apply\(.*axis=1|\.iter(rows|tuples)\(",
        "Rewrite {} with whole-column operations, which are far faster than a call for each row",
    ),
    (r"\.read_csv\(", 'At {}, read with engine="pyarrow" or keep the data as Parquet'),
    (r"\.to_csv\(", "At {}, write Parquet instead of CSV"),
)


def library_fix(path: Sequence[Line]) -> str | None:
    """``path`` runs from the outermost caller to the serial line."""
    # Only the last line counts: an earlier import led into the user's own code, which is slow.
    if path and re.match(r"\s*(import|from) ", path[-1].source or ""):
        return f"Do more work in each job, since the import at {where(path[-1])} cannot be parallel"
    for line in reversed(path):
        for pattern, fix in _FIXES:
            if re.search(pattern, line.source or ""):
                return fix.format(where(line))
    return None
