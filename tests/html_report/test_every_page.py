"""What holds for every kind of page, in a real browser."""

import dataclasses
import re
from collections.abc import Mapping

import pytest

from benchmarks.synthetic_jobs import WEEK
from hpcprof.analysis.summary import summarize
from tests.html_report.subjects import SUBJECTS, page_of, recorded, summary
from tests.report.rendering import document_of

MARKUP = "</script></title></pre>'\"><b id=stray>&amp;{{7*7}}<!--"
UNPRINTABLE = "\x1b[31m\u202e\udcff"
every_page = pytest.mark.parametrize("kind", SUBJECTS)


def with_suffix(value, suffix):
    """``value`` with ``suffix`` after every string in it, however deep."""
    if isinstance(value, str):
        return value + suffix
    if dataclasses.is_dataclass(value):
        own_words = ("severity", "status", "core_time")
        names = [f.name for f in dataclasses.fields(value) if f.name not in own_words]
        changes = {name: with_suffix(getattr(value, name), suffix) for name in names}
        return dataclasses.replace(value, **changes)
    if isinstance(value, Mapping):
        return {with_suffix(key, suffix): with_suffix(v, suffix) for key, v in value.items()}
    if type(value) in (tuple, list):
        return type(value)(with_suffix(item, suffix) for item in value)
    return value


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@every_page
def test_it_opens_with_its_verdict_and_fits_a_phone_and_paper(show, kind):
    subject = SUBJECTS[kind]()
    page = show(page_of(subject), width=340)
    assert page.inner_text("main > :first-child h2") == document_of(subject).verdict.replace(
        "`", ""
    )
    assert not overflows(page)
    page.set_viewport_size({"width": 700, "height": 900})
    page.emulate_media(media="print")
    assert not overflows(page)


@every_page
def test_other_peoples_text_stays_text(show, kind):
    html = page_of(with_suffix(SUBJECTS[kind](), MARKUP + UNPRINTABLE + "x" * 80))
    page = show(html, width=340)
    assert not set(UNPRINTABLE) & set(html) - set("[31m")
    assert MARKUP in page.inner_text("#verdict h2")
    if page.locator("#scrubber").count():
        page.press("#scrubber", "Shift+End")
        page.hover(".heat .plot")
    assert page.locator("#stray").count() == 0
    assert page.is_visible("footer")
    assert not overflows(page)


def test_it_reads_with_its_scripts_stripped_as_mail_programs_do(show):
    page = show(re.sub(r"<script.*?</script>", "", page_of(summary()), flags=re.DOTALL))
    assert page.locator("button:visible, .with-script:visible").count() == 0
    for part in ("#directives", ".plot path", ".heat img", ".blamed-row", ".call", ".finding"):
        assert page.locator(part).first.is_visible(), part


def test_its_policy_stops_any_other_script(tab, tmp_path):
    path = tmp_path / "tampered.html"
    extra = "<script>document.title = 'ran'</script></body>"
    path.write_text(page_of(summary()).replace("</body>", extra), encoding="utf-8")
    tab.goto(path.as_uri())
    assert tab.title() == "Job 4812 train.py · hpcprof"
    assert tab.is_visible("#theme")
    policy = tab.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none';")


def test_a_week_on_128_cpus_is_small_enough_to_mail():
    assert len(page_of(summary(WEEK)).encode()) < 2_000_000


def test_the_idlest_node_and_rank_show_without_unfolding(show):
    page = show(page_of(summary(nodes=13, cpus=2, seconds=60)))
    for table in ("#nodes", "#ranks"):
        assert "cn012" in page.locator(f"{table} tbody tr").first.inner_text()


def test_a_node_without_a_log_is_shown_as_not_recorded(show):
    run = recorded(nodes=6, cpus=4, seconds=120)
    lost = dataclasses.replace(run.nodes[-1], samples=None, processes=())
    page = show(page_of(summarize(dataclasses.replace(run, nodes=(*run.nodes[:-1], lost)))))
    plot = page.locator(".heat .plot")
    plot.hover(position={"x": 100, "y": plot.bounding_box()["height"] - 3})
    assert "cn006: not recorded" in page.inner_text("#pointer")
    assert "20 CPUs on the nodes with data" in page.text_content("#scrubber")
