"""What a reader does with a finger on a phone, or with the keyboard alone."""

import pytest

from tests.audit.helpers import audited, dump, job
from tests.html_report.subjects import array, page_of, summary


@pytest.fixture
def touch(tab):
    """Puts a finger down at the first point, moves it through the others, and lifts it."""
    session = tab.context.new_cdp_session(tab)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def touch(*points):
        for index, (x, y) in enumerate(points):
            kind = "touchMove" if index else "touchStart"
            session.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    yield touch
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": False})
    session.detach()


def middle(target):
    target.evaluate("element => element.scrollIntoView({block: 'center'})")
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def weeks():
    """From a Wednesday to a Sunday, eighteen days later."""
    starts = ("2026-03-04", "2026-03-10", "2026-03-22")
    return audited(dump(*(job(n, Start=f"{day}T09:00:00") for n, day in enumerate(starts, 1))))


def test_a_scroll_that_starts_on_a_chart_leaves_the_selection_alone(show, touch):
    page = show(page_of(summary()), width=380)
    x, y = middle(page.locator("#scrubber"))
    touch(*((x + across, y) for across in range(0, 80, 10)))
    page.wait_for_selector("#range")

    def selection():
        style = "section => ['--from', '--to'].map((name) => section.style.getPropertyValue(name))"
        return page.inner_text("#range"), page.locator("#over-time.selected").evaluate(style)

    before, scrolled = selection(), page.evaluate("scrollY")
    touch(*((x - 60 + up / 2, y - up) for up in range(0, 200, 12)))
    page.wait_for_function(f"() => scrollY > {scrolled}")
    assert selection() == before
    page.wait_for_selector("#pointer", state="hidden")


def test_a_wide_table_keeps_its_first_column_in_view(show):
    page = show(page_of(array()), width=380)
    cell = page.locator("#tasks tbody td").first
    left = cell.bounding_box()["x"]
    assert (
        page.locator("#tasks .scroll").evaluate("it => (it.scrollLeft = 200, it.scrollLeft)") > 99
    )
    assert cell.bounding_box()["x"] == left


def test_an_arrow_moves_by_one_step_and_its_tooltip_goes_with_a_scroll(show):
    page = show(page_of(summary()))
    page.focus("#scrubber")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.keyboard.press("ArrowRight")
    edges = page.evaluate("JSON.parse(document.getElementById('timeline-data').text).edges")
    assert float(page.get_attribute("#scrubber", "aria-valuenow")) == edges[1] < edges[-1] / 100
    assert page.is_visible("#pointer")
    page.evaluate("scrollBy(0, 300)")
    page.wait_for_selector("#pointer", state="hidden")


@pytest.mark.parametrize(
    ("make", "first", "last"),
    [
        (array, "Task 0: ", "Task 19: "),
        (weeks, "Week of 2026-03-02 (partial)", "Week of 2026-03-16:"),
    ],
)
def test_a_dot_or_a_bar_tells_its_value_to_a_key_and_to_a_finger(show, touch, make, first, last):
    page = show(page_of(make()), width=380)
    chart = page.locator(".chart").first
    chart.locator(".plot").press("End")
    assert chart.locator("output").inner_text().startswith(last)
    touch(middle(chart.locator(":is(circle, rect):has(title)").first))
    chart.locator("output", has_text=first).wait_for()
