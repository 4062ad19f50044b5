import shutil

import pytest

from baton.study.price import Price
from tests.support.browser import settled
from tests.support.commands import baton
from tests.support.studies import record_study

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@pytest.fixture(scope="package")
def browser():
    """It is closed before other tests run, since Playwright holds this thread's event loop."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH: `make chromium` installs Debian's")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def show(tab):
    """Opens a page, or a run's report. An error in its scripts, or any request, fails the test."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.url.startswith("http") and faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(path, view="", width=1280):
        page = path / "report.html" if path.is_dir() else path
        if not page.exists():
            assert baton("report", path).exit_code == 0
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto("about:blank")
        tab.goto(f"{page.as_uri()}#{view}")
        return settled(tab)

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Eight methods on 40 documents, with prices, an artefact and a failed trial."""
    prices = {"receiver": Price(input=0.15, output=0.6)}
    return record_study(tmp_path_factory.mktemp("study"), prices=prices)
