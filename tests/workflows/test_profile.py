"""Measuring a model."""

import gzip
import json
import subprocess
import sys

import onnxruntime as ort
import pytest

import traces
from harness import PINNED, RELEASES, ROOT, by, data, profile, report, run
from models import small_models
from models.builder import Graph, loop


@pytest.mark.parametrize("release", RELEASES)
def test_one_binary_drives_every_release(release, mlp, tmp_path):
    path = tmp_path / "kept.json"
    result = profile(mlp, "--save-trace", path, "--select", "all", ort=release, runs=20)
    latency = result["latency"]
    assert (result["schema"], result["command"], result["runtime"]["version"]) == (
        1,
        "profile",
        release,
    )
    assert latency["profiled"] is False and latency["samples"] == 20
    assert (
        0 < latency["min_us"] <= latency["median_us"] <= latency["p90_us"]
        and latency["p99_us"] is None
    )
    assert min(latency[k] for k in ("load_us", "first_us", "runs_per_s", "cpu_cores")) > 0
    assert latency["peak_memory_bytes"] > 5e6
    assert result["trace"]["providers"] == ["CPUExecutionProvider"]
    saved = report(path, "--select", "all")
    traces.assert_matches(saved, traces.load(path))
    assert [(r["op"], r["self_us"]) for r in result["ops"]] == [
        (r["op"], r["self_us"]) for r in saved["ops"]
    ]
    assert (
        by(result["modules"], "module")["layers.*.mlp.down_proj"]["calls"]
        == 3 * saved["trace"]["runs"]
    )


def test_estimates_add_up_to_the_unprofiled_run(save):
    result = profile(save(small_models.mlp(width=16, depth=100)), runs=50)
    median = result["latency"]["median_us"]
    assert sum(r["estimated_run_us"] for r in result["ops"]) == pytest.approx(median, rel=1e-3)
    assert result["profiler"]["overhead_us"] == pytest.approx(
        result["profiler"]["median_us"] - median, abs=0.01
    )


def test_the_default_screen_is_short_and_starts_with_the_answer(mlp):
    done = run("profile", mlp, "--ort", PINNED, "--time", 0.1)
    lines = done.out.splitlines()
    assert lines[0].startswith("mlp.onnx: ") and " a run (median of " in lines[0]
    assert len(lines) <= 42 and max(map(len, lines)) <= 100
    assert "x: float32[1,64]" in done.out and done.err == ""


def test_the_default_schedule_stops_by_itself(mlp):
    latency = data("profile", mlp, "--ort", PINNED, "--threads", 1)["latency"]
    assert latency["samples"] >= 10 and latency["warmup_runs"] >= 2


def test_no_warm_up_counts_the_first_run(mlp):
    latency = profile(mlp, "--warmup", 0, runs=1)["latency"]
    assert latency["median_us"] == latency["first_us"] and latency["warmup_runs"] == 0


def test_concurrency_uses_several_callers(save, tmp_path):
    path = tmp_path / "t.json"
    model = save(small_models.mlp(rows=256, width=256))
    latency = profile(model, "--concurrency", 3, "--save-trace", path, runs=60)["latency"]
    assert (latency["concurrency"], latency["samples"]) == (3, 60)
    assert len({e["tid"] for e in traces.load(path) if e["name"] == "model_run"}) > 1


def test_the_trace_is_compressed_if_its_name_says_so(mlp, tmp_path):
    result = profile(mlp, "--save-trace", tmp_path / "t.json.gz")
    events = json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))
    assert sum(e["name"] == "model_run" for e in events) == result["trace"]["runs"]


def test_session_options_reach_the_runtime(save):
    g = Graph()
    model = save(
        g.model(g.op("Add", g.op("MatMul", g.input("x", [4, 8]), g.weight(8, 8)), g.weight(8)))
    )

    def ops(*flags):
        return sorted(row["op"] for row in profile(model, *flags)["ops"])

    assert ops() == ["Gemm"]
    assert ops("--opt-level", "none") == ["Add", "MatMul"]
    assert ops("--config", "optimization.disable_specified_optimizers=MatMulAddFusion") == [
        "Add",
        "MatMul",
    ]
    assert profile(model, "--threads", 3)["trace"]["threads"] == 3


@pytest.mark.unsanitized
def test_a_long_loop_stays_under_the_event_cap(save):
    result = profile(save(small_models.counting_loop(100_000)), runs=10, ort="1.24.3")
    assert result["trace"]["complete"] and result["trace"]["selected_runs"] >= 1
    assert by(result["ops"], "op")["Neg"]["calls"] == 100_000 * result["trace"]["selected_runs"]


@pytest.mark.unsanitized
def test_one_run_past_the_cap_is_said(save):
    result = profile(save(small_models.counting_loop(160_000)), runs=1, ort="1.17.3")
    assert not result["trace"]["complete"] and result["latency"]["samples"] == 1
    assert any("cap" in note for note in result["notes"])


def test_the_runtimes_own_format(mlp, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    ort.InferenceSession(mlp, options)
    assert "Tanh" in by(profile(tmp_path / "m.ort")["ops"], "op")


def test_the_demos_fallback_model(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "scripts/demo_model.py", tmp_path / "m.onnx"], check=True
    )
    assert "layers.*.up_proj" in by(profile(tmp_path / "m.onnx")["modules"], "module")


def test_the_profilers_gaps_are_not_charged_to_a_loop(save):
    def step(body, _, state):
        for i in range(200):
            state = body.op(["Sin", "Cos"][i % 2], state)
        return state

    g = Graph()
    result = profile(save(g.model(loop(g, 2, g.input("x", [64]), step))), runs=30)
    row = by(result["ops"], "op")["Loop"]
    assert row["estimated_share"] < 0.2 < row["share"]
