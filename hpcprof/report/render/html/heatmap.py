"""Core by time heat maps. Each is a small PNG: a week on 128 CPUs is too many cells for SVG."""

from __future__ import annotations

import base64
import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcprof.collect.model import Floats
from hpcprof.report.document import CpuUse
from hpcprof.report.render.html.axes import Axis, time_axis

# One hue from clear to solid reads the same on a light or dark page, and to any colour vision.
# timeline.js reads a cell's value back from its opacity, and knows a gap by its grey.
_HUE, _GAP = (38, 120, 212), (128, 128, 128)
_LEVELS = 50
_COLUMNS, _FEWEST_COLUMNS = 480, 24
_CELLS_A_PAGE = 400_000
_FULL_WIDTH_NODES = 4


@dataclass(frozen=True, eq=False)
class HeatMap:
    title: str
    rows: tuple[str, ...]  # top first
    busy: Floats  # 0 to 1, or NaN for a gap

    @property
    def image(self) -> str:
        return "data:image/png;base64," + base64.b64encode(_png(self.busy)).decode()

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.busy).any())

    @property
    def height(self) -> int:
        """In pixels: one a row at least, or the browser would drop some."""
        rows = len(self.rows)
        return min(14 * rows, max(128, min(4 * rows, 256), rows))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """As many row labels as fit, each with its percentage from the top."""
        step = 1
        while step * self.height / len(self.rows) < 14:
            step *= 2
        count = len(self.rows)
        return [(round(100 * (i + 0.5) / count, 2), self.rows[i]) for i in range(0, count, step)]


class HeatMaps(NamedTuple):
    axis: Axis
    overview: HeatMap | None  # a row a node, where there are too many to show each in full
    nodes: list[HeatMap]


def heat_maps(use: CpuUse) -> HeatMaps:
    columns = max(_FEWEST_COLUMNS, min(_COLUMNS, _CELLS_A_PAGE // max(1, len(use.cores))))
    overview = HeatMap(*use.overview(_COLUMNS))
    return HeatMaps(
        time_axis(use.seconds),
        overview if len(overview.rows) > _FULL_WIDTH_NODES else None,
        [HeatMap(*grid) for grid in use.grids(columns)],
    )


def _png(busy: Floats) -> bytes:
    levels = np.where(np.isfinite(busy), np.rint(np.clip(busy, 0, 1) * _LEVELS), _LEVELS + 1)
    # Each row of a PNG starts with its filter type, and 0 is none.
    pixels = np.pad(levels.astype(np.uint8), ((0, 0), (1, 0)))
    opacities = [round(255 * level / _LEVELS) for level in range(_LEVELS + 1)]
    chunks = (
        (b"IHDR", struct.pack(">IIBBBBB", busy.shape[1], busy.shape[0], 8, 3, 0, 0, 0)),
        (b"PLTE", bytes(_HUE * (_LEVELS + 1) + _GAP)),
        (b"tRNS", bytes([*opacities, 140])),
        (b"IDAT", zlib.compress(pixels.tobytes())),
        (b"IEND", b""),
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
