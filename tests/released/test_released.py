"""Files that earlier releases wrote still open, and still mean the same."""

import json
from pathlib import Path

import numpy as np
import pytest

import schema
import traces
from harness import PINNED, data, profile, report
from rewriting import assert_same_outputs, operator_counts, session

TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
RELEASES = ["0.1.0"]


@pytest.fixture(params=RELEASES)
def folder(request):
    return Path(__file__).with_name(request.param)


@pytest.mark.parametrize("command", ["profile", "report", "record"])
def test_a_saved_report_is_still_a_baseline(command, folder):
    path = folder / f"{command}.json"
    saved = schema.check(json.loads(path.read_text()))
    baseline, again = data("compare", path, path)["variants"]
    assert (baseline["kind"], again["ratio"]) == ("report", 1)
    assert baseline["median_us"] == pytest.approx(saved["latency"]["median_us"])


def test_a_saved_generation_is_still_a_baseline(folder):
    path = folder / "generate.json"
    (saved,) = schema.check(json.loads(path.read_text()))["generation"]
    baseline, _ = data("compare", path, path)["variants"]
    for field in ("ttft_us", "decode_tok_s"):
        assert baseline[field] == pytest.approx(saved[field])


@pytest.mark.parametrize("command", ["profile", "record"])
def test_a_saved_trace_gives_the_same_times(command, folder):
    path = folder / f"{command}.trace.json"
    traces.assert_matches(report(path, "--select", "all"), traces.load(path))


def test_a_capture_keeps_its_session(folder):
    (saved,) = json.loads((folder / "record.json").read_text())["sessions"]
    (now,) = report(folder / "record.trace.json")["sessions"]
    assert saved["label"] and saved.items() <= now.items()


@pytest.mark.parametrize(
    ("name", "operators"),
    [("gated", 18), ("gated_float16", 18), ("deformable", 1), ("deformable_float16", 1)],
)
def test_a_model_with_our_operators_gives_the_same_numbers(name, operators, folder):
    original, optimized = folder / f"{name}.onnx", folder / f"{name}.optimized.onnx"
    ours = {op for op in operator_counts(optimized) if "Gated" in op or "Deformable" in op}
    assert len(ours) == operators
    rng, feeds = np.random.default_rng(0), {}
    for port in session(original).get_inputs():
        shape = [size if isinstance(size, int) else 5 for size in port.shape]
        feeds[port.name] = rng.uniform(-1, 1, shape).astype(TYPES[port.type])
    assert_same_outputs(optimized, original, feeds, 4e-3 if "float16" in name else 1e-5)
    assert ours <= {row["op"] for row in profile(optimized)["ops"]}


def test_a_fused_decoder_generates_the_same_tokens(folder):
    flags = ["--prompt-ids", "3,14,15,92", "--new-tokens", 8, "--runs", 1, "--threads", 1]
    original, optimized = (
        data("generate", folder / name, "--ort", PINNED, *flags)["generation"][0]["tokens"]
        for name in ("decoder.onnx", "decoder.optimized.onnx")
    )
    assert operator_counts(folder / "decoder.optimized.onnx")["GroupQueryAttention"] == 1
    assert optimized == original
