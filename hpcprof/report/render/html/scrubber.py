"""The figures that timeline.js points and selects with."""

from __future__ import annotations

import math

from hpcprof.collect.model import Floats
from hpcprof.report.charts import Scrubber

_MOST_SHARES = 30_000  # of lines in steps of time, at about 20 bytes each


def data(scrubber: Scrubber) -> dict[str, object]:
    timeline, lines = scrubber.slices
    most = _MOST_SHARES // len(lines)
    return {
        "cpus": scrubber.cpus,
        "edges": _numbers(timeline.edges, 9),
        "cores": _numbers(timeline.cores_mean),
        "lowest": _numbers(timeline.cores_min),
        "highest": _numbers(timeline.cores_max),
        "memory": _numbers(timeline.memory_bytes),
        "gpu": _numbers(timeline.gpu_busy),
        "lines": [
            [
                [share.index, _round(share.seconds, 6), _round(share.cpu_seconds, 6)]
                for share in shares[:most]
                if share.index < len(scrubber.lines)
            ]
            for shares in lines
        ],
    }


def _numbers(values: Floats, digits: int = 6) -> list[float | None]:
    return [_round(value, digits) for value in values.tolist()]


def _round(value: float, digits: int) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
