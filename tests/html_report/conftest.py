import shutil

import pytest

from tests.support import need_modules, unavailable

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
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


# One tab serves every test, since a new one costs a process.
@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page.set_default_timeout(15_000)
    return page


@pytest.fixture
def show(tab, tmp_path):
    """Open a page from a file. The test fails if it logs anything or asks for another file."""
    path, complaints = tmp_path / "page.html", []
    own = (path.as_uri(), "data:")
    listeners = {
        "request": lambda sent: sent.url.startswith(own) or complaints.append(sent.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(str(error)),
    }

    def show(html, width=1200, color_scheme="light"):
        path.write_text(html, encoding="utf-8")
        tab.mouse.move(0, 0)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(media="screen", color_scheme=color_scheme)
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
