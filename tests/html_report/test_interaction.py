"""What a reader does with a run's page, in a real browser."""

import re
from dataclasses import replace

import pytest

from hpcprof import units
from hpcprof.report.cells import tenths
from tests.html_report.subjects import page_of, summary

# The wasteful job is on line 10, on one core, from 4% to 73% of its time; it then trains.
SERIAL, TRAINING = 0.4, 0.9


@pytest.fixture
def page(show):
    return show(page_of(summary()))


def move_to(page, fraction, plot="#scrubber", down=0.5):
    target = page.locator(plot).first
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    page.mouse.move(box["x"] + fraction * box["width"], box["y"] + down * box["height"])


def drag(page, start, end):
    move_to(page, start)
    page.mouse.down()
    move_to(page, end)
    page.mouse.up()


def hot_lines(page):
    """The visible rows by their line's number, each as its time, cores and idle time."""
    return {
        int(row.locator("a").inner_text()): [
            row.locator(f"[data-figure={name}]").inner_text().strip()
            for name in ("time", "cores", "idle")
        ]
        for row in page.locator("#hot-lines tbody tr:visible").all()
    }


def test_pointing_shows_what_was_running(page):
    move_to(page, SERIAL)
    text = page.inner_text("#pointer")
    assert re.match(r"From 0:16:\d\d to 0:1[67]:\d\d\n", text)
    cores = re.search(r"([\d.]+) of 16 cores busy", text)[1]
    assert f"100% on {cores} cores: 10 features = [featurize(m) for m in molecules]" in text
    move_to(page, TRAINING)
    assert "featurize(m)" not in page.inner_text("#pointer")
    page.mouse.move(1, 1)
    assert page.is_hidden("#pointer")


def test_pointing_at_the_heat_map_reads_one_cpu(page):
    move_to(page, SERIAL, ".heat .plot", down=0.5 / 16)
    assert "CPU 0: 9" in page.inner_text("#pointer")
    move_to(page, SERIAL, ".heat .plot", down=5.5 / 16)
    assert "CPU 5: 0% busy" in page.inner_text("#pointer")


def test_a_range_refilters_the_lines_and_clears_again(page):
    before = page.inner_html("#lines")
    drag(page, 0.98, 0.8)
    assert set(hot_lines(page)) == {17, 18, 19}
    assert page.locator(".listing .out-of-range", has_text="featurize(m)").count() == 1
    drag(page, 0.251, 0.499)
    assert hot_lines(page).keys() == {10}
    # A quarter of 42 minutes, with 15 of 16 cores idle.
    time, _, idle = hot_lines(page)[10]
    assert (time, idle) == (units.format_duration(630), "2.6")
    page.click("#lines-range button")
    assert page.is_hidden("#range")
    assert "Own time" not in page.inner_text("#lines")
    assert hot_lines(page)[10][0] == "29 min"
    assert "out-of-range" not in page.inner_html("#lines")
    assert page.inner_html("#lines").count("data-order") == before.count("data-order")


def test_the_whole_job_as_a_range_gives_the_reports_own_figures(show):
    job = summary(nodes=2, cpus=4, seconds=300)
    page = show(page_of(job))
    page.focus("#scrubber")
    page.keyboard.press("Shift+End")
    expected = {
        line.line: [
            units.format_duration(line.own_wall_seconds),
            pytest.approx(line.own_cores_busy, abs=0.11),
            f"{line.idle_core_seconds / 60:.1f}",
        ]
        for line in job.code.lines
        if line.own_wall_seconds
    }
    assert len(expected) == 5
    assert "Idle is in core-minutes" in page.inner_text("#lines")
    assert "Own time" in page.inner_text("#hot-lines thead")
    shown = {n: [time, float(cores), idle] for n, (time, cores, idle) in hot_lines(page).items()}
    assert shown == expected
    assert f"{job.cpu.cores_busy_mean:.1f} of 8 cores busy" in page.inner_text("#range")


def test_the_timeline_works_by_keyboard(page):
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "scrubber":
            break
    page.keyboard.press("PageUp")
    assert "featurize(m)" in page.get_attribute("#scrubber", "aria-valuetext")
    page.keyboard.press("Shift+ArrowRight")
    assert list(hot_lines(page)) == [10]
    page.keyboard.press("Escape")
    assert len(hot_lines(page)) > 1


def test_tables_sort_by_value_with_unknowns_last_and_unfold(show):
    job = summary()
    sizes = [900 << 20, None, 2 << 30, 5 << 10, *range(1, 11)]
    process = job.run.nodes[0].processes[0]
    processes = tuple(replace(process, pid=n, peak_rss_bytes=s) for n, s in enumerate(sizes))
    run = replace(job.run, nodes=(replace(job.run.nodes[0], processes=processes),))
    page = show(page_of(replace(job, run=run)))
    heading = page.locator("#processes th", has_text="Peak RSS")
    number = heading.evaluate("cell => cell.cellIndex + 1")
    column = page.locator(f"#processes tr:visible td:nth-child({number})")
    heading.locator("button").press("Enter")
    assert column.all_inner_texts()[:3] == ["2.0 GiB", "900 MiB", "5 KiB"]
    assert column.count() == 5
    heading.locator("button").click()
    page.click("text=9 more rows")
    assert heading.get_attribute("aria-sort") == "ascending"
    assert column.all_inner_texts()[-3:] == ["900 MiB", "2.0 GiB", "\N{EN DASH}"]


def test_functions_sort_by_own_or_cumulative_time_and_their_tree_folds(page):
    first = page.locator("#functions tbody td").first
    assert first.inner_text() == "prepare"
    page.click("#functions th >> text=Cumulative")
    assert first.inner_text() == "<module>"
    assert page.locator("#functions .bar-chart dt").count() == 3
    assert page.locator(".call:visible").count() == 3
    page.locator("summary.call").first.press("Enter")
    assert page.locator(".call:visible").count() == 1


def test_a_long_listing_is_folded_until_a_link_leads_into_it(show):
    job = summary()
    lines = (*job.code.lines, *(replace(job.code.lines[0], line=n) for n in range(100, 400)))
    page = show(page_of(replace(job, code=replace(job.code, lines=lines))))
    assert page.is_hidden(".blamed-row")
    page.click("#verdict a.line-number")
    assert "featurize(m)" in page.inner_text(".blamed-row:target:visible")


def test_the_theme_follows_the_reader_and_paper_stays_light(show):
    page = show(page_of(summary()), color_scheme="dark")

    def is_dark():
        return page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"

    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    page.click("#theme")
    assert is_dark()
    page.emulate_media(media="print")
    assert not is_dark()


def test_the_request_is_copied_ready_to_paste(show):
    page = show(page_of(summary()))
    page.click("text=Copy")
    page.wait_for_selector("text=Copied")
    pasted = page.evaluate("navigator.clipboard.readText()")
    assert pasted.splitlines() == list(summary().recommendation.directives)


def test_the_script_words_figures_as_python_does(page):
    values = [
        0,
        *(digits * 10.0**power for power in range(-8, 16) for digits in (1.07, 4.31, 9.99)),
    ]
    for script, python in (
        ("formatDuration", units.format_duration),
        ("formatTenths", tenths),
        ("formatBytes", units.format_bytes),
    ):
        assert page.evaluate(f"values => values.map({script})", values) == list(map(python, values))
