"""What the loops of a recorded Python source are for, as far as its text says."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

# Calls that ask whether something has happened, and return at once.
_CHECKS = frozenset(
    [
        "empty",
        "full",
        "qsize",
        "poll",
        "ready",
        "done",
        "running",
        "successful",
        "is_alive",
        "is_set",
        "locked",
        "exists",
        "isfile",
        "isdir",
        "is_file",
        "getsize",
        "listdir",
        "glob",
        "get_nowait",
        "Test",
        "test",
        "Testall",
        "Testany",
        "Iprobe",
        "iprobe",
        "query",
    ]
)
# A loop on the clock alone is how people make a job busy on purpose, so clocks are no check.
_NEUTRAL = frozenset(
    [
        "all",
        "any",
        "len",
        "sum",
        "list",
        "time",
        "monotonic",
        "perf_counter",
        "now",
        "sleep",
        "Path",
        "join",
    ]
)
_STARTS = frozenset(
    ["submit", "apply_async", "map_async", "starmap_async", "remote", "start", "Popen"]
)
_HANDS_OFF = frozenset(["run_in_executor", "to_thread", "wrap_future"])
_AWAITS = frozenset(["result", "get", "join", "wait", "communicate"])
_KEEPS_NOTHING = (ast.Pass, ast.Continue, ast.Break, ast.Expr, ast.expr)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class PollingLoop(NamedTuple):
    lines: range
    asking: frozenset[int]  # those of its lines that do nothing but ask


@lru_cache(maxsize=64)
def _tree(text: str) -> ast.AST:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _calls(node: ast.AST) -> set[str]:
    called = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return {getattr(each, "attr", None) or getattr(each, "id", "") for each in called}


def _steps(loop: ast.While) -> Iterator[ast.stmt | ast.expr]:
    """The parts of a loop that each run as a whole: conditions and simple statements."""
    for node in ast.walk(loop):
        if isinstance(node, (ast.While, ast.If)):
            yield node.test
        elif isinstance(node, ast.For):
            yield node.iter
        elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
            yield node


@lru_cache(maxsize=64)
def polling_loops(text: str) -> list[PollingLoop]:
    found = []
    for loop in (node for node in ast.walk(_tree(text)) if isinstance(node, ast.While)):
        steps = list(_steps(loop))
        asks = [step for step in steps if _calls(step) & _CHECKS]
        # With nothing in its body, only another thread or process can change the condition.
        is_empty = all(isinstance(each, (ast.Pass, ast.Continue)) for each in loop.body)
        if is_empty and not _calls(loop):
            asks = [loop.test]
        working = {
            line
            for step in steps
            if _calls(step) - _CHECKS - _NEUTRAL
            or (step not in asks and not isinstance(step, _KEEPS_NOTHING))
            for line in _lines(step)
        }
        if any(step.lineno not in working for step in asks):
            found.append(PollingLoop(_lines(loop), frozenset(_lines(loop)) - working))
    return found


def awaits_in_its_loop(text: str, line: int) -> bool:
    """Whether the line waits for a task inside the same loop that starts the tasks."""
    around = [
        node for node in ast.walk(_tree(text)) if isinstance(node, _LOOPS) and line in _lines(node)
    ]
    if not around:
        return False
    loop = min(around, key=lambda node: len(_lines(node)))
    here = (node for node in ast.walk(loop) if isinstance(node, ast.Call) and line in _lines(node))
    called = set().union(*map(_calls, here))
    return "apply" in called or bool(called & _AWAITS and _calls(loop) & _STARTS)


def coroutine_awaiting_in_a_loop(text: str) -> int | None:
    """The first line at which a loop hands a task to an executor, and awaits it on the spot."""
    loops = (node for node in ast.walk(_tree(text)) if isinstance(node, _LOOPS))
    awaits = (node for loop in loops for node in ast.walk(loop) if isinstance(node, ast.Await))
    on_the_spot = (
        node.lineno
        for node in awaits
        if isinstance(node.value, ast.Call) and getattr(node.value.func, "attr", "") in _HANDS_OFF
    )
    return min(on_the_spot, default=None)


def is_in_a_loop(text: str, line: int) -> bool:
    """In the body of a for or a while. A comprehension builds one value, so it is none."""
    loops = (node for node in ast.walk(_tree(text)) if isinstance(node, (ast.For, ast.While)))
    return any(line in _lines(statement) for loop in loops for statement in loop.body)
