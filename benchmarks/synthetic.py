"""Made-up run folders of any size, in the documented format. The same seed gives the same files.

python -m benchmarks.synthetic week /tmp/results
"""

from __future__ import annotations

import argparse
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.synthetic_jobs import (
    FIRST_LINES,
    HEALTHY,
    SCRIPT,
    SOURCE,
    TASK,
    WASTEFUL,
    WEEK,
    WIDE,
    Job,
    make_phases,
)
from hpcprof import __version__
from hpcprof.record import layout
from hpcprof.units import GIB

STARTED_AT = 1_767_600_000.0


def write_job(results: Path, job: Job) -> Path:
    """Write one run folder under ``results`` and return it."""
    folder = results / job.id
    random = np.random.default_rng(job.seed)
    names = [f"cn{index + 1:03}" for index in range(job.nodes)]
    for rank, name in enumerate(names):
        node = folder / layout.NODES / name
        node.mkdir(parents=True, exist_ok=True)
        log = _cpu_log(job, random, speed=0.55 if rank % 23 == 11 else 1.0)
        _write_csv(node / layout.CPU_LOG, log)
        _write_json(node / layout.NODE_STATE, _node_state(job, rank, log))
        _write_json(node / layout.PROFILE, _profile(job, rank, log))
    _write_json(folder / layout.MANIFEST, _manifest(job, names))
    end = {"state": job.state, "exit_code": job.exit_code, "signal": None}
    _write_json(folder / layout.END, {**end, "elapsed_seconds": job.seconds})
    with zipfile.ZipFile(folder / layout.SOURCES, "w") as archive:
        archive.writestr(zipfile.ZipInfo("index.json"), json.dumps({SCRIPT: "0.py"}))
        archive.writestr(zipfile.ZipInfo("0.py"), SOURCE)
    return folder


def write_array(results: Path, tasks: int, task: Job = TASK, array_id: str = "5000") -> list[Path]:
    """Tasks of uneven length, with a few stragglers and a few failures."""
    random = np.random.default_rng(task.seed)
    folders = []
    for index in range(tasks):
        failed, straggler = index % 97 == 13, index % 211 == 7
        length = random.lognormal(0, 0.15) * (0.1 if failed else 4 if straggler else 1)
        job = replace(
            task,
            id=f"{array_id}_{index}",
            phases=make_phases(read=4, featurize=random.uniform(20, 90), epoch=2, save=0.15),
            seconds=round(task.seconds * length, 1),
            peak_memory=int(task.peak_memory * random.uniform(0.7, 1.2)),
            state="FAILED" if failed else "COMPLETED",
            exit_code=int(failed),
            array_tasks=tasks,
            seed=task.seed + index,
        )
        folders.append(write_job(results, job))
    return folders


def _row_times(job: Job) -> np.ndarray:
    times = [0.0]
    while times[-1] < job.seconds:
        times.append(times[-1] + max(1.0, times[-1] / 1200) / job.row_density)
    times[-1] = job.seconds
    return np.unique(np.round(times, 3))


def _phase_edges(job: Job) -> np.ndarray:
    ends = np.cumsum([0.0, *(phase.weight for phase in job.phases)])
    return ends / ends[-1] * job.seconds


def _overlap(edges: np.ndarray, phase_edges: np.ndarray) -> np.ndarray:
    """Seconds that each interval between ``edges`` (a row) spends in each phase (a column)."""
    starts = np.maximum(edges[:-1, None], phase_edges[None, :-1])
    return np.maximum(0, np.minimum(edges[1:, None], phase_edges[None, 1:]) - starts)


