"""The HTML report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import traces
from harness import PINNED, report, run
from models import language_models, slow_models, small_models
from traces import AWKWARD_NAMES, event, model_run, node

CHROMIUM = shutil.which("chromium")
QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 6]
pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"])


@pytest.fixture
def show(browser, tmp_path):
    page, trouble = browser.new_page(offline=True), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )

    def go(command, *args):
        run(command, "-o", tmp_path / "r.html", *args)
        page.goto((tmp_path / "r.html").as_uri())
        page.sections = page.locator("h2").all_inner_texts()
        assert "NaN" not in page.inner_html("main") and "undefined" not in page.inner_html("main")
        return page

    yield go
    page.close()
    assert not trouble


def column(page, table, index=1):
    return page.locator(f"#table-{table} td:nth-child({index})").all_inner_texts()


def test_a_profile_by_keyboard(show, save):
    page = show("profile", save(small_models.mlp(rows=64, width=256)), *QUICK)
    charts = ["Time by module", "Each run", "A typical run", "Roofline"]
    assert page.sections == ["Findings", "Summary", *charts, "Tables", "Details"]

    page.locator(".icicle button", has_text="mlp").press("Enter")
    assert page.locator(".icicle button").first.inner_text().startswith("↩")
    page.keyboard.press("Escape")
    assert page.locator(".icicle button").first.inner_text().startswith("whole model")
    page.locator("#each-run svg").press("ArrowRight")
    assert page.inner_text("#each-run .readout").endswith("warm-up")
    assert page.locator("#a-typical-run rect").count() == 6
    for _ in range(3):
        page.locator("#a-typical-run svg").press("ArrowUp")
    assert page.locator("#a-typical-run rect").count() < 6

    for order in (["MatMul", "Tanh"], ["Tanh", "MatMul"]):
        page.locator("#table-ops th button", has_text="Operator").press("Enter")
        assert column(page, "ops") == order
    page.locator("#table-nodes summary").press("Enter")
    page.fill("#table-nodes input", "LAYERS.1")
    assert len(column(page, "nodes")) == 2


def test_narrow_and_dark(show, save):
    page = show("profile", save(small_models.mlp()), *QUICK)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_finding_leads_to_its_nodes(show, save, tmp_path):
    run(
        "profile", save(slow_models.fp16_on_cpu(False)), *QUICK, "--save-trace", tmp_path / "t.json"
    )
    page, found = show("report", tmp_path / "t.json"), report(tmp_path / "t.json")["findings"][0]
    assert "Roofline" not in page.sections and "Time by module" not in page.sections
    article = page.locator("article", has_text=found["rule"]).first
    assert found["message"] in article.inner_text()
    article.locator("button").first.click()
    assert column(page, "nodes") == found["nodes"][:1]
    article.locator("button").last.click()
    assert set(column(page, "nodes")) <= set(found["nodes"]) and len(column(page, "nodes")) > 2


def test_names_stay_text(show, tmp_path):
    names = [
        *AWKWARD_NAMES,
        "</script><script>alert(1)</script>",
        "<!--<script>",
        "</noscript><b>",
        "__proto__",
    ]
    events = [node(f"/{name}/x", name, 100 * i, 90 - i) for i, name in enumerate(names)]
    events += [event("Kernel", names[-4], 5, 50, tid=-1), model_run(0, 2000)]
    page = show("report", traces.write(tmp_path / "<img src=x>.json", events))
    assert page.locator("img, b").count() == 0 and page.locator("script").count() == 2
    assert set(column(page, "ops")) >= {
        *AWKWARD_NAMES[:3],
        *names[-4:],
        "\\x1b[31mred",
        "\\u202eevil",
    }
    assert {"Host", "Device"} <= set(page.locator("#a-typical-run text").all_text_contents())
    assert page.title().startswith("<img src=x>.json")


def test_a_large_trace_gives_a_small_page(show, tmp_path):
    events = [
        node(f"/block{i % 900}/{'long' * 30}/n{i}", f"Op{i % 5000}", 3 * i, 2)
        for i in range(30_000)
    ]
    events += [model_run(0, 90_000), *(model_run(100_000 + 9 * i, 5) for i in range(30_000))]
    page = show("report", traces.write(tmp_path / "t.json", events), "--select", "all")
    assert (tmp_path / "r.html").stat().st_size < 3_000_000
    page.click("#table-nodes summary")
    page.get_by_text("of 30,000 rows; the page holds").first.wait_for()


def test_every_other_command(show, save, mlp, nested_trace, tmp_path):
    decoder, sizes = save(language_models.gpt2()), ["--prompt-tokens", 8, "--new-tokens", 6]
    assert "Token time" in show("generate", decoder, *QUICK, *sizes).sections
    assert {"First token", "Decoding"} <= set(
        show("compare", decoder, decoder, *QUICK, *sizes).sections
    )
    page = show("compare", nested_trace, nested_trace)
    assert page.locator("#comparison circle").count() == 2
    assert (
        "Builds"
        in show(
            "bisect", mlp, "--good", "1.24.3", "--bad", PINNED, *QUICK[2:], "--margin", "900"
        ).sections
    )
    assert (
        "Comparison"
        in show(
            "optimize", save(slow_models.prelu(False)), tmp_path / "o.onnx", *QUICK, "--keep-all"
        ).sections
    )
    assert "fusion-available" in show("explain").inner_text("main")
    assert PINNED in show("runtimes", "--ort", PINNED).inner_text("main")
    assert "no run was captured" in show("record", "true").inner_text("h1")
