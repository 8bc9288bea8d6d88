"""What to request next time: for one run, or for all the tasks of an array at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hpcprof.analysis.case import Case
from hpcprof.analysis.causes import timeout, unused_nodes
from hpcprof.analysis.causes.out_of_memory import OutOfMemory
from hpcprof.analysis.diagnosis import TOO_SHORT_SECONDS, Ranked
from hpcprof.analysis.memory_request import (
    MemoryForm,
    Reserved,
    form_of,
    peak_to_cover,
    reserved,
    task_peak,
)
from hpcprof.analysis.model import Prediction, Recommendation
from hpcprof.analysis.prediction import best_size, predict, why_not_size_down
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import fullest_node, requested_memory
from hpcprof.analysis.wording import (
    sbatch_memory,
    sbatch_time,
    time_rounded,
    tradeoff,
)
from hpcprof.collect.model import Request
from hpcprof.slurm.values import format_memory, parse_time_limit
from hpcprof.text import plural
from hpcprof.units import MIB, format_bytes, format_core_hours, format_duration

_CLIMBING = Reserved(math.inf, "its memory was still climbing at its end")
_UNUSED = {"unused-nodes", "unused-tasks"}


@dataclass(frozen=True)
class CurrentRequest:
    """What the job asked for, and how it was laid out."""

    request: Request
    batch: bool
    allocated: int
    cpus_per_task: int
    tasks: int  # that really ran
    layout: tuple[str, ...]  # options that drop the nodes and tasks that did not
    memory_bytes: int | None  # on the fullest node
    node_cpus: int  # on that node, as the job is told
    memory_form: MemoryForm


@dataclass(frozen=True)
class Need:
    """What one run showed that it needs."""

    current: CurrentRequest
    elapsed: float
    cpus_per_task: int
    predictions: tuple[Prediction, ...]  # for each count of CPUs up to the present one
    memory_bytes: int | None
    agent_memory_bytes: int  # which counts against the limit too
    task_memory_bytes: float  # for each task of an srun step
    reserved: Reserved | None
    out_of_memory: bool
    memory_that_helps: float | None  # after it ran out
    grows: bool  # enough for a warning
    timed_out: bool  # while it was still working
    doubt: str | None  # why nothing may be sized down from it
    fix_first: str | None  # a finding that rules out advice on CPUs
    fix_takes_memory: bool = False

    def core_hours_on(self, cpus: int) -> float:
        if self.predictions:
            return self.predictions[cpus - 1].core_hours
        return self.elapsed * cpus * self.current.tasks / 3600

    def elapsed_on(self, cpus: int) -> float:
        return self.predictions[cpus - 1].elapsed_seconds if self.predictions else self.elapsed


def need_of(case: Case, findings: Sequence[Ranked]) -> Need:
    ids = {each.explanation.id for each in findings}
    warned = [each.explanation for each in findings if each.severity != "info"]
    doubt = why_not_size_down(case)
    if doubt is None and case.elapsed < TOO_SHORT_SECONDS:
        doubt = "the job was over too soon to measure"
    if doubt is None and "out-of-memory" in ids:
        doubt = "a part of the job ran out of memory"
    if doubt is None and any(each.id == "memory-growth" for each in warned):
        doubt = _CLIMBING.reason
    failure = next((each for each in warned if isinstance(each, OutOfMemory)), None)
    # The job will behave differently once its waste is mended, or its GPU is fed.
    fix_first = next((e.id for e in warned if e.kind == "waste" or e.id == "gpu-idle"), None)
    may_need_feeding = case.has_gpu and (case.gpu_busy or 0.0) < case.limits.cpu_critical
    predictable = not (doubt or fix_first or may_need_feeding)
    shrink = predictable and any(each.kind == "idle" for each in warned)
    node = fullest_node(case.run)
    current = CurrentRequest(
        request=case.run.request,
        batch=case.run.job.batch,
        allocated=case.allocated,
        cpus_per_task=case.cpus_per_task,
        tasks=case.tasks,
        layout=_layout(case, ids, bool(shrink)),
        memory_bytes=requested_memory(case.run, node),
        node_cpus=node.offered_cpus or node.allocated_cpus,
        memory_form=form_of(case.run, node),
    )
    sizes = list(range(1, case.cpus_per_task + 1))
    return Need(
        current=current,
        elapsed=case.job_seconds,
        cpus_per_task=best_size(case).cpus if shrink else case.cpus_per_task,
        predictions=tuple(predict(case, sizes)) if predictable else (),
        memory_bytes=peak_to_cover(case.run, node),
        agent_memory_bytes=node.agent_memory_bytes or 0,
        task_memory_bytes=task_peak(case.run),
        reserved=_CLIMBING
        if "memory-growth" in ids
        else reserved(node, case.limits.memory_headroom),
        out_of_memory=failure is not None,
        memory_that_helps=failure.remedy(case).memory_bytes if failure else None,
        grows=any(each.id == "memory-growth" for each in warned),
        timed_out=any(isinstance(e, timeout.Timeout) and not e.had_hung for e in warned),
        doubt=doubt,
        fix_first=fix_first,
        fix_takes_memory=any(each.fix_takes_memory for each in warned),
    )


def recommend(needs: Sequence[Need], limits: Thresholds, doubt: str | None) -> Recommendation:
    """One request that covers every need. If there is a doubt, nothing is sized down."""
    current = needs[0].current
    now = current.cpus_per_task
    trusted = [need for need in needs if not need.doubt]
    cpus = now if doubt else max(need.cpus_per_task for need in trusted)
    layout = current.layout if not doubt and all(n.current == current for n in trusted) else ()
    longest = max(need.elapsed_on(cpus) for need in needs)
    form = _form_on(current, cpus) if cpus < now or layout else current.memory_form
    memory, held_back = _memory(needs, form, cpus, limits, bool(doubt))
    time = _time(needs, longest, cpus < now, limits, bool(doubt))
    # With fewer tasks the job gets fewer CPUs, so --cpus-per-task may have to rise to make up.
    asked = current.request.cpus_per_task or 1
    cpus_per_task = cpus if (cpus != asked if layout else cpus < now) else None
    options = [f"--cpus-per-task={cpus_per_task}"] * bool(cpus_per_task)
    options += [form.asking_for(memory)] if memory else []
    options += [f"--time={time}"] * bool(time)
    saved = None
    if cpus < now or layout:
        after = sum(need.core_hours_on(cpus) for need in trusted)
        saved = max(sum(need.elapsed for need in trusted) * current.allocated / 3600 - after, 0.0)
    return Recommendation(
        cpus_per_task=cpus_per_task,
        mem=format_memory(form.on_a_node(memory)) if memory else None,
        time=time,
        directives=tuple(f"#SBATCH {option}" for option in (*layout, *options)),
        core_hours_saved=saved,
        predictions=() if doubt else _table(trusted, cpus),
        explanation=" ".join(_explain(needs, cpus, saved, held_back, doubt, limits)) or None,
    )


def smaller_request(need: Need, advice: Recommendation) -> str | None:
    """The advised CPUs as options that are safe by themselves, and what they would do."""
    current, cpus = need.current, need.cpus_per_task
    if not advice.core_hours_saved:
        return None
    longer = need.elapsed_on(cpus) / need.elapsed
    limit = current.request.time_limit_seconds
    kept = ["--nodes", "--ntasks", "--cpus-per-task"]
    # Memory that comes with each CPU would go with it.
    kept += ["--mem-per-cpu"]
    kept += ["--time"] * bool(
        limit and advice.time and (parse_time_limit(advice.time) or 0) > limit
    )
    options = (directive.removeprefix("#SBATCH ") for directive in advice.directives)
    cost = 1 - advice.core_hours_saved * 3600 / (current.allocated * need.elapsed)
    return f"{' '.join(o for o in options if o.split('=')[0] in kept)} ({tradeoff(longer, cost)})"


def _layout(case: Case, ids: set[str], shrink: bool) -> tuple[str, ...]:
    options = []
    if "unused-nodes" in ids:
        options.append(f"--nodes={len(case.run.nodes) - len(unused_nodes.idle_nodes(case))}")
    if (ids & _UNUSED or shrink) and case.tasks < (case.run.request.tasks or 1):
        options.append(f"--ntasks={case.tasks}")
    return tuple(options)


def _form_on(current: CurrentRequest, cpus: int) -> MemoryForm:
    """With --mem-per-cpu, fewer CPUs bring less memory."""
    if not current.request.memory_per_cpu_bytes:
        return current.memory_form
    units = min(cpus * current.tasks, current.node_cpus * cpus // current.cpus_per_task)
    return current.memory_form._replace(units=max(units, 1))


def _memory(
    needs: Sequence[Need], form: MemoryForm, cpus: int, limits: Thresholds, only_up: bool
) -> tuple[float | None, Reserved | None]:
    """What to ask for on a node, if that is a change, and what keeps it from being less."""
    current = needs[0].current
    peak = max(need.memory_bytes or 0 for need in needs)
    if not current.batch or not current.memory_bytes:
        return None, None
    if any(need.out_of_memory for need in needs):
        return max(need.memory_that_helps or 0 for need in needs) or None, None
    if not peak:
        return None, None
    have = current.memory_bytes * form.units / current.memory_form.units
    wanted = limits.memory_for(peak)
    if each := current.request.memory_per_cpu_bytes:
        a_task = limits.memory_headroom * max(need.task_memory_bytes for need in needs)
        wanted = max(wanted, min(a_task, each * current.cpus_per_task) / cpus * form.units)
    held_back = max(filter(None, (need.reserved for need in needs)), default=None)
    if held_back and min(held_back.bytes, current.memory_bytes) > wanted:
        wanted = min(held_back.bytes, current.memory_bytes)
    else:
        held_back = None
    agent = max(need.agent_memory_bytes for need in needs)
    tight = wanted > have if have < current.memory_bytes else peak + agent > 0.95 * have
    only_up |= any(need.fix_takes_memory for need in needs)
    is_low = peak < limits.memory_warning * have and not only_up
    roomy = is_low and have - form.on_a_node(wanted) >= 400 * MIB
    return wanted if tight or roomy else None, held_back if is_low else None


def _time(
    needs: Sequence[Need], longest: float, fewer_cpus: bool, limits: Thresholds, only_up: bool
) -> str | None:
    current = needs[0].current
    limit = current.request.time_limit_seconds
    if not current.batch:
        return None
    if any(need.timed_out for need in needs):
        return sbatch_time(timeout.GROWTH * max(limit or 0.0, longest))
    wanted = limits.time_headroom * longest
    slower = fewer_cpus and longest > 1.05 * max(need.elapsed for need in needs)
    if not limit:
        return sbatch_time(wanted) if slower else None
    tight = wanted > limit if slower else longest > 0.9 * limit and not only_up
    roomy = longest < limits.time_warning * limit and time_rounded(wanted) < limit
    return sbatch_time(wanted) if tight or (roomy and not only_up) else None


def _table(needs: Sequence[Need], advised: int) -> tuple[Prediction, ...]:
    """Powers of two and the advised size: the slowest need's time, and the core-hours of all."""
    current = needs[0].current
    if not all(need.predictions for need in needs):
        return ()
    sizes = {2**power for power in range(current.cpus_per_task.bit_length())} | {advised}
    return tuple(
        Prediction(
            size,
            max(need.elapsed_on(size) for need in needs),
            sum(need.core_hours_on(size) for need in needs),
        )
        for size in sorted(sizes)
        if size < current.cpus_per_task
    )


