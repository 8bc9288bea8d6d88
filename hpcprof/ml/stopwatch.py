"""The wall time and CPU time of one call of a function, measured over many."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

from hpcprof.agent.own_time import OwnTime
from hpcprof.ml.model import Runtime

_FEWEST_CALLS = 3
_SETTLE_SECONDS = 0.02


def time_calls(name: str, call: Callable[[], object], seconds: float) -> Runtime:
    """Call it for about ``seconds``. The caller has made the first call, which is always slow."""
    clock = OwnTime()
    durations: list[float] = []
    began = now = time.perf_counter()
    while now - began < (seconds if len(durations) >= _FEWEST_CALLS else 5 * seconds):
        call()
        before, now = now, time.perf_counter()
        durations.append(now - before)
    elapsed, own, descendants = clock.read()
    cores_busy = (own + descendants) / elapsed
    # The median, since a neighbour on the node spoils a few calls badly and the rest not at all.
    wall = statistics.median(durations)
    return Runtime(name, None, len(durations), wall, cores_busy * wall, cores_busy)


def wait_until_quiet() -> bool:
    """Wait until the threads of the last runtime stop spinning. False if some never do."""
    for _ in range(25):
        before = time.process_time()
        time.sleep(_SETTLE_SECONDS)
        if time.process_time() - before < 0.1 * _SETTLE_SECONDS:
            return True
    return False