def _cpu_log(job: Job, random: np.random.Generator, speed: float) -> dict[str, np.ndarray]:
    times, phase_edges = _row_times(job), _phase_edges(job)
    overlap, widths = _overlap(times, phase_edges), np.diff(times)
    busy = np.zeros((len(job.phases), job.cpus))
    for row, phase in zip(busy, job.phases, strict=True):
        row[: job.cpus if phase.parallel else 1] = phase.busy * (speed if phase.parallel else 1)
    busy *= random.uniform(0.94, 1, job.cpus)
    per_cpu = (overlap @ busy) * random.uniform(0.96, 1, (len(widths), job.cpus))
    cpu = per_cpu.sum(axis=1)
    cores, phase_cores = cpu / widths, np.where(overlap > 0, busy.sum(axis=1), np.nan)
    levels = [0.01, *(phase.memory for phase in job.phases)]
    # A phase takes its memory in its first fifth, or the job would seem to leak.
    at = np.interp(times[1:], phase_edges, range(len(levels)))
    taken = np.floor(at) + np.minimum(5 * (at % 1), 1)
    memory = np.interp(taken, range(len(levels)), levels) * job.peak_memory
    in_parallel = overlap @ [phase.parallel for phase in job.phases] / widths
    unknown, ones = np.full(len(widths), np.nan), np.ones(len(widths))
    return {
        "seconds": times[1:],
        "cpu_seconds": cpu.cumsum(),
        "system_seconds": cpu.cumsum() * 0.02,
        "wait_seconds": cpu.cumsum() * 0.002,
        "read_bytes": np.minimum(1, times[1:] / phase_edges[1]) * job.peak_memory // 8,
        "write_bytes": times[1:] // 1 * 4096,
        "cores_min": np.minimum(cores, np.nanmin(phase_cores, axis=1)),
        "cores_max": np.maximum(cores, np.nanmax(phase_cores, axis=1)),
        "memory_bytes": memory // 1,
        "processes": ones,
        "threads": ones * job.cpus,
        "running_threads": cores,
        "blocked_threads": ones * 0,
        "gpu_busy": in_parallel * random.uniform(0.8, 0.95, len(widths)) if job.gpus else unknown,
        "gpu_memory_bytes": memory // 2 if job.gpus else unknown,
        **{f"cpu{index}_seconds": column for index, column in enumerate(per_cpu.cumsum(axis=0).T)},
    }


def _node_state(job: Job, rank: int, log: dict[str, np.ndarray]) -> dict:
    last = {name: None if np.isnan(column[-1]) else column[-1] for name, column in log.items()}
    peak = int(log["memory_bytes"].max())
    running = last["cpu_seconds"] / job.seconds
    per_thread = sorted((last[f"cpu{cpu}_seconds"] for cpu in range(job.cpus)), reverse=True)
    launcher = {"PMI_RANK": str(rank), "PMI_SIZE": str(job.nodes)} if job.nodes > 1 else {}
    process = {
        "pid": 21000 + rank,
        "parent_pid": 20999,
        "name": "python",
        "command": "python train.py",
        "start_seconds": 0.0,
        "end_seconds": job.seconds,
        "exited": True,
        "forked": False,
        "step": "0" if job.nodes > 1 else None,
        "rank": rank if job.nodes > 1 else None,
        "mpi": True if job.nodes > 1 else None,
        **{name: last[name] for name in ("cpu_seconds", "system_seconds", "wait_seconds")},
        **{name: int(last[name]) for name in ("read_bytes", "write_bytes")},
        "peak_rss_bytes": peak,
        "max_threads": job.cpus,
        "running_threads": running,
        "sleeping_threads": job.cpus - running,
        "blocked_threads": 0.0,
        "thread_cpu_seconds": per_thread[:32],
        "voluntary_switches": int(job.seconds * 3),
        "affinity": [[0.0, f"0-{job.cpus - 1}"]],
        "variables": {"OMP_NUM_THREADS": str(job.cpus), **launcher},
    }
    gpus = [
        {
            "index": index,
            "name": "NVIDIA A100",
            "memory_total_bytes": 40 * GIB,
            "busy_mean": np.average(log["gpu_busy"], weights=np.diff(log["seconds"], prepend=0)),
            "memory_peak_bytes": peak // 2 // job.gpus,
        }
        for index in range(job.gpus)
    ]
    return {
        "written_at": STARTED_AT + job.seconds,
        "complete": True,
        "latest": last,
        "machine_cpus": max(job.cpus, 128),
        "cpu_ids": list(range(job.cpus)),
        "smt_siblings": [],
        "peak_memory_bytes": peak,
        "oom_kills": 0,
        "cgroup": None,
        "gpus": gpus,
        "processes": [process],
        "omitted_processes": 0,
        "logger_cpu_seconds": job.seconds * 0.002,
        "notes": [],
    }


