"""What a job needs, as far as totals can show it.

Totals hide brief peaks of memory and of parallel work, so this advises less than a record would,
and with more room.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from hpcprof.accounting.figures import Figures
from hpcprof.analysis.causes.out_of_memory import GROWTH
from hpcprof.analysis.memory_request import MemoryForm, Reserved, step_memory
from hpcprof.analysis.model import Recommendation, Step
from hpcprof.analysis.sizing import CurrentRequest, Need
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.wording import sbatch_time, sentences
from hpcprof.collect.model import Request
from hpcprof.slurm.values import format_memory

# Slurm samples every 30 s by default, so a job this long has been seen ten times.
_WELL_SAMPLED_SECONDS = 300
_MEMORY_HEADROOM = 1.5
# The file cache grows to fill a job's limit, so a peak this near it says little.
_FULL = 0.9
# One busy core on average may be all of them for a moment. One CPU at most doubles the time.
_TIME_HEADROOM = 2.5


def cautious(limits: Thresholds) -> Thresholds:
    return replace(
        limits,
        memory_headroom=max(limits.memory_headroom, _MEMORY_HEADROOM),
        time_headroom=max(limits.time_headroom, _TIME_HEADROOM),
    )


def made_safe(advice: Recommendation, needs: Sequence[Need]) -> Recommendation:
    """Fewer CPUs must not take the job's memory with them, or run it into its time limit."""
    current, longest = needs[0].current, _TIME_HEADROOM * max(need.elapsed for need in needs)
    if advice.cpus_per_task and not advice.mem and current.memory_bytes:
        mem = format_memory(current.memory_bytes)
        advice = replace(advice, mem=mem, directives=(*advice.directives, f"#SBATCH --mem={mem}"))
    is_tight = longest > (current.request.time_limit_seconds or math.inf)
    if advice.cpus_per_task and not advice.time and is_tight:
        time = sbatch_time(longest)
        advice = replace(
            advice, time=time, directives=(*advice.directives, f"#SBATCH --time={time}")
        )
    explanation = sentences(
        advice.explanation or "",
        "It leaves room for what Slurm's totals can hide." * bool(advice.directives),
        "--mem takes the place of any --mem-per-cpu." * bool(advice.mem),
    )
    return replace(advice, explanation=explanation or None)


def is_serial(job: Figures) -> bool:
    is_as_asked = job.requested_cpus == 1 and has_added_threads(job)
    return "serial" in job.patterns and not is_as_asked and not is_seen_in_part(job)


def has_added_threads(job: Figures) -> bool:
    return (job.requested_cpus or job.cpus) < job.cpus <= 2 * (job.requested_cpus or 0)


def fills_its_memory(job: Figures) -> bool:
    is_full = (job.peak_memory_bytes or 0) > _FULL * (job.requested_memory_bytes or math.inf)
    return is_full and not ran_out_of_memory(job)


def is_seen_in_part(job: Figures) -> bool:
    return "first-node-only" in job.flags


def is_well_sampled(job: Figures) -> bool:
    """A short job was, if the samples met most of its work."""
    sampled = sum(step.sampled_cpu_seconds or 0.0 for step in job.work_steps)
    met_the_work = sampled > 0 and sampled >= (job.cpu_seconds or math.inf) / 2
    return met_the_work or job.elapsed_seconds >= _WELL_SAMPLED_SECONDS


