"""What a notebook shows of a Python result, inside a host page in headless Chromium."""

import pytest

import ortscope
import traces
from device_traces import ROUND_TRIP, device_trace
from harness import BUILD
from traces import AWKWARD_NAMES, model_run, node

pytestmark = pytest.mark.unsanitized

NAMES = [*AWKWARD_NAMES[:3], '"></iframe><b>', "</pre></script><b>", "&amp;", "{page}"]
HOST = """<!DOCTYPE html><meta charset="utf-8"><style>h1, section {{ display: none; }}</style>
<p id="findings">The notebook</p>{}<div id="tab" hidden>{}</div><textarea></textarea>"""


def test_two_reports_in_one_notebook(page, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTSCOPE_BUILD", str(BUILD))
    events = [node(f"/{name}/x", name, 100 * i, 90 - i) for i, name in enumerate(NAMES)]
    paths = [
        traces.write(tmp_path / "<b>.json", [*events, model_run(0, 2000)]),
        device_trace(tmp_path / "device.json", ROUND_TRIP),
    ]
    results = [ortscope.report(path) for path in paths]
    host = tmp_path / "notebook.html"
    host.write_text(HOST.format(*(result._repr_html_() for result in results)))
    page.goto(host.as_uri())
    page.evaluate("document.getElementById('tab').hidden = false")
    first, second = page.main_frame.child_frames

    assert page.locator("b, img, script, pre").count() == first.locator("b, img").count() == 0
    assert page.evaluate("[typeof report, getComputedStyle(document.body).margin]") == [
        "undefined",
        "8px",
    ]
    assert first.evaluate("origin") == "null"
    for frame, path in zip((first, second), paths, strict=True):
        frame.frame_element().scroll_into_view_if_needed()
        frame.locator("svg").first.wait_for()
        assert frame.is_visible("h1") and frame.inner_text("h1").startswith(path.name)
    first.click("#table-ops summary")
    assert first.locator("#table-ops td:first-child").all_text_contents() == NAMES

    box = page.locator("body > div").first
    box.evaluate("(e) => e.scrollIntoView({block: 'end'}) ?? scrollBy(0, 100)")
    before = box.bounding_box()
    x, y = before["x"] + before["width"] - 4, before["y"] + before["height"] - 4
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y + 10)
    page.mouse.up()
    assert box.bounding_box()["height"] == before["height"] + 10

    # Links stay inside their own report, and leave the notebook's address and history alone.
    steps = page.evaluate("history.length")
    second.get_by_role("link", name="Tables").click()
    second.locator(".link").first.click()
    assert second.is_visible("#table-phase_nodes td") and second.evaluate("scrollY") > 0
    assert not first.is_visible("#table-phase_nodes td")
    assert (page.url, page.evaluate("history.length")) == (host.as_uri(), steps)

    second.get_by_text("Copy", exact=True).first.click()
    page.locator("textarea").press("Control+v")
    assert page.input_value("textarea") == second.locator(".code pre").first.inner_text()
