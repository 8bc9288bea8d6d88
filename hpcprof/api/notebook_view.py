"""A monitored block in a notebook's cell, in the notebook's own colours."""

from __future__ import annotations

from html import escape

import numpy as np

from hpcprof.api.block import MonitoredBlock
from hpcprof.text import plural
from hpcprof.units import format_duration

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 520, 100, 64, 18
_MOST_COLUMNS = 260


def block_html(block: MonitoredBlock) -> str:
    sentence = f"<p>{escape(block.sentence())}</p>"
    return f"<div>{sentence}{_chart(block) if len(block.samples) > 1 else ''}</div>"


def _chart(block: MonitoredBlock) -> str:
    """Cores busy over time, inside a frame whose empty part is the idle cores."""
    times = [0.0, *(sample.seconds for sample in block.samples)]
    cpu = [0.0, *(sample.cpu_seconds for sample in block.samples)]
    edges = np.linspace(0, block.wall_seconds, min(len(block.samples), _MOST_COLUMNS) + 1)
    busy = np.diff(np.interp(edges, times, cpu)) / np.diff(edges)
    heights = _HEIGHT * (1 - np.minimum(busy / block.cpus, 1))
    ends = edges[1:] * _WIDTH / block.wall_seconds
    outline = "".join(f"V{y:.1f}H{x:.1f}" for x, y in zip(ends, heights, strict=True))
    box = (-_LEFT, -_MARGIN // 2, _LEFT + _WIDTH + 2, _HEIGHT + 2 * _MARGIN)
    return (
        f'<svg viewBox="{" ".join(map(str, box))}" width="{box[2]}" style="max-width:100%" '
        'role="img" aria-label="Cores busy over time" font-size="12" fill="currentColor">'
        f'<path d="M0 {_HEIGHT}{outline}V{_HEIGHT}Z" fill="#3987e5"/>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#888"/>'
        f'<text x="-6" y="5" text-anchor="end">{plural(block.cpus, "core")}</text>'
        f'<text x="-6" y="{_HEIGHT + 3}" text-anchor="end">0</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 15}" text-anchor="end">'
        f"{format_duration(block.wall_seconds)}</text></svg>"
    )
