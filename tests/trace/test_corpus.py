"""Real captures from many releases and providers, read in place where they are present."""

import gzip
import json

import pytest

import qnn
import traces
from harness import ROOT, alarms, by, finding, report, run

CORPUS = ROOT.parent / "shared" / "traces"
PROFILES = sorted(
    p for p in CORPUS.rglob("*.json*") if ".capture." not in p.name and "nsys" not in p.name
)
pytestmark = [
    pytest.mark.corpus,
    pytest.mark.skipif(not PROFILES, reason="the corpus of real traces is absent"),
]


@pytest.mark.parametrize("path", PROFILES, ids=lambda p: p.name)
def test_equals_an_independent_reading(path):
    events = traces.load(path)
    result = report(path, "--select", "all")
    traces.assert_matches(result, events)
    assert result["trace"]["complete"]
    if "parallel-1.13" not in path.name:
        run_us = sum(e["dur"] for e in events if e["name"] == "model_run")
        assert sum(r["self_us"] for r in result["ops"]) + result["trace"]["outside_us"] == run_us
    screen = run("report", path).out
    assert len(screen.splitlines()) <= 46


@pytest.mark.parametrize("name", ["beamsearch", "beamsearch-sequence-input"])
def test_a_search_is_taken_apart(name):
    result = report(CORPUS / f"cpu/{name}-1.26.0.json")
    assert result["search"]["steps"] == 6
    assert bool(finding(result, "beam-search-refeed")) == name.endswith("input")


def test_unescaped_names_equal_the_escaped_ones():
    paths = sorted(CORPUS.glob("cpu/hostile-names-*"))
    names = [sorted(row["name"] for row in report(path)["nodes"]) for path in paths]
    assert names[0] == names[1] == names[2]


def test_kernels_of_initialization_belong_to_no_run():
    result = report(CORPUS / "public/cuda-cupti-yolov8n-a.json.gz")
    assert sum(k["calls"] for k in result["kernels"]) == 517 - 131
    assert by(result["nodes"], "name")["/model.0/conv/Conv"]["device_us"] == 60


@pytest.mark.parametrize(
    "name", ["healthy-gqa-1.24.3", "healthy-llama-1.22.0", "healthy-mha-1.31.1"]
)
def test_dispatches_reach_their_run_whatever_their_clock(name):
    path = CORPUS / f"webgpu/native/{name}.trace.json.gz"
    counts = {sum(k["calls"] for k in report(path, "--select", n)["kernels"]) for n in (4, 7, 12)}
    assert len(counts) == 1 and counts.pop() > 0
    assert [p["phase"] for p in report(path)["phases"]] == ["prefill", "decode"]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("webgpu/native/*")), ids=lambda p: p.name)
def test_webgpu_verdicts(path):
    result = report(path)
    assert bool(finding(result, "shader-recompile")) == path.name.startswith("recompile")
    assert bool(finding(result, "cpu-fallback")) == path.name.startswith("fallback")
    assert path.name.startswith("healthy") or alarms(result) & {"shader-recompile", "cpu-fallback"}


def text_of(path):
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()


def assert_browser_verdict(path, result):
    found = finding(result, "shader-recompile")
    assert bool(found) == path.name.startswith("before")
    assert not found or "AttentionProbsSoftmax" in found["ops"]
    assert not found or "AttentionProbsSoftmax" in found["message"]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("webgpu/browser/*.log*")), ids=lambda p: p.name)
def test_console_logs_as_they_are_and_as_devtools_saves_them(path, tmp_path):
    result = report(path)
    assert_browser_verdict(path, result)
    lines = [f"12:00:01.250 ort.min.mjs:7 {line}\r\n" for line in text_of(path).splitlines()]
    (tmp_path / "saved.log").write_text("".join(lines))
    saved = report(tmp_path / "saved.log")
    assert saved["ops"] == result["ops"] != [] and saved["findings"] == result["findings"]
    if compilations := [line for line in lines if "[artifact]" in line]:
        (tmp_path / "filtered.log").write_text("".join(compilations))
        assert_browser_verdict(path, report(tmp_path / "filtered.log"))


