"""The HTML report, in headless Chromium."""

import math
import re

import pytest

import traces
from captures import capture, part
from device_traces import device_trace, on
from harness import PINNED, by, report, run
from models import folders, language_models, slow_models, small_models
from traces import AWKWARD_NAMES, event, model_run, node

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 6]
pytestmark = pytest.mark.unsanitized


def open_table(page, table):
    page.locator(f"#table-{table} summary").press("Enter")
    return page.locator(f"#table-{table}")


def rows(page, table):
    """The rows in sight, by their headings."""
    headings = page.locator(f"#table-{table} th").all_inner_texts()
    cells = page.locator(f"#table-{table} td").all_text_contents()
    starts = range(0, len(cells), len(headings))
    return [dict(zip(headings, cells[start:], strict=False)) for start in starts]


def in_sight(page, element):
    box = element.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"]


def layers(path, count, op="MatMul", name="/model/layers.{}/mlp/MatMul", **options):
    """Three runs, in which each node takes a little less than the one before."""
    events, ts = [], 0
    for _ in range(3):
        start = ts
        for i in range(count):
            events.append(node(name.format(i), op, ts + 1, 100 + count - i, **options))
            ts += 101 + count - i
        events.append(model_run(start, ts + 1 - start))
        ts += 5
    return traces.write(path, events)


def column(page, table, index=1):
    return page.locator(f"#table-{table} td:nth-child({index})").all_text_contents()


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
        page.locator("#a-typical-run svg").press("+")
    assert page.locator("#a-typical-run rect").count() < 6

    open_table(page, "ops")
    for order in (["MatMul", "Tanh"], ["Tanh", "MatMul"]):
        page.locator("#table-ops th button", has_text="Operator").press("Enter")
        assert column(page, "ops") == order
    open_table(page, "nodes")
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


@pytest.mark.parametrize("named_us", [10, 90])
def test_modules_are_drawn_only_if_they_hold_much_of_the_time(show, tmp_path, named_us):
    nodes = [node("/encoder/Relu", "Relu", 0, named_us), node("plain", "Add", 100, 100 - named_us)]
    page = show("report", traces.write(tmp_path / "t.json", [*nodes, model_run(0, 200)]))
    assert ("Time by module" in page.sections) == (named_us > 25)


def test_a_finding_leads_to_its_nodes(show, save, tmp_path):
    run(
        "profile", save(slow_models.fp16_on_cpu(False)), *QUICK, "--save-trace", tmp_path / "t.json"
    )
    page, found = show("report", tmp_path / "t.json"), report(tmp_path / "t.json")["findings"][0]
    assert "Roofline" not in page.sections
    article = page.locator("article", has_text=found["rule"]).first
    assert found["message"] in article.inner_text()
    link = article.locator(".link").first
    link.scroll_into_view_if_needed()
    before = page.evaluate("scrollY")
    link.press("Enter")
    assert column(page, "phase_nodes") == found["nodes"][:1] and page.evaluate("scrollY") > before

    page.go_back()
    page.wait_for_function(f"() => scrollY === {before}")
    assert page.url.endswith("r.html") and link.evaluate("(e) => e === document.activeElement")
    article.locator(".link").last.click()
    assert set(column(page, "phase_nodes")) == set(found["nodes"]) and len(found["nodes"]) > 2
    page.get_by_text("Show all rows").first.click()
    assert f"of {len(page.data['nodes'])} rows." in page.inner_text("#table-phase_nodes .bar")


def test_a_finding_leads_to_the_times_and_shapes_of_its_phase(show, tmp_path):
    trace = traces.python_trace(
        small_models.decoder(vocabulary=4000),
        tmp_path / "t.json",
        lambda session: traces.generate(session, prompt=200, steps=10),
    )
    page = show("report", trace)
    found = next(f for f in page.data["findings"] if f["rule"] == "unused-logits")
    assert found["phase"] == "prefill"
    table = open_table(page, "phase_nodes")
    table.locator("select").select_option("decode")
    assert not any(",200," in row["Output shapes"] for row in rows(page, "phase_nodes")[:1])
    article = page.locator("article", has_text="unused-logits in prefill")
    article.evaluate("(e) => e.closest('details')?.setAttribute('open', '')")
    article.locator(".link").first.click()
    (row,) = rows(page, "phase_nodes")
    assert table.locator("select").input_value() == "prefill"
    assert row["Node"] == found["nodes"][0] and "[1,200," in row["Output shapes"]

    chart = page.locator("section", has=page.locator("[role=application]"))
    chart.locator("svg").press("ArrowRight")
    assert chart.locator(".readout").inner_text()
    chart.locator("select").select_option(index=1)
    assert not chart.locator(".readout").inner_text()


