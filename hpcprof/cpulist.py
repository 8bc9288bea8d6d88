"""Lists of CPU numbers as Linux writes them: ``0-3,8``."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_CPUS = 8192


def format_cpu_list(cpus: Iterable[int]) -> str:
    ranges: list[list[int]] = []
    for cpu in sorted(cpus):
        if ranges and ranges[-1][1] == cpu - 1:
            ranges[-1][1] = cpu
        else:
            ranges.append([cpu, cpu])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def parse_cpu_list(text: str) -> tuple[int, ...]:
    cpus: set[int] = set()
    for part in filter(None, text.strip().split(",")):
        low, _, high = part.partition("-")
        if int(high or low) >= _MOST_CPUS:
            raise ValueError(f"there is no CPU {high or low}")
        cpus.update(range(int(low), int(high or low) + 1))
    return tuple(sorted(cpus))
