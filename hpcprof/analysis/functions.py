"""One table of functions, whichever profiler ran."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from hpcprof.analysis.code_cores import Tally
from hpcprof.analysis.code_model import Function
from hpcprof.collect.model import Run
from hpcprof.collect.profile_model import CountedFunction, SampledStack
from hpcprof.record.profilers import profiler_named

# Fewer samples than this say little about a function's CPU time.
_FEWEST_SAMPLED_SECONDS = 0.05
# How far the two profilers may differ on a function's time and still have seen the same calls.
_SAME_CALLS_RATIO = 1.5


def build_functions(run: Run) -> tuple[Function, ...]:
    """The function profiler's if it has any, and else the sampler's. Longest first."""
    functions = list(_sampled_functions(run))
    if run.profile.counted:
        sampled = {_identity(f.file, f.line, f.function): f for f in functions}
        functions = [
            _with_cpu_time(f, sampled.get(_identity(f.file, f.first_line, f.name)))
            for f in run.profile.counted
        ]
    return tuple(sorted(functions, key=lambda function: -function.seconds))


def function_notes(run: Run) -> Iterator[str]:
    profiler = profiler_named(run.profiler)
    if not profiler.profiles_functions or run.job.state == "RUNNING":
        return
    if run.profile.counted and profiler.always_traces:
        yield (
            f"{run.profiler} slows Python code by up to several times, which can distort the "
            "efficiency figure. Size your request from a run with --profiler sample."
        )
    elif not run.profile.counted and any(python_stacks(run)):
        yield f"{run.profiler} recorded nothing, so the functions are from hpcprof's own sampler."
    elif not run.profile.counted and not run.profile.notes:
        yield (
            f"{run.profiler} recorded nothing. The job ran no Python for long enough, or its "
            "Python was started with -I, -E or -S, had its PYTHONPATH replaced, or ran in a "
            "container without hpcprof's folder mounted."
        )


def python_stacks(run: Run) -> Iterator[SampledStack]:
    return (stack for node in run.profile.nodes for stack in node.stacks if not stack.is_shell)


def _sampled_functions(run: Run) -> Iterator[Function]:
    total: Tally[tuple[str, str, int]] = Tally()
    own: dict[tuple[str, str, int], float] = defaultdict(float)
    for stack in python_stacks(run):
        keys = [(frame.file, frame.function, frame.first_line) for frame in stack.frames]
        own[keys[-1]] += stack.sampled.seconds
        for key in dict.fromkeys(keys):
            total.add(key, stack.sampled)
    for key, usage in total.totals().items():
        yield Function(*key, None, own[key], usage.seconds, usage.cpu_seconds)


def _identity(file: str, line: int | None, name: str) -> tuple[str, int | None, str]:
    """Not every profiler puts a method's class in its name."""
    return file, line, name.rpartition(".")[2]


def _with_cpu_time(row: CountedFunction, sampled: Function | None) -> Function:
    """None of the three measures CPU time. The sampler knows how many cores were busy."""
    cpu_seconds = None
    if sampled and sampled.cpu_seconds is not None and sampled.seconds >= _FEWEST_SAMPLED_SECONDS:
        ratio = row.seconds / sampled.seconds
        if 1 / _SAME_CALLS_RATIO <= ratio <= _SAME_CALLS_RATIO:
            cpu_seconds = sampled.cpu_seconds * ratio
    line = row.first_line or None
    return Function(row.file, row.name, line, row.calls, row.self_seconds, row.seconds, cpu_seconds)