@pytest.mark.parametrize("count", [2372, 7000])
def test_a_finding_with_many_nodes_leads_to_all_or_says_so(show, tmp_path, count):
    shape = [{"float": [1, 4]}]
    trace = layers(
        tmp_path / "t.json",
        count,
        "Cast",
        "/model/layers.{}/InsertedPrecisionFreeCast_x",
        inputs=[{"float16": [1, 4096]}],
        outputs=shape,
    )
    page = show("report", trace)
    found = max(page.data["findings"], key=lambda f: len(f["nodes"]))
    assert len(found["nodes"]) == count
    link = page.locator("article", has_text=found["rule"]).locator(".link").last
    words = link.inner_text()
    link.click()
    held = re.match(r"20 of ([\d,]+) rows", page.inner_text("#table-phase_nodes .bar"))[1]
    assert words == ("show all 2,372 nodes" if count == 2372 else f"show {held} of its 7,000 nodes")
    assert (held == f"{count:,}") == (count == 2372)


def test_without_an_alarm_the_first_screen_says_what_dominates(show, tmp_path):
    steps = [on("CPU", "Relu", dur=700), on("CPU", "Tanh", dur=297)]
    page = show("report", device_trace(tmp_path / "t.json", steps))
    text = page.inner_text("#findings")
    assert not page.data["findings"] and "Relu takes 70.0% of a run and Tanh 29.7%" in text
    assert "ortscope optimize" in text and "ortscope tune" in text

    page = show("report", device_trace(tmp_path / "t.json", [on("CUDA", "Conv")], first_us=200_000))
    assert {f["severity"] for f in page.data["findings"]} == {"info"}
    assert page.data["findings"][0]["message"] in page.inner_text("#findings")


def test_the_device_and_the_host_are_not_mixed(show, tmp_path):
    events = [event("Session", "session_initialization", 0, 5), model_run(10, 90_000)]
    for i, (name, device_us) in enumerate(
        [("/a/conv/Conv", 3), ("/b/conv/Conv", 5), ("/b/Resize", 0)]
    ):
        op, ts = name.rsplit("/")[-1], 20 + 30_000 * i
        events.append(node(name, op, ts, 20_000, provider="CUDA" if device_us else "CPU"))
        link = {"parent_name": f"{name}_kernel_time", "op_name": op}
        events += [event("Kernel", "conv", ts + 1, device_us, tid=-1, **link)] * bool(device_us)
    events.append(event("Kernel", "MemcpyHostToDevice", 12, 2, tid=-1))
    page = show("report", traces.write(tmp_path / "t.json", events))
    assert "A cold run" in page.sections and "typical" not in page.inner_text("main")

    def boxes():
        return page.locator(".icicle button").evaluate_all("(all) => all.map((e) => e.ariaLabel)")

    assert "on the device" in page.inner_text("#time-by-module > p")
    assert boxes()[0] == "whole model: 10.0 µs, 100.0%" and "a.conv: 3.00 µs, 30.0%" in boxes()
    assert by(page.data["modules"], "module")["a.conv"]["device_us"] == 3
    page.select_option("#time-by-module select", "Host time")
    assert "host's time" in page.inner_text("#time-by-module > p")
    assert boxes()[0] == "whole model: 90.0 ms, 100.0%" and "a.conv: 20.0 ms, 22.2%" in boxes()


@pytest.mark.parametrize("width", [1280, 360])
def test_many_variants_have_one_figure_and_whole_names(show, tmp_path, width):
    paths = [
        device_trace(tmp_path / f"{'a-long-name-' * 4}{us}.json", [on("CPU", "Relu", dur=us)], 30)
        for us in (48_700, 10_000, 48_800, 97_400)
    ]
    page = show("compare", *paths, width=width)
    assert "4.87 times faster" in page.inner_text("h1")
    words = page.locator("#comparison strong").all_inner_texts()
    assert words[:2] == ["baseline", "4.87 times faster"] and words[3] == "2.00 times slower"
    labels = page.locator("#comparison .label")
    assert labels.all_inner_texts() == [variant["label"] for variant in page.data["variants"]]
    assert all(in_sight(page, each) for each in page.locator("#comparison .forest > div").all())
    baseline, fast, _, slow = (
        c.bounding_box()["x"] for c in page.locator("#comparison circle").all()
    )
    assert fast < baseline < slow


def test_batches_are_compared_by_the_time_for_an_item(show, mlp):
    page = show("compare", mlp, *QUICK, "--vary", "dim.batch=1,64")
    shown = re.match(r"[\d.]+", page.inner_text("#time-for-an-item .words .soft"))[0]
    assert float(shown) == pytest.approx(page.data["variants"][1]["item_ratio"], abs=0.006)


