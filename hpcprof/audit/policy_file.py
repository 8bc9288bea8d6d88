"""Reads a policy from YAML."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpcprof import yamlfile
from hpcprof.audit.dump import values
from hpcprof.audit.policy import Exemptions, PartitionPolicy, Policy, WasteThresholds
from hpcprof.units import UNIT_SECONDS
from hpcprof.yamlfile import YamlValue

_SPAN = re.compile(
    r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)"
)
_NAME = re.compile(r"[^\s,]+")
_ALIASES = {
    "exemptions": "exempt",
    "floor": "floor_core_hours",
    "minwastedcorehours": "floor_core_hours",
    "mincorehours": "floor_core_hours",
    "cost": "cost_per_core_hour",
    "user": "users",
    "account": "accounts",
    "partition": "partitions",
    "gpu": "gpu_jobs",
    "memorybound": "memory_bound_jobs",
}


def load_policy(path: Path) -> Policy:
    readers = {
        "thresholds": lambda entry: WasteThresholds(**_thresholds(entry)),
        "exempt": _exemptions,
        "floor_core_hours": _amount,
        "currency": YamlValue.text,
        "note_template": YamlValue.path,
        "cooling_off": _span,
        "partitions": _partitions,
        **_settings(),
    }
    return Policy(**_read(yamlfile.load(path), readers))


def _settings() -> dict[str, Callable[[YamlValue], Any]]:
    """Those that a partition may change, besides the thresholds."""
    return {
        **dict.fromkeys(("cost_per_core_hour", "cost_per_gpu_hour", "cost_per_gib_hour"), _amount),
        **dict.fromkeys(("maxrss_includes_cache", "gpuutil_works"), YamlValue.flag),
    }


def _partitions(entry: YamlValue) -> tuple[PartitionPolicy, ...]:
    found = []
    for names, changes in entry.pairs().items():
        settings = _read(changes, {"thresholds": _thresholds, **_settings()})
        thresholds = settings.pop("thresholds", {})
        found += [PartitionPolicy(name, thresholds, settings) for name in _NAME.findall(names)]
    return tuple(found)


def _read(entry: YamlValue, readers: Mapping[str, Callable[[YamlValue], Any]]) -> dict[str, Any]:
    aliases = {alias: key for alias, key in _ALIASES.items() if key in readers}
    return {key: readers[key](value) for key, value in entry.mapping(readers, aliases).items()}


def _thresholds(entry: YamlValue) -> dict[str, float]:
    readers = {
        "cpu_efficiency": _fraction,
        "zero_cpu_cores": _amount,
        "serial_min_cpus": _amount,
        "min_cpus_per_node": _amount,
        "memory_efficiency": _fraction,
        "min_unused_memory": _size,
        "time_efficiency": _fraction,
        "min_unused_time": _span,
        "min_elapsed": _span,
        "memory_bound_per_cpu": _size,
        "gpu_efficiency": _fraction,
        "zero_gpu_use": _fraction,
        "cores_per_gpu": _amount,
        "lost_share": _fraction,
        "repeated_losses": _amount,
    }
    return _read(entry, readers)


def _exemptions(entry: YamlValue) -> Exemptions:
    readers = {
        "shorter_than": _span,
        "gpu_jobs": YamlValue.flag,
        "memory_bound_jobs": YamlValue.flag,
        **dict.fromkeys(("users", "accounts", "partitions", "qos"), _names),
    }
    return Exemptions(**_read(entry, readers))


def _amount(entry: YamlValue) -> float:
    if entry.number() < 0 or entry.text().strip().endswith("%"):
        raise entry.error(f"expected a number that is 0 or more, not '{entry.text()}'.")
    return entry.number()


def _fraction(entry: YamlValue) -> float:
    """50, 50% and 0.5 are all the same."""
    share = entry.number()
    if share > 1 and "%" not in entry.text():
        share /= 100
    if not 0 <= share <= 1:
        raise entry.error(f"expected a share such as 50% or 0.5, not '{entry.text()}'.")
    return share


def _size(entry: YamlValue) -> float:
    word = entry.text().strip()
    size = values.amount(word.encode())
    if not size >= 0 or (size and word[-1].isdigit()):
        raise entry.error(f"expected a size with its unit, such as 4G or 500M, not '{word}'.")
    return size


def _span(entry: YamlValue) -> float:
    word = entry.text().strip().lower()
    if match := _SPAN.fullmatch(word):
        return float(match[1]) * UNIT_SECONDS[match[2][0]]
    if word == "0":
        return 0
    # A bare 10, or 1:00, could be in any unit.
    if re.fullmatch(r"(\d+-)?\d+:\d\d:\d\d", word):
        return values.duration(word.encode())
    raise entry.error(f"expected a time with its unit, such as 10m, 1h or 01:30:00, not '{word}'.")


def _names(entry: YamlValue) -> tuple[str, ...]:
    return tuple(name for item in entry.items() for name in _NAME.findall(item.text()))
