"""Core by time heat maps. Each is a small PNG: a week on 128 CPUs is too many cells for SVG."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.timeline import rate
from hpcprof.collect.model import Floats, Node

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


@dataclass(frozen=True)
class HeatMaps:
    overview: HeatMap | None  # a row a node, where there are too many to show each in full
    nodes: list[HeatMap]


def heat_maps(nodes: Sequence[Node], seconds: float) -> HeatMaps:
    cpus = max(1, sum(len(node.cpu_ids) for node in nodes))
    columns = max(_FEWEST_COLUMNS, min(_COLUMNS, _CELLS_A_PAGE // cpus))
    edges = np.linspace(0, seconds, columns + 1)
    maps = []
    for node in nodes:
        if node.samples is not None and node.cpu_ids:
            busy = [rate(node.samples, c, edges) for c in node.samples.per_cpu_seconds.T]
            if np.isfinite(busy).any():
                rows = tuple(f"CPU {cpu}" for cpu in node.cpu_ids)
                maps.append(HeatMap(node.name, rows, np.array(busy)))
    return HeatMaps(_overview(nodes, seconds) if len(nodes) > _FULL_WIDTH_NODES else None, maps)


def _overview(nodes: Sequence[Node], seconds: float) -> HeatMap:
    edges = np.linspace(0, seconds, _COLUMNS + 1)
    busy = np.full((len(nodes), _COLUMNS), np.nan)
    for row, node in zip(busy, nodes, strict=True):
        if node.samples is not None and node.allocated_cpus:
            cores = rate(node.samples, node.samples.cpu_seconds, edges)
            row[:] = cores / node.allocated_cpus
    return HeatMap("each node", tuple(node.name for node in nodes), busy)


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
