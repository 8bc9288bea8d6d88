"""state.json, with the table of processes."""

import re
import zlib

import numpy as np

from hpcprof.record.node_files import (
    AffinityRow,
    CgroupRow,
    GpuRow,
    LoggerRow,
    NodeState,
    ProcessRow,
    ThreadsRow,
    TiesRow,
)
from hpcprof.units import GIB, MIB
from tests.simulator.recorders.log import GPU_MEMORY_BYTES

_MOST_ENDED, _MOST_THREADS = 500, 256
_STEP_DAEMON_PID = 19_000


def node_state(watch, log, name, started_at, memory_limit_bytes, **first_nodes):
    job = watch.history.job
    latest = {key: None if np.isnan(v[-1]) else round(float(v[-1]), 3) for key, v in log.items()}
    processes, omitted = _table(watch)
    peak, helpers = int(log["memory_bytes"].max()), 0.003 * watch.end
    gpu = {"name": "NVIDIA A100", "memory_total_bytes": 40 * GIB}
    gpu["memory_peak_bytes"] = GPU_MEMORY_BYTES
    gpu["busy_mean"] = float(np.average(log["gpu_busy"], weights=watch.widths))
    return NodeState(
        written_at=started_at + watch.end,
        complete=watch.complete,
        suspended_seconds=0.0,
        latest=latest,
        watched_from_seconds=0.1,
        machine_cpus=max(job.cores, 128),
        cpu_ids=list(range(job.cores)),
        smt_siblings=(),
        logger=LoggerRow(host=name, pid=_STEP_DAEMON_PID + 1, started_at=started_at),
        peak_memory_bytes=peak,
        oom_kills=0,
        cgroup=CgroupRow(
            version=2,
            cpu_seconds=latest["cpu_seconds"] + helpers,
            memory_peak_bytes=peak + 20 * MIB,
            oom_kills=0,
            memory_limit_bytes=memory_limit_bytes,
            helper_cpu_seconds=helpers,
            unseen_cpu_seconds=0.0,
        ),
        gpus=[GpuRow(index=index, **gpu) for index in range(job.gpus)],
        omitted_processes=omitted,
        logger_cpu_seconds=helpers,
        agent_memory_bytes=20 * MIB,
        notes=[],
        processes=processes,
        **first_nodes,
    )


def _table(watch):
    """A process is listed if it was alive at a reading, with its figures as of the last such."""
    seen = []
    for each in watch.history.programs:
        readings = np.flatnonzero(watch.alive[each])
        lives = np.searchsorted(each.lives[:, 1], watch.times[readings])
        for life in np.unique(lives):
            rows = readings[lives == life]
            span = [each.lives[life, 0], _last_seen(watch, each, life, rows)]
            seconds = np.diff(watch.history.timeline.until(np.array(span)), axis=0)[0]
            seen.append((seconds @ each.cores / each.program.count, each, int(life), rows, seconds))
    # A full table drops those that used the least CPU, but never one that lives to the end.
    seen.sort(key=lambda entry: (entry[1].program.brief, -entry[0]))
    rates = {each: _rates(each) for each in watch.history.programs}
    table, omitted = [], 0
    for _, each, life, rows, seconds in seen:
        room = max(_MOST_ENDED - len(table), 0) if each.program.brief else each.program.count
        omitted += max(each.program.count - room, 0)
        if room:
            table += _processes(watch, each, rates[each], life, rows, seconds)[:room]
    return table, omitted


def _last_seen(watch, each, life, rows):
    """The logger is woken as a step's task ends."""
    if each.program.launchers:
        return float(min(each.lives[life, 1], watch.end))
    return float(watch.times[rows[-1]])


def _rates(each):
    """By counter, segment and process."""
    rates = [each.cpu, each.cpu_in(lambda act: act.kernel), each.awake - each.cpu]
    rates += map(each.progress, ("read_bytes", "write_bytes", "switches"))
    return np.array(rates).sum(axis=3)


