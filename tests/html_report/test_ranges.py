"""A range of a real, short run: its summary and its lines are the same measurement."""

import re

import pytest

from tests.html_report.subjects import page_of, summary
from tests.support import WORKLOADS, hpcprof, report_json, two_cpus

# For the rows that show: each line's own seconds and its cores, unrounded.
FIGURES = """() => [...document.querySelectorAll("#hot-lines tbody tr:not(.out-of-range)")].map(
    (row) => ["time", "cores"].map(
        (name) => Number(row.querySelector(`[data-figure=${name}]`).dataset.order)))"""


def cores_in(page):
    return float(re.search(r"([\d.]+) of 2 cores busy", page.inner_text("#range"))[1])


@two_cpus
@pytest.mark.parametrize("interval", [1, 0.3])
def test_every_ranges_summary_equals_its_lines(show, interval):
    hpcprof("run", "-q", "-c", "2", "--interval", interval, WORKLOADS / "phases.py", 5)
    page = show(hpcprof("report", "--format", "html").stdout)
    edges = page.evaluate("JSON.parse(document.getElementById('timeline-data').text).edges")
    page.focus("#scrubber")
    covered = 0
    for start, end in zip(edges, edges[2:], strict=False):
        page.keyboard.press("Shift+ArrowRight")
        lines = page.evaluate(FIGURES)
        share = sum(seconds for seconds, _ in lines) / (end - start)
        cores = sum(seconds * busy for seconds, busy in lines) / (end - start)
        # Outside Python both cores may have been busy, and the summary is rounded to a tenth.
        assert cores - 0.051 <= cores_in(page) <= cores + 2.2 * (1 - share) + 0.051
        assert max((busy for _, busy in lines), default=0) <= 2.2
        covered += share > 0.98
        page.keyboard.press("Escape")
    assert covered >= len(edges) / 4
    page.keyboard.press("Shift+Home")
    assert cores_in(page) == pytest.approx(report_json()["cpu"]["cores_busy_mean"], abs=0.11)
    page.keyboard.press("End")
    assert re.search(r"\n\d+ MiB of memory", page.inner_text("#pointer"))


@pytest.mark.parametrize(
    ("seconds", "end", "step", "words"),
    [
        (1.25, 10, 0.125, "1.25 s"),
        (200.4, 300, 0.5, "200.4 s"),
        (1023, 2520, 10.5, "0:17:03"),
        (3 * 86400 + 13 * 3600 + 20 * 60, 7 * 86400, 2520, "3 d 13:20"),
    ],
)
def test_a_moment_is_fine_enough_to_tell_from_the_next(show, seconds, end, step, words):
    page = show(page_of(summary()))
    assert page.evaluate("args => formatMoment(...args)", [seconds, end, step]) == words
