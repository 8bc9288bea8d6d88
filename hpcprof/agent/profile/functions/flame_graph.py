"""A flame graph of call paths. py-spy draws only what one run of it saw."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from hpcprof.probe.message import Function, Path
from hpcprof.text import printable
from hpcprof.units import format_duration

_WIDTH, _ROW, _HEADING = 1200, 18, 30  # pixels
_CHARACTER = 7.3
_NARROWEST = 0.5


def flame_graph(paths: Sequence[tuple[Path, float]]) -> str:
    """``paths`` are sorted. Callers are drawn above what they call."""
    total = sum(seconds for _, seconds in paths)
    boxes = list(_boxes(paths, total))
    height = _HEADING + _ROW * (1 + max((depth for _, depth, _, _ in boxes), default=0))
    heading = (
        f"py-spy: {format_duration(total)} of wall time, summed over processes and threads. "
        "Python is orange, and compiled code blue."
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            'font-family="monospace" font-size="12" style="background:white">',
            f'<text x="4" y="18">{escape(heading)}</text>',
            *(_draw(*box, total) for box in boxes),
            "</svg>\n",
        ]
    )


def _boxes(
    paths: Sequence[tuple[Path, float]], total: float
) -> Iterator[tuple[Function, int, float, float]]:
    """Each call with its depth, and its start and length in seconds."""
    pending = [(paths, 0, 0.0)]
    while pending:
        callees, depth, start = pending.pop()
        for head, members in groupby(callees, key=lambda item: item[0][depth : depth + 1]):
            group = list(members)
            seconds = sum(each for _, each in group)
            if head and seconds / total * _WIDTH >= _NARROWEST:
                yield head[0], depth, start, seconds
                pending.append((group, depth + 1, start))
            start += seconds


def _draw(function: Function, depth: int, start: float, seconds: float, total: float) -> str:
    file, line, name = function
    x, y, width = start / total * _WIDTH, _HEADING + depth * _ROW, seconds / total * _WIDTH
    place = f"{file}:{line}" if line else file
    label = printable(f"{name} ({os.path.basename(place)})")[: int(width / _CHARACTER - 0.5)]
    title = printable(f"{name} ({place}): {format_duration(seconds)}, {seconds / total:.1%}")
    hue = (20 if file.endswith((".py", ">")) else 190) + zlib.crc32(label.encode()) % 25
    return (
        f'<g><title>{escape(title)}</title><rect x="{x:.1f}" y="{y}" width="{width:.1f}" '
        f'height="{_ROW}" fill="hsl({hue},85%,72%)" stroke="white" stroke-width="0.5"/>'
        f'<text x="{x + 3:.1f}" y="{y + 13}">{escape(label if len(label) > 2 else "")}</text></g>'
    )