def _processes(watch, each, rates, life, rows, seconds):
    program, history, last = each.program, watch.history, rows[-1]
    start, end = float(each.lives[life, 0]), round(_last_seen(watch, each, life, rows), 2)
    # What takes an inspection is as of the last one.
    until = history.timeline.until
    inspected = until(np.maximum(watch.inspected[each][last], start)) - until(np.array(start))
    cpu, system = (seconds @ rates[:2]).round(3).tolist()
    read_cpu, _, queued, read, written, switches = np.einsum(
        "ps,csp->cp", inspected, rates
    ).tolist()
    threads = np.einsum("ps,spk->pk", inspected, each.cpu).round(2)
    busiest = (-np.sort(-threads, axis=1))[:, :_MOST_THREADS].tolist()
    running = watch.running[each][rows].mean(axis=0).round(2).tolist()
    blocked = watch.blocked[each][rows].mean(axis=0).round(2).tolist()
    low, high = each.first_cpu.min(axis=1).tolist(), (each.after_last_cpu.max(axis=1) - 1).tolist()
    named = _named_threads(program, threads)
    parent = history.of.get(program.parent)
    present = each.threads[watch.segments[rows]]
    has_mpi = "libmpi" in program.libraries
    return [
        ProcessRow(
            pid=each.pid(at, life),
            parent_pid=parent.pid(0) if parent else _STEP_DAEMON_PID,
            name=program.name,
            command=program.command.format(rank=each.rank(at) or 0),
            step=program.step,
            variables={k: v.format(rank=each.rank(at)) for k, v in program.variables.items()},
            start_seconds=round(start, 2),
            end_seconds=end,
            exited=bool(last < len(watch.times) - 1),
            forked=program.forked,
            outside=bool(program.launchers),
            unread=bool(watch.unread[each][last, at]),
            rank=each.rank(at),
            mpi=None if program.step is None else has_mpi,
            loaded_libraries=tuple(sorted(program.libraries)),
            cpu_seconds=cpu[at],
            inspected_cpu_seconds=round(read_cpu[at], 3),
            system_seconds=system[at],
            wait_seconds=round(queued[at], 3),
            read_bytes=int(read[at]),
            write_bytes=int(written[at]),
            peak_rss_bytes=program.memory_bytes,
            max_threads=int(present.max()),
            running_threads=running[at],
            sleeping_threads=round(max(float(present.mean()) - running[at] - blocked[at], 0), 2),
            blocked_threads=blocked[at],
            thread_cpu_seconds=tuple(filter(None, busiest[at])),
            named_threads=tuple(sorted((n[at] for n in named), key=lambda row: -row.cpu_seconds)),
            voluntary_switches=int(switches[at]) if read_cpu[at] else None,
            ties=_ties(history, each, at),
            affinity=[AffinityRow(round(start, 2), _cpu_list(low[at], high[at]))],
        )
        for at in range(program.count)
    ]


def _ties(history, each, process):
    """What a task was started with, and what it shares with its peers."""
    program, rank = each.program, each.rank(process)
    if rank is None or program.forked:
        return None

    def digest(*parts):
        return f"{zlib.crc32(repr(parts).encode()):08x}"

    has_mpi, has_peers = "libmpi" in program.libraries, "libpmix" in program.libraries
    marks = {
        "starts-mpi": has_mpi,
        "names-rank": program.name == "bash",
        "not-all-read": program.python or program.name == "java",
    }
    return TiesRow(
        start=digest(program.command.format(rank=rank)),
        sockets=[digest("socket", rank)] * has_peers,
        shared_memory=[digest(history.node, program.step)] * has_peers,
        mpi_family=("openmpi" if has_peers else "mpich") if has_mpi else None,
        code_marks=sorted(mark for mark, is_found in marks.items() if is_found),
    )


def _cpu_list(low, high):
    return str(low) if low == high else f"{low}-{high}"


def _named_threads(program, threads):
    """For each name, a row for each process."""
    by_name = {}
    for team in program.teams if program.width > 1 else ():
        name = re.sub(r"(?<=[-_#:/ ])\d+", "N", team.name)
        by_name.setdefault(name, []).extend(range(team.span.start, team.span.stop))
    return [
        [
            ThreadsRow(name, len(own), round(sum(row), 2), max(row))
            for row in threads[:, own].tolist()
        ]
        for name, own in by_name.items()
        if own
    ]
