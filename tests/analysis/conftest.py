import pytest
from playwright.sync_api import sync_playwright

from support.needs import program


# Not for the whole session: while Playwright is open, its thread can run no other event loop.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, a breach of the page's policy, or a request that leaves the machine."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(15_000)
    page.set_default_navigation_timeout(60_000)  # the first page of a cold Chromium is slow
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    local = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda request: request.url.startswith(local) or trouble.append(request.url))
    yield page
    assert page.evaluate("window.hit") is None
    page.close()
    # A live page goes on asking after its test has closed the viewer.
    assert not [each for each in trouble if "net::ERR_CONNECTION_" not in str(each)]
