"""Advice as changes to the options that a script has, so that they still agree with each other."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from hpcprof.slurm.options import MEMORY_OPTIONS, Options, count
from hpcprof.slurm.tasks import most_nodes, most_tasks
from hpcprof.slurm.values import format_memory, format_time_limit, parse_memory, parse_time_limit

_SIGNAL_LEAD_SECONDS = 60  # where --signal names none


class NodeShare(NamedTuple):
    """What the job will have on its fullest node."""

    cpus: int
    gpus: int | None


def restated(advice: dict[str, str], asked: Options, node: NodeShare) -> dict[str, str]:
    """Each option that must change, with its value as the script would spell it."""
    wanted = advice | _layout(advice, asked)
    if memory := next((name for name in MEMORY_OPTIONS if name in advice), None):
        wanted |= _memory(memory, wanted.pop(memory), asked, node)
    if "time" in advice:
        del wanted["time"]
        wanted |= _time(advice["time"], asked)
    if "cpus-per-task" in advice and "cpus-per-gpu" in asked and node.gpus:
        del wanted["cpus-per-task"]
        wanted["cpus-per-gpu"] = str(math.ceil(node.cpus / node.gpus))
    if "cpus-per-task" in advice and (count(asked, "mincpus") or 0) > node.cpus:
        wanted["mincpus"] = str(node.cpus)
    return {name: value for name, value in wanted.items() if _changes(name, value, asked, wanted)}


def _layout(advice: dict[str, str], asked: Options) -> dict[str, str]:
    if not advice.keys() & {"nodes", "ntasks"}:
        return {}
    tasks = int(advice.get("ntasks") or most_tasks(asked))
    nodes = min(int(advice.get("nodes") or most_nodes(asked)), tasks)
    layout = {"nodes": str(nodes)} if "nodes" in asked else {}
    if (per_node := count(asked, "ntasks-per-node")) and ("nodes" in asked or tasks < per_node):
        layout["ntasks-per-node"] = str(math.ceil(tasks / nodes))
    return layout


def _memory(name: str, value: str, asked: Options, node: NodeShare) -> dict[str, str]:
    """sbatch refuses two kinds of memory option, so the script's kind is kept."""
    units = dict(zip(MEMORY_OPTIONS, (1, node.cpus, node.gpus or 1), strict=True))
    own = next((name for name in MEMORY_OPTIONS if name in asked), name)
    size, was = (
        format_memory(parse_memory(value) * units[name] / units[own]),
        asked.get(own) or "0G",
    )
    if was[-1].isdecimal() and parse_memory(was):
        return {own: str(parse_memory(size) >> 20)}
    size += "B" * was.upper().endswith("B")
    return {own: size.lower() if was.islower() else size}


def _time(value: str, asked: Options) -> dict[str, str]:
    seconds, was = parse_time_limit(value) or 0, asked.get("time") or ""
    limit = parse_time_limit(was) if was else None
    # The signal usually stops the work, so the work must be over before it is due.
    if signal := asked.get("signal"):
        lead = signal.partition("@")[2]
        longer = seconds + (int(lead) if lead.isdecimal() else _SIGNAL_LEAD_SECONDS)
        seconds = min(longer, limit) if limit and seconds <= limit else longer
    times = {"time": _time_like(seconds, was)}
    if (least := asked.get("time-min")) and (parse_time_limit(least) or 0) > seconds:
        times["time-min"] = _time_like(seconds, least)
    return times


def _time_like(seconds: int, example: str) -> str:
    minutes = math.ceil(seconds / 60)
    hours, days = minutes // 60, minutes // 1440
    if example.isdecimal():
        return str(minutes)
    if re.fullmatch(r"\d+:\d+", example):
        return f"{minutes}:00"
    if re.fullmatch(r"\d+:\d+:\d+", example):
        width = min(example.index(":"), 2)
        return f"{hours:0{width}}:{minutes % 60:02}:00"
    if re.match(r"\d+-", example):
        fields = [f"{days:0{example.index('-')}}-{hours % 24:02}", f"{minutes % 60:02}", "00"]
        return ":".join(fields[: max(example.count(":"), bool(minutes % 60)) + 1])
    return format_time_limit(seconds)


def _changes(name: str, value: str, asked: Options, wanted: dict[str, str]) -> bool:
    if name == "ntasks" and name not in asked:
        others = {key: value for key, value in wanted.items() if key != name}
        return int(value) != most_tasks(asked | others)
    parse = {"tim": parse_time_limit, "mem": parse_memory}.get(name[:3], str)
    was = asked.get(name)
    return not was or parse(was) != parse(value)