def test_optimize_opens_with_what_it_kept_and_commands_can_be_copied(show, save, tmp_path):
    model = slow_models.prelu(False)
    for i, each in enumerate(model.graph.node):
        each.name = f"<b>{each.op_type}{i}"
    page = show("optimize", save(model), tmp_path / "o.onnx", *QUICK, "--keep-all")
    assert page.sections[0] == "What changed" and "Comparison" in page.sections
    kept = [rewrite["name"] for rewrite in page.data["rewrites"] if rewrite["kept"]]
    assert page.locator("#what-changed h3").all_inner_texts() == kept
    original, optimized = page.data["variants"]
    gap = abs(math.log(optimized["median_us"] / original["median_us"] / optimized["ratio"]))
    assert ("ratio of the medians" in page.inner_text("main")) == (gap > 0.03)
    replaced = page.locator("#what-changed li").all_text_contents()
    assert {n.name for n in model.graph.node if n.op_type == "PRelu"} <= set(replaced)

    page = show("profile", save(slow_models.fp16_on_cpu(False)), *QUICK)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    found = next(f for f in page.data["findings"] if f["rule"] == "fp16-on-cpu")
    article = page.locator("article", has_text="fp16-on-cpu")
    article.get_by_text("Copy").press("Enter")
    article.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == found["fix"].partition("\n")[2]


def many_lanes(path, count):
    events = [
        node(f"/lane{lane}/n{i}", "Relu", 10 + 1000 * i + lane, 900, tid=lane + 1)
        for lane in range(count)
        for i in range(10)
    ]
    return traces.write(path, [*events, model_run(0, 10_100)])


@pytest.mark.parametrize("width", [1280, 360])
def test_a_timeline_of_many_lanes(show, tmp_path, width):
    page = show("report", many_lanes(tmp_path / "t.json", 40), width=width)
    chart = page.locator("section", has=page.locator("[role=application]"))
    picture, readout = chart.locator("svg"), chart.locator(".readout")
    assert chart.locator(".name").count() == 16
    chart.get_by_text("Show all 40 lanes").press("Enter")
    assert chart.locator(".name").count() == 40
    for key, name in [("Right", "lane0/n0"), ("Right", "lane0/n1"), ("Down", "lane1/n1")]:
        picture.press(f"Arrow{key}")
        assert readout.inner_text().startswith(f"/{name} (Relu): 900 µs")

    # The event under the pointer stays there, also at the picture's edge.
    assert readout.bounding_box()["y"] < 720
    box = picture.locator("rect").nth(8).bounding_box()
    x, y = box["x"] + 0.9 * box["width"], box["y"] + 5
    for _ in range(3):
        page.mouse.click(x, y)
        page.mouse.move(x, y + 1)
        assert readout.inner_text().startswith("/lane0/n8 ")
    assert picture.locator("rect").count() < 100
    page.mouse.move(0, 0)
    chart.get_by_text("Reset", exact=True).press("Enter")
    assert picture.locator("rect").count() == 400 and not readout.inner_text()


def test_a_run_of_many_equal_events_is_thinned_and_says_so(show, tmp_path):
    events = [node("n", "Relu", 3 * i + 1, 2) for i in range(7000)]
    page = show("report", traces.write(tmp_path / "t.json", [*events, model_run(0, 22_000)]))
    assert "Of its 7,000 events, 6,000 of the longest are drawn" in page.inner_text("main")


def test_models_that_take_turns_are_all_drawn_in_their_order(show, tmp_path):
    starts = range(0, 150_000, 100)
    first, second = (
        part(name, [start + shift for start in starts], dur, cold=False)
        for name, shift, dur in [("small", 70, 20), ("large", 0, 60)]
    )
    page = show("report", capture(tmp_path, first, second))
    assert page.sections.index("Runs in order") < page.sections.index("Summary")
    assert page.locator("#runs-in-order .name").all_text_contents() == ["large", "small"]
    picture, readout = page.locator("#runs-in-order svg"), page.locator("#runs-in-order .readout")
    picture.press("ArrowRight")
    picture.press("ArrowRight")
    assert readout.inner_text() == "Run 3: 60.0 µs, from 100 µs, on large"
    picture.press("ArrowDown")
    assert readout.inner_text() == "Run 2: 20.0 µs, from 70.0 µs, on small"
    dots = page.locator("#each-run circle[fill]").evaluate_all(
        "(all) => all.map((e) => e.getAttribute('fill'))"
    )
    assert len(dots) < 3000 and dots.count(dots[0]) == dots.count(dots[1]) == len(dots) / 2
    assert open_table(page, "phase_nodes").locator("option").all_inner_texts() == ["large", "small"]


