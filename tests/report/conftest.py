"""Headless Chromium, in which a page may neither log, fail nor load anything."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from harness import run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )
    yield page
    page.close()
    assert not trouble


@pytest.fixture
def show(page, tmp_path):
    """Opens a command's report. The page then has the `sections`, and the same report as `data`."""

    def go(command, *args, width=1280):
        run(command, "-o", tmp_path / "r.html", "--also", tmp_path / "r.json", *args)
        page.set_viewport_size({"width": width, "height": 720})
        page.goto((tmp_path / "r.html").as_uri())
        page.sections = page.locator("h2").all_inner_texts()
        page.data = json.loads((tmp_path / "r.json").read_text())
        markup = page.inner_html("main")
        assert not [word for word in ("NaN", "undefined", "[object") if word in markup]
        assert page.evaluate("document.documentElement.scrollWidth") == width
        return page

    return go