def _explain(
    needs: Sequence[Need],
    cpus: int,
    saved: float | None,
    held_back: Reserved | None,
    doubt: str | None,
    limits: Thresholds,
) -> list[str]:
    current = needs[0].current
    said = []
    if saved is not None:
        longest = format_duration(max(need.elapsed_on(cpus) for need in needs))
        job = "the job" if len(needs) == 1 else "the slowest task"
        said.append(
            f"Predicted, not measured: on {plural(cpus * current.tasks, 'CPU')} {job} takes about "
            f"{longest}, and {format_core_hours(saved)} are saved."
        )
        if current.allocated > 2 * (current.request.cpus or current.allocated):
            said.append("The job was given more CPUs than it asked for: remove any --exclusive.")
    if doubt:
        said.append(f"Nothing is sized down, because {doubt}.")
    elif first := next((need.fix_first for need in needs if need.fix_first), None):
        said.append(f"No change of CPUs is advised until the `{first}` finding is fixed.")
    if held_back:
        said.append(f"The request for memory is not cut to the peak, because {held_back.reason}.")
    peak = max(need.memory_bytes or 0 for need in needs)
    if not (current.batch or doubt or any(need.reserved for need in needs)) and peak:
        enough = sbatch_memory(limits.memory_for(peak))
        said.append(f"As a batch job, --mem={enough} would cover its {format_bytes(peak)} peak.")
    return said
