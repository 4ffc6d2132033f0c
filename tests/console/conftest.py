import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1280, "height": 800}
# The page polls five times as often, so that a test spends less time waiting for it.
HURRY = "{ const wait = setTimeout; setTimeout = (run, ms) => wait(run, ms / 5); }"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, breaks the page's policy, or asks another host."""
    page, problems = browser.new_page(viewport=LAPTOP, timezone_id="Asia/Tokyo"), []
    page.set_default_timeout(60_000)
    page.add_init_script(HURRY)
    page.on("pageerror", problems.append)
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def phone(page):
    """The page at a phone's size. Fails the test if it ends up wider than the screen."""
    page.set_viewport_size({"width": 390, "height": 844})
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