def _profile(job: Job, rank: int, log: dict[str, np.ndarray]) -> dict:
    paths = list(dict.fromkeys(phase.stack for phase in job.phases))
    frames = list(dict.fromkeys(frame for path in paths for frame in path))
    edges, phase_edges = np.linspace(0, job.seconds, 241), _phase_edges(job)
    # By window and phase, then by window and path.
    wall = _overlap(edges, phase_edges)
    cpu = wall * [phase.busy * (job.cpus if phase.parallel else 1) for phase in job.phases]
    logged = np.diff(np.interp(edges, [0, *log["seconds"]], [0, *log["cpu_seconds"]]))
    cpu *= (logged / cpu.sum(axis=1))[:, None]
    on_path = np.array([[phase.stack == path for path in paths] for phase in job.phases])
    wall, cpu = (wall @ on_path).round(4), (cpu @ on_path).round(4)
    totals = list(zip(paths, wall.sum(axis=0), cpu.sum(axis=0), strict=True))
    return {
        "format_version": 1,
        "frames": [
            {
                "file": SCRIPT,
                "line": line,
                "function": name,
                "first_line": FIRST_LINES[name],
                "own": True,
            }
            for name, line in frames
        ],
        "stacks": [
            {
                "frames": [frames.index(frame) for frame in path],
                **dict.fromkeys(("seconds", "wall_seconds"), seconds),
                **dict.fromkeys(("cpu_seconds", "node_cpu_seconds"), cpu_seconds),
                **dict.fromkeys(("waiting_seconds", "waiting_cpu_seconds"), 0),
            }
            for path, seconds, cpu_seconds in totals
        ],
        "windows": [
            {
                "start_seconds": edges[at],
                "end_seconds": edges[at + 1],
                "stacks": [[i, seconds, cpu[at, i]] for i, seconds in enumerate(row) if seconds],
            }
            for at, row in enumerate(wall.tolist())
        ],
        "processes": [
            {
                "pid": 21000 + rank,
                "rank": rank if job.nodes > 1 else None,
                "lines": [[frames.index(path[-1]), *times] for path, *times in totals],
            }
        ],
        "regions": [],
        "tracing_seconds": 0,
        "notes": [],
    }


def _manifest(job: Job, nodes: list[str]) -> dict:
    array_id, _, task = job.id.partition("_")
    return {
        "format_version": layout.FORMAT_VERSION,
        "hpcprof_version": __version__,
        "job": {
            "id": job.id,
            "name": job.name,
            "started_at": STARTED_AT,
            "command": ["python", "train.py"],
            "workdir": str(Path(SCRIPT).parent),
            "user": "user",
            "slurm_job_id": str(int(array_id) + int(task) + 1) if task else job.id,
            "batch": True,
            "cluster": "cluster",
            "account": "chemistry",
            "partition": "compute",
            "array_job_id": array_id if task else None,
            "array_task_id": int(task) if task else None,
            "array_task_count": job.array_tasks,
            "attempt": 1,
        },
        "request": {
            "cpus": job.cpus * job.nodes,
            "cpus_per_task": job.cpus,
            "tasks": job.nodes,
            "memory_per_node_bytes": job.requested_memory,
            "memory_per_cpu_bytes": None,
            "time_limit_seconds": job.time_limit,
            "gpus": job.gpus or None,
        },
        "nodes": [{"name": name, "allocated_cpus": job.cpus} for name in nodes],
        "recording": {"profiler": "auto", "interval_seconds": 1 / job.row_density},
    }


def _write_json(path: Path, content: dict) -> None:
    path.write_text(json.dumps(content))


def _write_csv(path: Path, log: dict[str, np.ndarray]) -> None:
    whole = ("processes", "threads")
    layout = ",".join("%.0f" if name in whole or "bytes" in name else "%.3f" for name in log)
    rows = (layout % tuple(row) for row in np.column_stack(list(log.values())).tolist())
    path.write_text(",".join(log) + "\n" + "\n".join(rows).replace("nan", "") + "\n")


def write_example(kind: str, results: Path, scale: float = 1.0) -> Path:
    """One of KINDS, with ``scale`` times the usual data. Returns the folder of its first job."""
    if kind == "array":
        return write_array(results, round(1000 * scale))[0]
    if kind == "wide":
        return write_job(results, replace(WIDE, nodes=round(WIDE.nodes * scale)))
    job = {"healthy": HEALTHY, "wasteful": WASTEFUL, "week": WEEK}[kind]
    return write_job(results, replace(job, row_density=scale))


KINDS = {
    "healthy": "42 minutes on 16 CPUs, well used",
    "wasteful": "42 minutes on 16 CPUs, mostly on one",
    "week": "7 days on 128 CPUs",
    "wide": "4 hours on 64 nodes of 32 CPUs",
    "array": "1,000 tasks of about 10 minutes",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=KINDS, help="; ".join(map(": ".join, KINDS.items())))
    parser.add_argument("results", type=Path, help="the results folder to write into")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual amount of data")
    options = parser.parse_args()
    print(write_example(options.kind, options.results, options.scale))


if __name__ == "__main__":
    main()
