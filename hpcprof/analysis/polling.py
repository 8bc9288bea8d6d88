"""Spinning that only a job's own lines show: polling loops, and a Python rank's waits in MPI."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from hpcprof.analysis.python_loops import polling_loops
from hpcprof.collect.model import Floats, Node, Run, Samples
from hpcprof.collect.profile_model import NodeProfile, SampledStack
from hpcprof.groups import grouped

MPI_WAIT = re.compile(
    r"\.(barrier|(all)?(reduce|gather)v?|all_(reduce|gather)|bcast|recv|wait(all)?)\(",
    re.IGNORECASE,
)
_EMPTY_SHELL_LOOP = re.compile(
    r"\s*(while|until)\b(?!.*(SECONDS|date|read|\(\())[^\n]*?[;\n]\s*do\s+(:|true|continue)[;\s]+done"
)
# A loop polls if asking is this much of its CPU time. Otherwise it asks between pieces of work.
_ASKING_SHARE = 0.8


def profile_of(run: Run, node: Node) -> NodeProfile | None:
    return next((each for each in run.profile.nodes if each.node == node.name), None)


def polling_stacks(run: Run, profile: NodeProfile) -> list[SampledStack]:
    return list(_polling(profile.stacks, run.sources))


def _polling(stacks: Iterable[SampledStack], sources: Mapping[str, str]) -> Iterator[SampledStack]:
    busy = [stack for stack in stacks if stack.sampled.cpu_seconds > 0]
    for file, here in grouped(busy, lambda stack: stack.innermost.file).items():
        text = sources.get(file, "")
        if "while" not in text and "until" not in text:
            continue
        if here[0].is_shell:
            lines = text.split("\n")
            for stack in here:
                at = stack.innermost.line - 1
                if _EMPTY_SHELL_LOOP.match("\n".join(lines[at : at + 4])):
                    yield stack
            continue
        found: dict[SampledStack, None] = {}
        for loop in polling_loops(text):
            inside = [
                stack
                for stack in busy
                if any(f.own and f.file == file and f.line in loop.lines for f in stack.frames)
            ]
            asking = [stack for stack in here if stack.innermost.line in loop.asking]
            if _cpu(asking) >= _ASKING_SHARE * _cpu(inside):
                found |= dict.fromkeys(asking)
        yield from found


def _cpu(stacks: Iterable[SampledStack]) -> float:
    return sum(stack.sampled.cpu_seconds for stack in stacks)


def polled_seconds(run: Run, node: Node, log: Samples) -> Floats | None:
    """CPU time in polling loops between each row of the log and the next, if there was any."""
    profile = profile_of(run, node)
    stacks = set(polling_stacks(run, profile)) if profile else set()
    if not (profile and stacks):
        return None
    edges, led = [0.0], [0.0]
    for window in profile.windows:
        edges += window[:2]
        led += [led[-1], led[-1] + sum(u.seconds for stack, u in window.stacks if stack in stacks)]
    # A worker's lines have no times of their own, so its polling is spread as the CPU time is.
    so_far = np.interp(log.seconds, edges, led) if led[-1] else np.nan_to_num(log.cpu_seconds)
    weights = np.maximum(np.diff(so_far), 0)
    return weights * _cpu(stacks) / (weights.sum() or 1.0)
