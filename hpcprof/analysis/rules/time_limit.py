"""The job hit its time limit, or asked for far longer than it took."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.analysis.rules import phrases, stalled
from hpcprof.analysis.wording import sbatch_time, where
from hpcprof.units import format_duration

# A killed job's record cannot say how long it would have taken.
GROWTH = 2


def timeout(case: Case) -> Finding | None:
    if case.run.job.state != "TIMEOUT":
        return None
    limit = case.run.request.time_limit_seconds or case.job_seconds
    line = case.last_line
    if stalled.hung(case):
        fix = "Fix the stall first: with a longer limit the job would only wait longer."
    else:
        longer = sbatch_time(GROWTH * max(limit, case.job_seconds))
        fix = f"Request --time={longer}, and save checkpoints so that a job can resume."
    finding = Finding(
        "timeout",
        "critical",
        f"The job was killed at its time limit of {format_duration(limit)}, before it finished.",
        f"It ran for {format_duration(case.job_seconds)}"
        + (f" and was at {where(line)}" if line else "")
        + "; the record cannot say how much was left to do.",
        fix,
    )
    return phrases.at(line, finding)


def overrequest(case: Case, advice: Recommendation) -> Finding | None:
    limit = case.run.request.time_limit_seconds
    size = advice.cpus_per_task
    expected = next(
        (p.elapsed_seconds for p in advice.predictions if p.cpus == size), case.job_seconds
    )
    if not advice.time or not limit or expected >= case.limits.time_warning * limit:
        return None
    return Finding(
        "time-overrequest",
        "warning" if limit - expected >= case.limits.time_spare_seconds else "info",
        f"The job took {format_duration(case.job_seconds)} of the {format_duration(limit)} that it "
        "requested.",
        f"The unused {format_duration(limit - case.job_seconds)} are not charged, "
        "but Slurm starts a job with a shorter limit sooner, in the gaps between others.",
        f"Request --time={advice.time}"
        + f", which allows for --cpus-per-task={size}" * bool(size)
        + ".",
    )