def need_of(job: Figures) -> Need:
    doubt = _doubt(job)
    shrinks = not doubt and is_serial(job) and job.nodes == 1 and not _has_several_tasks(job)
    per_node = job.requested_memory_bytes and job.requested_memory_bytes // job.nodes
    peak, cpus = _fullest_node_bytes(job), 1 if shrinks else job.cpus
    current = CurrentRequest(
        # Accounting does not say whether the CPUs came from -n or -c, or the memory with them.
        request=Request(
            cpus=job.requested_cpus,
            cpus_per_task=job.cpus,
            time_limit_seconds=job.time_limit_seconds,
            gpus=math.ceil(job.gpus / job.nodes) or None,
        ),
        batch=True,
        allocated=job.cpus,
        cpus_per_task=job.cpus,
        tasks=1,
        layout=("--ntasks=1",) * shrinks,
        memory_bytes=per_node,
        node_cpus=job.cpus // job.nodes,
        memory_form=MemoryForm(),
    )
    return Need(
        current=current,
        elapsed=job.elapsed_seconds,
        cpus_per_task=cpus,
        predictions=(),
        memory_bytes=peak,
        agent_memory_bytes=0,
        task_memory_bytes=cpus * _most_for_a_cpu(job),
        reserved=_reserved(job, peak),
        out_of_memory=ran_out_of_memory(job),
        memory_that_helps=GROWTH * max(per_node or 0, peak or 0)
        if ran_out_of_memory(job)
        else None,
        grows=False,
        timed_out=job.state == "TIMEOUT" and "zero-cpu" not in job.patterns,
        doubt=doubt,
        fix_first=None,
    )


def ran_out_of_memory(job: Figures) -> bool:
    return "OUT_OF_MEMORY" in (job.state, *(step.state for step in job.work_steps))


def _doubt(job: Figures) -> str | None:
    if job.is_running:
        return "the job is still running"
    if job.state != "COMPLETED" or ran_out_of_memory(job):
        return "the job did not run to its end, and the rest of it may need more"
    if job.is_too_short:
        return "the job was over too soon to measure"
    return None


def _srun_steps(job: Figures) -> list[Step]:
    return [step for step in job.work_steps if not step.id.endswith(".batch")]


def _has_several_tasks(job: Figures) -> bool:
    return _most_at_once(_srun_steps(job), lambda step: step.tasks or 1) > 1


def _most_for_a_cpu(job: Figures) -> float:
    """With memory by the CPU, a step has only the share of its own CPUs."""
    steps = _srun_steps(job)
    return max((_on_one_node(s) * (s.nodes or 1) / (s.cpus or job.cpus) for s in steps), default=0)


def _reserved(job: Figures, peak: int | None) -> Reserved | None:
    """A peak that is too unsure to size from must still not be undercut by a smaller run's."""
    parts = [step for step in _srun_steps(job) if (step.cpus or job.cpus) < job.cpus]
    if _most_at_once(parts, lambda _: 1) > 1:
        return Reserved(math.inf, "its steps run side by side only while each gets its own share")
    sruns = {step.id for step in _srun_steps(job)}
    found = [step_memory(r.get("SubmitLine", "")) for r in job.rows.steps if r["JobID"] in sruns]
    if peak is None and (seen := _most_at_once(job.work_steps, _on_one_node)):
        reason = "one run was seen to hold more, and may need it"
        found.append(Reserved(_MEMORY_HEADROOM * seen, reason))
    return max(filter(None, found), default=None)


def _fullest_node_bytes(job: Figures) -> int | None:
    """The most that one node can have held. Steps that ran side by side may have peaked at once."""
    steps = job.work_steps
    is_unsure = "first-node-memory" in job.flags or fills_its_memory(job) or job.cpus % job.nodes
    if is_unsure or not is_well_sampled(job) or not job.peak_memory_bytes:
        return None
    most = _most_at_once(steps, _on_one_node)
    # A bound that is over the request, in a job that completed, is no reason to ask for more.
    return most if 0 < most * job.nodes < _FULL * (job.requested_memory_bytes or 0) else None


def _on_one_node(step: Step) -> int:
    tasks = math.ceil((step.tasks or 1) / (step.nodes or 1))
    whole = step.peak_memory_bytes or 0
    return min(whole, (step.largest_task_bytes or whole) * tasks)


def _most_at_once(steps: Sequence[Step], amount: Callable[[Step], int]) -> int:
    changes = []
    for step in steps:
        start = step.started_at or 0.0
        # Times are whole seconds, and a step that starts as another ends comes after it.
        end = start + max(step.elapsed_seconds or 0.0, 0.5)
        changes += [(start, amount(step)), (end, -amount(step))]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
