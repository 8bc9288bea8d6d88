import shutil

import pytest

from tests.support import need_modules, unavailable

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


# Playwright keeps an event loop running, which must not outlive these tests.
@pytest.fixture(scope="module")
def browser():
    need_modules("playwright")
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page from a file. The test fails if it logs anything or asks for another file."""
    contexts, complaints = [], []

    def show(html, width=1200, **options):
        path = tmp_path / f"page{len(contexts)}.html"
        path.write_text(html, encoding="utf-8")
        viewport = {"width": width, "height": 900}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        own = (path.as_uri(), "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or complaints.append(sent.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(path.as_uri())
        return page

    yield show
    for context in contexts:
        context.close()
    assert complaints == []
