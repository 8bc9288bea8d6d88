"""Which runtime should run a model, in a sentence or two."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.ml.model import Runtime
from hpcprof.text import listed
from hpcprof.units import format_duration

# Smaller gaps than this come and go from one measurement to the next.
_REAL_GAP = 1.15


def runtime_verdict(runtimes: Sequence[Runtime]) -> str:
    first = runtimes[0]
    usable = [each for each in runtimes if each is first or each.agrees]
    quickest = min(map(_wall, usable))
    best = _cheapest([each for each in usable if _wall(each) <= _REAL_GAP * quickest])
    cheapest = _cheapest(usable)
    sentences = [f"Use {best.name}: {format_duration(best.wall_seconds)} a call."]
    if _cpu(best) > _REAL_GAP * _cpu(cheapest):
        sentences.append(
            f"To save core-hours, use {cheapest.name}: it takes "
            f"{_wall(cheapest) / _wall(best):.1f}x the time, and "
            f"{1 - _cpu(cheapest) / _cpu(best):.0%} less CPU time."
        )
    elif best.threads and any((each.threads or 0) > best.threads for each in usable):
        sentences.append("More threads bring little or nothing.")
    if wrong := [each.name for each in runtimes if each.agrees is False]:
        sentences.append(
            f"But check the model first: its outputs differ from those of {listed(wrong)}."
        )
    return " ".join(sentences)


def _cheapest(runtimes: Sequence[Runtime]) -> Runtime:
    """Of those that take about the least CPU time, the one that needs the fewest cores."""
    least = min(map(_cpu, runtimes))
    cheap = [each for each in runtimes if _cpu(each) <= _REAL_GAP * least]
    return min(cheap, key=lambda each: (each.threads or round(_cores(each)), _cpu(each)))


def _cores(runtime: Runtime) -> float:
    """A call holds a core even while it waits for its turn on it."""
    return max(1.0, runtime.cores_busy or 0.0)


def _wall(runtime: Runtime) -> float:
    return runtime.wall_seconds or 0.0


def _cpu(runtime: Runtime) -> float:
    return _wall(runtime) * _cores(runtime)
