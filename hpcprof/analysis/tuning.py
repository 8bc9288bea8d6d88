"""One request for a script as it stands now, from runs that may each have asked for another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hpcprof.analysis.memory_request import MemoryForm
from hpcprof.analysis.model import Recommendation
from hpcprof.analysis.sizing import CurrentRequest, Need, recommend
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.slurm.options import MEMORY_OPTIONS, Options, count
from hpcprof.slurm.tasks import TASK_OPTIONS, most_tasks
from hpcprof.slurm.values import parse_memory, parse_time_limit


def tuned(
    needs: Sequence[Need], asked: Options, limits: Thresholds, doubt: str | None
) -> tuple[Recommendation, list[Need]]:
    """The advice, and the needs against the present request. ``needs`` has the newest first.

    Where the script is silent, sbatch's command line or the site has spoken, so a run's word holds.
    """
    base = next((need for need in needs if _has_shape(need, asked)), needs[0])
    now = _with_limits(base.current if _has_shape(base, asked) else _reshaped(base, asked), asked)
    rest = (need for need in needs if need is not base)
    seen = [_as_now(need, now, asked) for need in (base, *rest)]
    if any(need.out_of_memory or need.timed_out for need in needs):
        doubt = "a run was killed at a limit, and its real need is unknown"
    elif any(need.grows for need in needs):
        doubt = "a run's memory was still climbing at its end"
    elif all(need.doubt for need in seen):
        doubt = seen[0].doubt
    return recommend(seen, limits, doubt), seen


def _shape(need: Need, asked: Options) -> tuple[int, int]:
    """The tasks that the script asks for, and the CPUs of each."""
    request = need.current.request
    tasks = most_tasks(asked) if asked.keys() & TASK_OPTIONS else request.tasks or 1
    return tasks, count(asked, "cpus-per-task") or max(
        (request.cpus or 1) // (request.tasks or tasks), 1
    )


def _has_shape(need: Need, asked: Options) -> bool:
    (tasks, cpus), request = _shape(need, asked), need.current.request
    return request.tasks in (None, tasks) and request.cpus == tasks * cpus


def _reshaped(need: Need, asked: Options) -> CurrentRequest:
    was, (tasks, cpus) = need.current, _shape(need, asked)
    running = min(was.tasks, tasks)
    node_cpus = was.node_cpus * cpus * running // (was.cpus_per_task * was.tasks)
    node_cpus, per_cpu = max(node_cpus, cpus), was.request.memory_per_cpu_bytes
    return replace(
        was,
        request=replace(was.request, tasks=tasks, cpus=tasks * cpus, cpus_per_task=cpus),
        allocated=tasks * cpus,
        cpus_per_task=cpus,
        tasks=running,
        layout=(),
        node_cpus=node_cpus,
        memory_bytes=per_cpu * node_cpus if per_cpu else was.memory_bytes,
        memory_form=was.memory_form._replace(units=node_cpus) if per_cpu else was.memory_form,
    )


def _with_limits(current: CurrentRequest, asked: Options) -> CurrentRequest:
    request = current.request
    if time := asked.get("time"):
        request = replace(request, time_limit_seconds=parse_time_limit(time))
    sizes = [parse_memory(asked.get(name) or "0") or None for name in MEMORY_OPTIONS]
    counts = (1, current.node_cpus, request.gpus)
    for name, size, units in zip(MEMORY_OPTIONS, sizes, counts, strict=True):
        if size and units:
            form = MemoryForm(f"--{name}", units)
            current = replace(current, memory_bytes=size * units, memory_form=form)
            request = replace(
                request,
                memory_per_node_bytes=sizes[0],
                memory_per_cpu_bytes=sizes[1],
                memory_per_gpu_bytes=sizes[2],
            )
    return replace(current, request=request)


def _as_now(need: Need, now: CurrentRequest, asked: Options) -> Need:
    """What the run shows about the script's present request."""
    was, cpus = need.current, now.cpus_per_task
    is_same = _has_shape(need, asked)
    doubt = need.doubt
    if not is_same and was.tasks != (now.request.tasks or 1):
        doubt = doubt or "the script asks for another number of tasks than has been run"
    elif was.cpus_per_task < cpus:
        doubt = doubt or "the script asks for more CPUs than any run has had"
    elif was.cpus_per_task > cpus and not (is_same or need.predictions):
        doubt = doubt or "the script asks for fewer CPUs than any run has had"
    # More CPUs than it had are taken to make it no faster.
    predictions = (need.predictions + need.predictions[-1:] * cpus)[:cpus]
    limit_was, limit = was.request.time_limit_seconds, now.request.time_limit_seconds
    return replace(
        need,
        current=replace(now, layout=was.layout, tasks=was.tasks) if is_same else now,
        elapsed=need.elapsed_on(cpus) if was.cpus_per_task > cpus else need.elapsed,
        cpus_per_task=min(need.cpus_per_task, cpus),
        predictions=predictions,
        # A limit that has been raised since is not raised again before it has been tried.
        out_of_memory=need.out_of_memory and (now.memory_bytes or 0) <= (was.memory_bytes or 0),
        timed_out=need.timed_out and bool(limit) and (limit or 0) <= (limit_was or need.elapsed),
        doubt=doubt,
    )
