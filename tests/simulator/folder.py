"""Runs a job in the simulator, and writes its run folder."""

import json
import math
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcprof import __version__
from hpcprof.record import layout
from hpcprof.record.job_files import End, JobRow, Manifest, NodeRow, RecordingRow, RequestRow
from hpcprof.units import MIB
from tests.simulator.acts import WORKDIR
from tests.simulator.recorders import commands, log, native, profile, state, waits
from tests.simulator.recorders.watch import Watch
from tests.simulator.scheduler import schedule

_STARTED_AT = 1_767_600_000.0


class Conditions(NamedTuple):
    seed: int = 0
    noise: float = 0.0  # the most by which a thread's load differs from the shape's, as a share
    neighbours: float = 0.0  # others' runnable threads, for each of the job's CPUs
    # The share of the job after which the last node's logger dies. At 0 it never starts.
    logger_lost_at: float | None = None
    sampling_refused: bool = False
    interval: float = 5.0


class Truth(NamedTuple):
    """Core-seconds by part. Those that no logger watched are unknown."""

    elapsed_seconds: float
    core_seconds: dict
    # The same, but the bodies of modules are work, as their symbols say.
    as_sampled: dict


def simulate(job, folder, conditions=None):
    folder, conditions = Path(folder), conditions or Conditions()
    rng = np.random.default_rng(conditions.seed)
    # Even an otherwise empty node has daemons.
    neighbours = conditions.neighbours + conditions.noise / 4
    histories = schedule(job, neighbours, conditions.noise, rng)
    elapsed = histories[0].timeline.elapsed
    manifest = _manifest(job, histories, conditions.interval)
    end = End(state=job.state, exit_code=0, signal=None, elapsed_seconds=round(elapsed, 3))
    if job.state == "TIMEOUT":
        end = End(**vars(end) | {"exit_code": None, "signal": 15})
    folder.mkdir(parents=True)
    (folder / layout.MANIFEST).write_bytes(manifest.to_json())
    (folder / layout.END).write_bytes(end.to_json())
    _write_sources(job, folder)
    truth = Truth(elapsed, defaultdict(float), defaultdict(float))
    for history in histories:
        lost = conditions.logger_lost_at if history is histories[-1] else None
        watched = 0.0
        if lost != 0:
            watch = Watch(
                history, conditions.interval, conditions.noise, rng, lost and lost * elapsed
            )
            _write_node(watch, manifest, folder, conditions.sampling_refused)
            watched = watch.end
        seconds = history.timeline.until(np.array(watched))
        for totals, as_sampled in ((truth.core_seconds, False), (truth.as_sampled, True)):
            for part, cores in history.parts(as_sampled).items():
                totals[part] += float(seconds @ cores)
            totals["unknown"] += job.cores * (elapsed - watched)
    return truth


def _manifest(job, histories, interval):
    """The memory and the time that it asks for suit the job."""
    elapsed = histories[0].timeline.elapsed
    peak = max(
        np.max(sum(e.alive * e.program.count * e.program.memory_bytes for e in history.programs))
        for history in histories
    )
    limit = math.floor(elapsed) if job.state == "TIMEOUT" else 60 * math.ceil(1.3 * elapsed / 60)
    return Manifest(
        format_version=layout.FORMAT_VERSION,
        hpcprof_version=__version__,
        job=JobRow(
            id="4812",
            name="job.sbatch",
            started_at=_STARTED_AT,
            command=tuple(job.shell.command.split()),
            workdir=WORKDIR,
            user="ada",
            slurm_job_id="4812",
            batch=True,
            cluster="simulated",
            partition="compute",
        ),
        request=RequestRow(
            cpus=job.cores * job.nodes,
            cpus_per_task=job.cores // job.tasks_a_node,
            tasks=job.tasks_a_node * job.nodes,
            memory_per_node_bytes=math.ceil(1.3 * peak / MIB) * MIB,
            time_limit_seconds=float(limit),
            gpus=job.gpus or None,
        ),
        nodes=[
            NodeRow(name=f"n{number + 1}", allocated_cpus=job.cores, offered_cpus=job.cores)
            for number in range(job.nodes)
        ],
        recording=RecordingRow(profiler="auto", interval_seconds=interval),
    )


def _write_sources(job, folder):
    members = {source.path: f"{at}.txt" for at, source in enumerate(job.sources)}
    with zipfile.ZipFile(folder / layout.SOURCES, "w") as archive:
        archive.writestr(layout.SOURCE_INDEX, json.dumps(members))
        for source in job.sources:
            archive.writestr(members[source.path], source.text)


def _write_node(watch, manifest, run_folder, sampling_refused):
    job, node, request = watch.history.job, watch.history.node, manifest.request
    name = manifest.nodes[node].name
    held_up = waits.held_up(watch)
    period = None if sampling_refused else native.sample_period(job.cores)
    columns = log.columns(watch, held_up, period)
    ending = None if job.state == "COMPLETED" else job.state
    first_nodes = (
        {} if node else {"ending": ending, "time_limit_seconds": request.time_limit_seconds}
    )
    files = {
        layout.NODE_STATE: state.node_state(
            watch, columns, name, _STARTED_AT, request.memory_per_node_bytes, **first_nodes
        ),
        layout.WAITS: held_up.file,
        layout.NATIVE: native.refused(watch) if sampling_refused else native.native_file(watch),
        layout.COMMANDS: commands.commands_file(watch, sees_every_run=not sampling_refused),
        layout.PROFILE: profile.profile_file(watch),
    }
    folder = Path(layout.node_folder(str(run_folder), name))
    folder.mkdir(parents=True)
    (folder / layout.CPU_LOG).write_text(log.to_csv(columns))
    for file, content in files.items():
        if content is not None:
            (folder / file).write_bytes(content.to_json(compact=True))