@pytest.mark.parametrize(
    "path", sorted(CORPUS.glob("webgpu/browser/*.capture.*")), ids=lambda p: p.name
)
def test_pipelines_counted_by_another_wrapper(path, tmp_path):
    counted = json.loads(text_of(path))
    events = [traces.mark("process_name", name="model", browser=True)]
    for step in counted["steps"]:
        events.append(traces.model_run(step["t_ms"] * 1000, step["dur_ms"] * 1000))
        events += [
            traces.mark("program", name=call["label"], pipelines=1)
            for call in counted["calls"]
            if (call["step"], call["call"]) == (step["step"], "createShaderModule")
        ]
    assert_browser_verdict(path, report(traces.write(tmp_path / "capture.json", events)))


@pytest.mark.parametrize(
    ("name", "found", "alarming"),
    [
        ("cuda-cupti-yolov8n-a.json.gz", "cold-start", "cpu-fallback"),
        ("cuda-cupti-yolov8n-b.json.gz", "underused-gpu", "cpu-fallback"),
        ("cuda-groupnorm-memcpy.json", "host-device-copies", "cpu-fallback"),
        ("cuda-loop.json", "cold-start", ""),
        ("cuda-scan-memcpy.json", "", "host-device-copies"),
        ("dml-sequencemap-loop.json", "", ""),
        ("dml-bernoulli-memcpy.json", "", "host-device-copies"),
        ("openvino-split.json", "graph-partitions", ""),
        ("tensorrt-add.json", "cold-start", ""),
        ("coreml-five-partitions.json", "", "cpu-fallback graph-partitions"),
        ("coreml-two-partitions.json", "cold-start", "cpu-fallback graph-partitions"),
        ("coreml-five-partitions-verbose.log", "", "cpu-fallback graph-partitions"),
        ("tensorrt-missing-verbose.log", "", "provider-not-used"),
        ("vulkan-llm-gqa-on-cpu.json", "", "cpu-fallback graph-partitions"),
        ("cpu-tableformer-decode.json.gz", "profiler-overhead", "attention-dominates"),
        ("cpu-parakeet-encoder-int8.json.gz", "", "quantized-slow-path"),
        ("cpu-parakeet-decoder-int8.json.gz", "", ""),
        ("cpu-resnet50-int8-base.json.gz", "", "quantized-slow-path"),
        ("cpu-resnet50-int8-fused-224.json", "", ""),
    ],
)
def test_the_known_faults_and_no_others(name, found, alarming):
    result = report(CORPUS / "public" / name)
    assert alarms(result) == set(alarming.split())
    assert all(finding(result, rule) for rule in found.split())


def test_an_nsys_gpu_trace():
    path = CORPUS / "public/nsys-gputrace-resnet50.json"
    names = {
        "[CUDA memcpy HtoD]": "MemcpyHostToDevice",
        "[CUDA memcpy DtoH]": "MemcpyDeviceToHost",
        "[CUDA memcpy DtoD]": "MemcpyDeviceToDevice",
        "[CUDA memset]": "Memset",
    }
    times = {}
    for row in json.loads(path.read_text()):
        times.setdefault(names.get(row["Name"], row["Name"]), []).append(row["Duration(nsec)"])
    found = {k["kernel"]: (k["calls"], k["device_us"]) for k in report(path)["kernels"]}
    assert found == {name: (len(ns), sum(ns) / 1000) for name, ns in times.items()}


def test_a_qnn_profile():
    path = CORPUS / "public/qnn-resnet50.csv"
    result = report(path, "--select", "all")
    qnn.assert_adds_up(result, path)
    assert (result["trace"]["runs"], len(result["nodes"])) == (5, 79)
    assert (result["nodes"][0]["op"], result["nodes"][0]["cycles"]) == ("Conv", 3_295_874)
    assert "(unknown)" not in by(result["ops"], "op")
    screen = run("report", path).out
    assert len(screen.splitlines()) <= 46 and "(RPC) takes 58%" in " ".join(screen.split())
