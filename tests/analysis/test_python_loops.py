"""Loops that poll or await, told from those that work, by their text."""

import pytest

from hpcprof.analysis.python_loops import (
    awaits_in_its_loop,
    coroutine_awaiting_in_a_loop,
    polling_loops,
)


@pytest.mark.parametrize(
    ("text", "asking"),
    [
        ("while results.empty():\n    pass\n", {1, 2}),
        ("while not state.finished:\n    continue\n", {1, 2}),
        ("while not all(f.done() for f in futures):\n    time.sleep(0)\n", {1, 2}),
        ("while True:\n    if os.path.exists(flag):\n        break\n", {1, 2, 3}),
        ("while child.poll() is None:\n    crunch()\n", {1}),
    ],
)
def test_the_lines_that_only_ask(text, asking):
    (loop,) = polling_loops(text)
    assert loop.asking == asking


@pytest.mark.parametrize(
    "text",
    [
        "while time.monotonic() < end:\n    pass\n",
        "while error > 1e-9:\n    error = step()\n",
        "while check(queue.empty()):\n    pass\n",
        "for path in paths:\n    os.path.exists(path)\n",
        "while (:\n",
        "\0",
    ],
)
def test_other_text_has_no_polling_loop(text):
    assert polling_loops(text) == []


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("for x in xs:\n    f = pool.submit(g, x)\n    out.append(f.result())\n", 3, True),
        ("out = [pool.apply_async(g, (x,)).get() for x in xs]\n", 1, True),
        ("out = [pool.apply(g, (x,)) for x in xs]\n", 1, True),
        ("for t in threads:\n    t.start()\n    t.join()\n", 3, True),
        ("fs = [pool.submit(g, x) for x in xs]\nout = [f.result() for f in fs]\n", 2, False),
        ("for b in bs:\n  fs = [p.submit(g, x) for x in b]\n  [f.result() for f in fs]", 3, False),
        ("pool.submit(g).result()\n", 1, False),
    ],
)
def test_a_wait_in_the_loop_that_submits(text, line, expected):
    assert awaits_in_its_loop(text, line) is expected


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("for x in xs:\n  out.append(await loop.run_in_executor(pool, g, x))", 3),
        ("return [await asyncio.to_thread(g, x) for x in xs]", 2),
        ("for b in bs:\n  await asyncio.gather(*[loop.run_in_executor(p, g) for x in b])", None),
    ],
)
def test_a_coroutine_that_awaits_each_task(body, line):
    assert coroutine_awaiting_in_a_loop(f"async def main():\n {body}\n") == line
