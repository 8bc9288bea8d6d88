"""Nothing runs: the job sleeps, or waits for something that never comes."""

from __future__ import annotations

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.phases import Phase
from hpcprof.analysis.rules import io_wait, phrases
from hpcprof.analysis.wording import where
from hpcprof.analysis.workers import is_pool_worker, label
from hpcprof.units import format_duration

# A pool that polls for a dead worker averages under _SILENT_CORES, and peaks under _AWAKE_CORES.
_SILENT_CORES = 0.08
_AWAKE_CORES = 0.3
_DYING_SECONDS = 0.5  # a job uses some CPU as it is killed, which is not a sign of life
_MANY_STEPS, _MOST_SECONDS_A_STEP = 10, 1.0


def hung(case: Case) -> Finding | None:
    """Finds a job that stopped using any CPU and never finished."""
    activity = case.activity
    if case.run.job.state == "COMPLETED" or io_wait.check(case):
        return None
    before_the_end = activity.ends - activity.seconds < activity.ends[-1] - _DYING_SECONDS
    working = activity.demand >= _AWAKE_CORES * case.serial_cores + case.sampler_cores
    awake = np.flatnonzero(before_the_end & working)
    since = float(activity.ends[awake[-1]]) if len(awake) else 0.0
    silence = float(activity.ends[-1]) - since
    if silence < max(case.limits.stalled_share * activity.duration, 1.0):
        return None
    cores_since = activity.mean(activity.cores, activity.ends > since)
    if cores_since >= _SILENT_CORES * case.serial_cores + case.sampler_cores:
        return None
    line = case.last_line
    running = case.run.job.state == "RUNNING"
    finding = Finding(
        "stalled",
        "critical",
        f"The job {'has done' if running else 'did'} nothing for its last "
        f"{format_duration(silence)}{f', waiting at {where(line)}' if line else ''}: "
        f"{phrases.idle(silence * case.cpus)}.",
        phrases.sentences(
            f"No thread worked or waited for a disk after {format_duration(since)}.",
            _lost_worker(case, since),
        ),
        "Look in the job's output for a worker that died, a deadlock or a prompt for input; a "
        "longer time limit will not help. multiprocessing.Pool waits for ever for a dead worker, "
        "whereas ProcessPoolExecutor raises an error.",
    )
    return phrases.at(line, finding)


def asleep(case: Case) -> Finding | None:
    return _asleep(case, case.asleep, case.idle_during(case.serial))


def short_sleeps(case: Case) -> Finding | None:
    """Sleeps too short to show in the log or the lines still bring mean demand below one."""
    share = case.activity.share(np.maximum(1 - case.activity.demand, 0))
    awake = max(1 - share - case.parallel.share, 0.0) * case.elapsed
    return _asleep(case, Phase(share, 0.0, 0.0, None), (case.cpus - 1) * awake)


def _asleep(case: Case, phase: Phase, idle_while_serial: float) -> Finding | None:
    if not case.wasteful or phase.share < case.limits.stalled_share:
        return None
    if case.idle_during(phase) < idle_while_serial:
        return None
    if launches := _between_srun_steps(case, phase):
        return launches
    part = phrases.blamed(case, phase)
    finding = Finding(
        "stalled",
        case.severity,
        phrases.blame(case, part, "sleeps or waits"),
        phrases.sentences(
            f"For {format_duration(part.share * case.elapsed)} no thread ran, and "
            "there is no sign of a wait for a disk.",
            phrases.longest_line(case, phase),
            phrases.the_rest(case, part) * (phase.share < 0.8),
        ),
        "Remove the sleep, or do the waiting (a download, a database, another job) before the "
        "cores are allocated",
    )
    return phrases.at(
        phrases.line_of(case, phase) or case.idlest_line, phrases.or_fewer(case, finding)
    )


def _between_srun_steps(case: Case, phase: Phase) -> Finding | None:
    """The idle time is what Slurm takes to start and end each of many steps."""
    steps = sum(process.name == "srun" and not process.forked for process in case.processes)
    seconds = phase.share * case.elapsed
    if steps < _MANY_STEPS or seconds > _MOST_SECONDS_A_STEP * steps:
        return None
    return Finding(
        "stalled",
        case.severity,
        f"The job waits between its srun steps for {phase.share:.0%} of its time: "
        f"{phrases.idle(case.idle_during(phase))}.",
        f"It ran {steps:,} or more steps, and Slurm takes a moment to start and end each.",
        "Do more in each step: put the loop inside one srun, or on one node leave srun out.",
    )


def _lost_worker(case: Case, silent_since: float) -> str:
    """A worker that ended while its siblings, or its replacement, were left waiting."""
    end = float(case.activity.ends[-1])
    late = silent_since + (end - silent_since) / 2
    waiting = {(p.node, p.parent_pid) for p in case.processes if p.end_seconds > late}
    for process in case.processes:
        gone = process.exited and process.end_seconds <= late
        if gone and is_pool_worker(process) and (process.node, process.parent_pid) in waiting:
            when = format_duration(process.end_seconds)
            return f"A worker, {label(process)}, was last seen at {when}, and its pool went on."
    return ""
