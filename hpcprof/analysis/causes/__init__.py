"""One small file for each cause of lost core time. docs/findings.md explains each.

A cause is a function of the case and the ledger. It takes from the ledger the core-seconds that
it can explain, so no later cause can repeat it, and the order here is all that relates them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hpcprof.analysis.case import Case
from hpcprof.analysis.causes import (
    awaited,
    blocked_steps,
    compiling,
    contention,
    duplicate_tasks,
    feeder,
    garbage_collection,
    gil_bound,
    gpu_idle,
    hang,
    imbalance,
    io_wait,
    kernel_time,
    lock_wait,
    memory_growth,
    out_of_memory,
    oversubscribed,
    pinned,
    pipe_stage,
    polling,
    serial,
    serialization,
    smt,
    spinning,
    stalled,
    start_up,
    timeout,
    too_few_workers,
    unexplained,
    unused_nodes,
    unused_tasks,
)
from hpcprof.analysis.explanation import Explanation
from hpcprof.analysis.ledger import Ledger

Cause = Callable[[Case, Ledger], Iterable[Explanation]]

ENDINGS: tuple[Cause, ...] = (out_of_memory.explain, timeout.explain)
CAUSES: tuple[Cause, ...] = (
    # How the job ended.
    out_of_memory.explain,
    hang.explain,
    timeout.explain,
    memory_growth.explain,
    # What it was given, and how it was launched.
    unused_nodes.explain,
    smt.explain,
    gpu_idle.explain,
    blocked_steps.explain,
    unused_tasks.explain,
    duplicate_tasks.explain,
    pinned.explain,
    oversubscribed.explain,
    # What others' load did to its teams, which must not be taken for any of the rest.
    contention.knock_on,
    # What held its workers up.
    polling.explain,
    io_wait.explain,
    compiling.explain,
    start_up.explain,
    serialization.explain,
    garbage_collection.explain,
    kernel_time.explain,
    pipe_stage.explain,
    lock_wait.explain,
    stalled.explain,
    gil_bound.explain,
    # Why they had nothing to do.
    feeder.explain,
    awaited.explain,
    imbalance.explain,
    too_few_workers.single_worker,
    spinning.explain,
    imbalance.in_rounds,
    serial.explain,
    too_few_workers.explain,
    # The rest.
    contention.explain,
    unexplained.explain,
)
