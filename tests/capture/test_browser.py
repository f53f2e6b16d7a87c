"""The capture script against real releases of onnxruntime-web, in headless Chromium."""

import functools
import http.server
import json
import shutil
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import sync_playwright

from harness import NEWEST_ON_NPM, ROOT, alarms, by, finding, report, run

CHROMIUM = shutil.which("chromium")
STEPS = 12
pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]


def mha_decoder(layers=2, width=32, heads=2):
    rng = np.random.default_rng(0)
    nodes, weights, x = [], [], "x"

    def value(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def project(source, name):
        weight = rng.normal(0, 0.2, (width, width)).astype("f")
        weights.append(numpy_helper.from_array(weight, f"w_{name}"))
        nodes.append(helper.make_node("MatMul", [source, f"w_{name}"], [name], name))
        return name

    inputs, outputs = [value("x", 1, "fresh", width)], []
    for i in range(layers):
        past, present = ([f"{t}.{i}.key", f"{t}.{i}.value"] for t in ("past", "present"))
        inputs += [value(name, 1, heads, "past", width // heads) for name in past]
        outputs += [value(name, 1, heads, "total", width // heads) for name in present]
        qkv = [project(x, f"{part}{i}") for part in "qkv"]
        nodes.append(
            helper.make_node(
                "MultiHeadAttention",
                [*qkv, "", "", "", *past],
                [f"a{i}", *present],
                f"attention{i}",
                domain="com.microsoft",
                num_heads=heads,
            )
        )
        nodes.append(helper.make_node("Add", [x, project(f"a{i}", f"o{i}")], [f"h{i}"], f"add{i}"))
        x = f"h{i}"
    graph = helper.make_graph(nodes, "g", inputs, [value(x, 1, "fresh", width), *outputs], weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def web_release(version):
    folder = ROOT / "build" / "onnxruntime-web" / version
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            pack = ["npm", "pack", "--silent", f"onnxruntime-web@{version}"]
            subprocess.run(pack, cwd=scratch, check=True, capture_output=True)
            kept = Path(scratch, "dist")
            kept.mkdir()
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                for member in archive:
                    if member.name.endswith((".mjs", ".wasm")) and "/dist/ort" in member.name:
                        (kept / Path(member.name).name).write_bytes(
                            archive.extractfile(member).read()
                        )
            kept.rename(folder)
    return folder


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    onnx.save(mha_decoder(), folder / "mha_decoder.onnx")
    for version in ("1.19.0", "1.20.1", NEWEST_ON_NPM):
        (folder / version).symlink_to(web_release(version))
    shutil.copy(ROOT / "web" / "ortscope-capture.js", folder)
    shutil.copy(ROOT / "tests" / "helpers" / "decode.js", folder)
    (folder / "index.html").write_text('<script src="ortscope-capture.js"></script>')
    handler = functools.partial(QuietHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    flags = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser, site):
    page = browser.new_page()
    page.goto(site)
    yield page
    page.close()


def evaluate(page, body):
    return page.evaluate(
        f"""async () => {{
            const {{ load, decoder }} = await import("./decode.js");
            const late = new Promise((_, fail) => setTimeout(fail, 240_000, "timed out"));
            return Promise.race([late, (async () => {{ {body} }})()]);
        }}"""
    )


def saved(tmp_path, text):
    (tmp_path / "capture.json").write_text(text)
    return tmp_path / "capture.json"


@pytest.mark.parametrize(
    ("version", "build"),
    [("1.19.0", "webgpu"), ("1.20.1", "webgpu"), (NEWEST_ON_NPM, "all"), (NEWEST_ON_NPM, "webgpu")],
)
def test_only_the_release_with_the_bug_recompiles(page, tmp_path, version, build):
    console = []
    page.on("console", lambda message: console.append(message.text))
    times_ms = evaluate(
        page,
        f"""const ort = await load("{version}", "{build}");
        Object.assign(ort.env, {{ debug: true, logLevel: "info" }});
        const model = await decoder(ort), window = ortscope.start(ort), times = [];
        for (let i = 0; i < {STEPS}; i++) times.push(await model.step());
        globalThis.capture = await window.stop();
        return times;""",
    )
    with page.expect_download() as download:
        page.evaluate("capture.save()")
    result = report(download.value.path())
    assert result["trace"]["runs"] == STEPS and not result["notes"]
    assert result["sessions"][0]["runtime"] == version
    assert all(r["dur_us"] <= ms * 1000 + 1 for r, ms in zip(result["runs"], times_ms, strict=True))

    # ONNX Runtime's own log counts the same dispatches and compilations.
    def logged(*markers):
        return sum(any(marker in line for marker in markers) for line in console)

    dispatches = logged("[ProgramManager] run", "Starting program")
    assert sum(r["dispatches"] for r in result["runs"]) == dispatches > STEPS
    assert by(result["programs"], "program")["MatMul"]["dispatches"] == 8 * STEPS
    if (version, build) != (NEWEST_ON_NPM, "webgpu"):
        assert sum(r["pipelines"] for r in result["runs"]) == logged("[artifact]")

    (tmp_path / "console.log").write_text("".join(f"ort.mjs:12 {line}\n" for line in console))
    for each in (result, report(tmp_path / "console.log")):
        assert alarms(each) == ({"shader-recompile"} if version == "1.19.0" else set())
        if found := finding(each, "shader-recompile"):
            assert "AttentionProbsSoftmax" in found["message"]
            assert "AttentionProbsSoftmax" in found["ops"]


def test_windows_overlap_label_their_sessions_and_wait_for_runs(page, tmp_path):
    outer, inner, same = evaluate(
        page,
        """const ort = await load("1.20.1", "webgpu");
        const [a, b] = [await decoder(ort), await decoder(ort)];
        const outer = ortscope.start({ encoder: a.session, decoder: b.session });
        await a.step();
        await b.step();
        const inner = ortscope.start(b.session);
        await a.step();
        const pending = b.step(), stopped = inner.stop();
        await pending;
        await b.session.run({}).catch(() => {});
        await b.step();
        const all = await outer.stop();
        await b.step();
        return [all.text, (await stopped).text, all === (await outer.stop())];""",
    )
    result = report(saved(tmp_path, outer))
    assert [(s["label"], s["runs"]) for s in result["sessions"]] == [("encoder", 2), ("decoder", 3)]
    assert result["notes"] == ["1 of the 6 runs failed, and are left out."] and same
    (only,) = report(saved(tmp_path, inner))["runs"]
    assert not only["warmup"] and only["dispatches"] == result["runs"][3]["dispatches"] > 0


def test_it_can_be_imported_in_a_worker(page, site, tmp_path):
    worker = f"""import "{site}ortscope-capture.js";
        import {{ load, decoder }} from "{site}decode.js";
        const model = await decoder(await load("1.20.1", "webgpu"));
        const window = ortscope.start(model.session);
        await model.step();
        postMessage((await window.stop()).text);"""
    text = evaluate(
        page,
        f"""const code = new Blob([{json.dumps(worker)}], {{ type: "text/javascript" }});
        const worker = new Worker(URL.createObjectURL(code), {{ type: "module" }});
        return new Promise((resolve, reject) => {{
            worker.onmessage = (event) => resolve(event.data);
            worker.onerror = (event) => reject(event.message);
        }});""",
    )
    assert by(report(saved(tmp_path, text))["programs"], "program")["MatMul"]["dispatches"] == 8


@pytest.mark.parametrize(
    ("proxy", "backend", "steps", "cause"),
    [
        (True, "webgpu", 1, "With env.wasm.proxy"),
        (False, "wasm", 1, "another backend"),
        (False, "wasm", 0, "No run started"),
    ],
)
def test_it_says_when_it_saw_nothing(page, tmp_path, proxy, backend, steps, cause):
    text = evaluate(
        page,
        f"""const ort = await load("1.20.1", "webgpu");
        ort.env.wasm.proxy = {json.dumps(proxy)};
        const model = await decoder(ort, "{backend}"), window = ortscope.start(ort);
        if ({steps}) await model.step();
        return (await window.stop()).text;""",
    )
    result = report(saved(tmp_path, text))
    assert result["trace"]["runs"] == steps and not result["trace"]["complete"]
    assert cause in result["notes"][0]
    headline = run("report", tmp_path / "capture.json").out.splitlines()[0]
    assert ("no WebGPU work" if steps else "No run") in headline
