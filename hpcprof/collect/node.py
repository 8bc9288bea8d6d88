"""Reads one node's folder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from hpcprof.collect.cpulog import read_samples
from hpcprof.collect.files import Fields, as_number, read_bytes, read_json
from hpcprof.collect.model import Affinity, Cgroup, Gpu, Node, Process
from hpcprof.cpulist import parse_cpu_list
from hpcprof.errors import HpcprofError
from hpcprof.masking import masked_text
from hpcprof.record import layout
from hpcprof.text import plural

_READ_CLOSELY = (
    "wait_seconds",
    "read_bytes",
    "write_bytes",
    "thread_cpu_seconds",
    "voluntary_switches",
)
_THREAD_STATES = ("running_threads", "sleeping_threads", "blocked_threads")


def read_node(
    folder: Path, name: str, allocated_cpus: int, entry: Fields, notes: list[str]
) -> tuple[Node, Fields]:
    """The node and its raw state. What cannot be read is left out and told in ``notes``."""
    state, log = Fields(None), b""
    try:
        state = Fields(read_json(folder, layout.NODES, name, layout.NODE_STATE))
    except HpcprofError as error:
        notes.append(f"Node {name}'s processes are unknown: {error}")
    try:
        log = read_bytes(folder, layout.NODES, name, layout.CPU_LOG) or b""
    except HpcprofError as error:
        notes.append(f"Node {name}'s CPU log was left out: {error}")
    samples, cpu_ids, damaged = read_samples(log, state.child("latest"))
    if damaged:
        notes.append(f"Skipped {plural(damaged, 'damaged row')} in node {name}'s CPU log.")
    notes += state.texts("notes")
    cgroup = state.child("cgroup")
    node = Node(
        name=name,
        allocated_cpus=allocated_cpus,
        samples=samples,
        complete=bool(state.flag("complete")),
        cpu_ids=cpu_ids,
        machine_cpus=state.integer("machine_cpus"),
        smt_siblings=tuple(
            tuple(map(int, _numbers(group)))
            for group in state.items("smt_siblings")
            if isinstance(group, list)
        ),
        peak_memory_bytes=state.integer("peak_memory_bytes"),
        oom_kills=state.integer("oom_kills"),
        processes=tuple(_process(name, fields) for fields in state.children("processes")),
        omitted_processes=state.integer("omitted_processes") or 0,
        gpus=tuple(_gpu(fields) for fields in state.children("gpus")),
        cgroup=_cgroup(cgroup, state) if cgroup.raw else None,
        offered_cpus=min(entry.integer("offered_cpus") or allocated_cpus, allocated_cpus),
        memory_bytes=entry.integer("memory_bytes"),
        agent_memory_bytes=state.integer("agent_memory_bytes"),
    )
    return node, state


def _numbers(values: Iterable[object]) -> list[float]:
    return [number for value in values if (number := as_number(value)) is not None]


def _process(node: str, fields: Fields) -> Process:
    variables = fields.child("variables").raw
    inspected = fields.number("inspected_cpu_seconds") or 0.0
    if (
        unread := bool(fields.flag("unread"))
        and inspected < (fields.number("cpu_seconds") or 0) / 2
    ):
        unknown = _READ_CLOSELY + _THREAD_STATES * ((fields.integer("max_threads") or 1) > 1)
        fields = Fields({key: value for key, value in fields.raw.items() if key not in unknown})
    return Process(
        node=node,
        pid=fields.integer("pid") or 0,
        parent_pid=fields.integer("parent_pid") or 0,
        name=fields.text("name") or "",
        command=masked_text(fields.text("command") or ""),
        start_seconds=fields.number("start_seconds") or 0.0,
        end_seconds=fields.number("end_seconds") or 0.0,
        cpu_seconds=fields.number("cpu_seconds") or 0.0,
        system_seconds=fields.number("system_seconds") or 0.0,
        inspected_cpu_seconds=fields.number("inspected_cpu_seconds"),
        exited=fields.flag("exited") is not False,
        forked=bool(fields.flag("forked")),
        outside=bool(fields.flag("outside")),
        unread=unread,
        step=fields.text("step"),
        rank=fields.integer("rank"),
        mpi=fields.flag("mpi"),
        peak_rss_bytes=fields.integer("peak_rss_bytes"),
        wait_seconds=fields.number("wait_seconds"),
        read_bytes=fields.integer("read_bytes"),
        write_bytes=fields.integer("write_bytes"),
        max_threads=fields.integer("max_threads") or 1,
        running_threads=fields.number("running_threads"),
        sleeping_threads=fields.number("sleeping_threads"),
        blocked_threads=fields.number("blocked_threads"),
        thread_cpu_seconds=tuple(_numbers(fields.items("thread_cpu_seconds"))),
        voluntary_switches=fields.integer("voluntary_switches"),
        affinity=tuple(filter(None, map(_affinity, fields.items("affinity")))),
        variables={name: value for name, value in variables.items() if isinstance(value, str)},
    )


def _affinity(pair: object) -> Affinity | None:
    match pair:
        case [since, str(cpus)] if (seconds := as_number(since)) is not None:
            try:
                return Affinity(seconds, parse_cpu_list(cpus))
            except ValueError:
                pass
    return None


def _gpu(fields: Fields) -> Gpu:
    return Gpu(
        index=fields.integer("index") or 0,
        name=fields.text("name") or "GPU",
        memory_total_bytes=fields.integer("memory_total_bytes"),
        busy_mean=fields.number("busy_mean"),
        memory_peak_bytes=fields.integer("memory_peak_bytes"),
    )


def _cgroup(fields: Fields, state: Fields) -> Cgroup:
    return Cgroup(
        version=fields.integer("version") or 0,
        cpu_seconds=fields.number("cpu_seconds"),
        memory_peak_bytes=fields.integer("memory_peak_bytes"),
        oom_kills=fields.integer("oom_kills"),
        memory_limit_bytes=fields.integer("memory_limit_bytes"),
        helper_cpu_seconds=fields.number("helper_cpu_seconds")
        or state.number("logger_cpu_seconds"),
        unseen_cpu_seconds=fields.number("unseen_cpu_seconds"),
    )