def test_a_search_matches_words_and_a_long_table_has_pages(show, tmp_path):
    page = show("report", layers(tmp_path / "t.json", 3000))
    table = open_table(page, "phase_nodes")
    for words, count in [
        ("MatMul ", "3,000"),
        (" matmul  layers.3/ ", 1),
        ("layers.3 MatMul", 111),
    ]:
        table.locator("input").fill(words)
        assert f" of {count} row" in table.locator(".bar").inner_text()
    table.locator("input").fill("")
    table.get_by_text("Show more").press("Enter")
    for _ in range(29):
        page.keyboard.press("Enter")
    assert column(page, "phase_nodes") == [
        f"/model/layers.{i}/mlp/MatMul" for i in range(2900, 3000)
    ]
    assert table.get_by_text("Next").is_disabled()


def test_a_narrow_screen_shows_names_with_their_times(show, tmp_path):
    name = "/a_model/its_encoder_with_a_long_name/block_with_a_long_name_{}x_and_a_long_end/MatMul"
    page = show("report", layers(tmp_path / "t.json", 3, name=name), "--by", "node", width=360)
    for table in (
        open_table(page, "phase_nodes"),
        open_table(page, "nodes"),
        page.locator(".screen"),
    ):
        label, time = table.locator("tbody td").all()[:2]
        assert label.inner_text().strip() == name.format(0) and time.inner_text().endswith(" µs")
        assert in_sight(page, label) and in_sight(page, time)
    labels = page.locator(".icicle button").all_inner_texts()
    assert all(any(f"_{i}x" in label for label in labels) for i in range(3))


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
    open_table(page, "ops")
    open_table(page, "phase_nodes")
    assert page.locator("img, b").count() == 0 and page.locator("script").count() == 2
    assert set(column(page, "ops")) >= {
        *AWKWARD_NAMES[:3],
        *names[-4:],
        "\\x1b[31mred",
        "\\u202eevil",
    }
    assert {"Host", "Device"} <= set(page.locator("svg .name").all_text_contents())
    assert page.title().startswith("<img src=x>.json")


def test_a_large_trace_gives_a_small_page(show, tmp_path):
    events = [
        node(f"/block{i % 900}/{'long' * 30}/n{i}", f"Op{i % 5000}", 3 * i, 2)
        for i in range(30_000)
    ]
    events += [model_run(0, 90_000), *(model_run(100_000 + 9 * i, 5) for i in range(30_000))]
    page = show("report", traces.write(tmp_path / "t.json", events), "--select", "all")
    assert (tmp_path / "r.html").stat().st_size < 3_000_000
    for table in ("phase_nodes", "nodes"):
        assert re.search(r"room for [\d,]+ of 30,000 rows", open_table(page, table).inner_text())


def test_an_encoder_is_a_phase_of_the_charts_and_of_the_nodes(show, tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5")
    page = show("generate", folder, *QUICK, "--prompt-tokens", 13, "--new-tokens", 4)
    table = open_table(page, "phase_nodes")
    for menu in table.locator("select"), page.locator("section:has([role=application]) select"):
        assert set(menu.locator("option").all_inner_texts()) == {"encoder", "prefill", "decode"}
    table.locator("select").select_option("encoder")
    assert any("[1,13," in row["Output shapes"] for row in rows(page, "phase_nodes"))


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
    assert "fusion-available" in show("explain").inner_text("main")
    assert PINNED in show("runtimes", "--ort", PINNED).inner_text("main")
    assert "no run was captured" in show("record", "true").inner_text("h1")


def test_a_program_opens_with_its_models_and_shows_their_runs_in_order(show, tmp_path):
    parts = part("small", [3000, 7000], 500, cold=False), part("large", [0, 4000], 2500, cold=False)
    page = show("report", capture(tmp_path, *parts))
    assert page.sections[0] == "Time by model" and page.title().startswith("large, the busiest")
    cells = [row.split()[:4] for row in page.locator("#time-by-model tbody tr").all_inner_texts()]
    assert cells[:2] == [["large", "5.00", "ms", "66.7%"], ["small", "1.00", "ms", "13.3%"]]
    assert cells[2][0] == "(outside"
    boxes = [bar.bounding_box() for bar in page.locator("#runs-in-order svg rect").all()]
    lanes = [box["y"] for box in sorted(boxes, key=lambda box: box["x"])]
    assert lanes[0] == lanes[2] != lanes[1] == lanes[3] and len(lanes) == 4
