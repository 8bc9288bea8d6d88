"""Dates, as the local clock's reading in seconds since 1970: sacct prints no time zone."""

from __future__ import annotations

import calendar
import math
import re
import time
from datetime import datetime

import numpy as np

from hpcprof.audit.dump import values
from hpcprof.audit.dump.cells import Cells, Scanner
from hpcprof.audit.table import Floats

_LATEST = 2**32 - 1
_SPREADSHEET_DAYS_TO_1970 = 25569
_CLOCK = re.compile(r"[T ,-]+(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([AP]M)?(?:Z|[+-][\d:]+)?$")
_SLASHED = re.compile(r"(\d\d?)/(\d\d?)/\d\d")
_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def from_unix(seconds: float) -> int:
    return calendar.timegm(time.localtime(seconds)) if 0 < seconds < _LATEST - 86400 else 0


class DateReader:
    """Reads 01/02/2026 only once some other date in the dump has shown which part is the day."""

    def __init__(self) -> None:
        self._day_first: bool | None = None

    def read(self, cells: Cells) -> Floats:
        scan = Scanner(cells)
        year, digits = scan.number(4)
        usual = (digits == 4) & (year > 1970) & (year < 2106)
        parts = []
        for mark, lowest, highest in zip(
            "--T::", (1, 1, 0, 0, 0), (12, 31, 23, 59, 59), strict=True
        ):
            usual &= scan.take(mark)
            part, digits = scan.number(2)
            usual &= (digits == 2) & (part >= lowest) & (part <= highest)
            parts.append(part)
        month, day, hour, minute, second = parts
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]").astype(np.int64) + day - 1
        if self._day_first is None:
            cells[~usual].distinct(self._learn_order)
        seconds = ((days * 24 + hour) * 60 + minute) * 60.0 + second
        return scan.result(seconds, usual, self._read_one)

    def _learn_order(self, cell: bytes) -> None:
        if (match := _SLASHED.match(values.text(cell))) and max(map(int, match.groups())) > 12:
            self._day_first = int(match[1]) > 12

    def _read_one(self, cell: bytes) -> float:
        word = values.text(cell).upper()
        if word in ("", "UNKNOWN", "NONE"):
            return math.nan
        if re.fullmatch(r"\d{9,10}", word):  # SLURM_TIME_FORMAT=%s
            return from_unix(int(word))
        if re.fullmatch(r"[345]\d{4}(?:[.,]\d+)?", word):
            return round((float(word.replace(",", ".")) - _SPREADSHEET_DAYS_TO_1970) * 86400)
        clock = _CLOCK.search(word)
        seconds = self._midnight(word[: clock.start()] if clock else word)
        if clock and seconds > 0:
            hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
            if clock[4]:
                hour = hour % 12 + 12 * (clock[4] == "PM")
            seconds += (hour * 60 + minute) * 60 + second
        return seconds if 0 < seconds < _LATEST else values.UNREADABLE

    def _midnight(self, day: str) -> int:
        formats: tuple[str, ...] = _FORMATS
        if re.match(r"\d\d?\.\d", day) or (_SLASHED.match(day) and self._day_first):
            formats = ("%d %m %Y", "%d %m %y")
        elif _SLASHED.match(day):
            formats = () if self._day_first is None else ("%m %d %Y", "%m %d %y")
        for layout in formats:
            try:
                parsed = datetime.strptime(re.sub(r"[-/., ]+", " ", day), layout)
            except ValueError:
                continue
            return calendar.timegm(parsed.timetuple())
        return 0
