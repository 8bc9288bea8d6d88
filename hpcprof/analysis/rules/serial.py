"""The job does one thing at a time: throughout, or for a long phase."""

from __future__ import annotations

import re

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.rules.libraries import library_fix
from hpcprof.analysis.wording import cores, where
from hpcprof.analysis.workers import is_pool_worker, label, most_at_once, span

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# Libraries that start a thread for each core on import make any job look parallel for a moment.
_PARALLEL_WORK = 0.15


def throughout(case: Case) -> Finding | None:
    if case.cpus < 2 or not case.wasteful or case.serial.share < 0.5 or _has_parallel_part(case):
        return None
    if _all_in_a_pool(case):
        return None
    limits = _limits_set(case)
    evidence = phrases.sentences(
        phrases.longest_line(case, case.serial),
        _caller(case),
        f"On average {case.activity.mean_cores:.1f} cores were busy.",
        _busiest(case),
        *(f"{name}=1 holds its numerical libraries to one thread." for name in limits[:1]),
    )
    finding = Finding("serial", case.severity, _message(case), evidence, _fix(case))
    return phrases.at(phrases.line_of(case, case.serial), phrases.or_fewer(case, finding))


def for_a_phase(case: Case) -> Finding | None:
    phase = case.serial
    on_target = case.wanted_efficiency >= case.limits.cpu_target
    if case.cpus < 2 or on_target or not _has_parallel_part(case):
        return None
    if phase.share < case.limits.serial_share or _all_in_a_pool(case):
        return None
    if not case.wasteful and phase.share * case.elapsed < 2:  # this is only start-up
        return None
    evidence = phrases.sentences(
        phrases.longest_line(case, phase),
        _caller(case),
        phrases.the_rest(case, phrases.blamed(case, phase)),
    )
    finding = Finding("serial-phase", case.severity, _message(case), evidence, _fix(case))
    return phrases.at(phrases.line_of(case, phase), phrases.or_fewer(case, finding))


def _all_in_a_pool(case: Case) -> bool:
    """If a pool does the work, the code is not serial: its workers wait for each other."""
    pool = [worker.process for worker in case.workers if is_pool_worker(worker.process)]
    inside = sum(process.cpu_seconds for process in pool)
    # Short-lived workers may go unseen, but a busy parent never does, so what was seen is enough.
    mostly = inside > 0.9 * sum(worker.process.cpu_seconds for worker in case.workers)
    return mostly and most_at_once(map(span, pool)) > case.serial_cores


def _has_parallel_part(case: Case) -> bool:
    parallel, serial = case.parallel, case.serial
    work = parallel.share * min(parallel.demand, case.cpus)
    long_enough = parallel.share * case.elapsed >= 0.3
    return long_enough and work >= _PARALLEL_WORK * (work + serial.share * serial.demand)


def _message(case: Case) -> str:
    part = phrases.blamed(case, case.serial)
    count = cores(case.serial_cores if part.demand > 0.8 * case.serial_cores else part.cores)
    each = ", one a task," if case.serial_cores > 1 and count == str(case.serial_cores) else ""
    return phrases.blame(case, part, f"runs on {count} of {case.cpus} cores{each}")


def _path(case: Case) -> list[Line]:
    """The user's lines on the way to the serial one, which is the last."""
    line = phrases.line_of(case, case.serial)
    if line is None:
        return []
    own = {(each.file, each.line): each for each in case.code.lines}
    paths = (
        [own[frame.file, frame.line] for frame in stack.frames if (frame.file, frame.line) in own]
        for stack in case.code.stacks
    )
    path = next((path for path in paths if line in path), [line])
    return path[: path.index(line) + 1]


def _caller(case: Case) -> str:
    """The loop to spread over the cores is often in the function that calls the slow line."""
    path = _path(case)
    callers = [each for each in path if each.function != path[-1].function]
    # A bare call such as main() would not help the reader to find the loop.
    if not callers or (callers[-1].source or "").endswith("()"):
        return ""
    return f"It is called from {where(callers[-1])}."


def _busiest(case: Case) -> str:
    if not case.processes or case.share_of_work(case.processes[0].cpu_seconds) < 0.8:
        return ""
    return f"One process, {label(case.processes[0])}, did the work."


def _limits_set(case: Case) -> list[str]:
    variables = case.processes[0].variables if case.processes else {}
    return [name for name in _THREAD_LIMITS if variables.get(name) == "1"]


def _loop(path: list[Line]) -> str:
    """A pool replaces the line that maps the slow function over the work, if there is one."""
    for line in reversed(path[:-1]):
        if line.function != path[-1].function and re.search(r" for |\bmap\(", line.source or ""):
            return f"the loop at {where(line)}"
    return where(path[-1])


def _fix(case: Case) -> str:
    if (path := _path(case)) and path[-1].shell:
        action = (
            f"Turn on the threads of the command at {where(path[-1])}, or split its input among "
            "several runs at once"
        )
    elif path:
        action = library_fix(path) or f"Spread {_loop(path)} over the cores with a process pool"
    elif case.serial.share > 0.8:
        action = "Turn on the program's threads or workers if it has any"
    else:
        action = "Parallelise the serial stretch or move it to a job of its own"
    if names := _limits_set(case):
        action += f"; if it is linear algebra, set {names[0]}={case.cpus_per_task}"
    return action
