"""What `profile` and `tune` find on CUDA without device events."""

import os

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import provider
from harness import alarms, by, finding
from models import fallback_models, launch_models
from models.builder import Graph
from remedies import remedy

GRAPH = "ep-option.enable_cuda_graph=1"


def test_launch_overhead_is_measured(save):
    model = save(launch_models.launch_bound())
    result = provider.profile(model)
    found, trial = finding(result, "underused-gpu"), by(result["device_trials"], "setting")[GRAPH]
    assert found["remedy"] == remedy("setting", "ep-option.enable_cuda_graph")
    assert found["share"] == pytest.approx(1 - trial["ratio"], abs=0.01)
    assert found["at_stake_us"] == pytest.approx(
        found["share"] * result["latency"]["median_us"], rel=0.01
    )
    assert result["capture_obstacles"] == []
    replayed = provider.profile(model, "--ep-option", "enable_cuda_graph=1")
    assert not finding(replayed, "underused-gpu") and "device_trials" not in replayed


@pytest.mark.parametrize("kind", sorted(set(launch_models.BLOCKED) - {"copied-sizes"}))
def test_what_blocks_capture_is_named(kind, save):
    result = provider.profile(save(launch_models.BLOCKED[kind]()), runs=9)
    (obstacle,) = result["capture_obstacles"]
    assert obstacle["kind"] == kind and "device_trials" not in result
    found = finding(result, "underused-gpu")
    assert obstacle["example"] in found["message"]
    assert (found["severity"], found["at_stake_us"]) == ("info", None)


def test_shapes_that_change_make_the_gain_a_note(save):
    model = save(launch_models.launch_bound())
    result = provider.profile(model, "--data", launch_models.save_requests(model, 1, 3))
    found = finding(result, "underused-gpu")
    assert "batch changes between requests, from 1 to 3" in found["message"]
    assert (found["severity"], found["remedy"]["name"]) == ("info", "pad-inputs")


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_only_float32_is_offered_fp16_and_no_launch_is_taken_for_work(kind, save):
    model = save(launch_models.layers(kind))
    result = provider.profile(model)
    assert not alarms(result) and "device_trials" not in result
    found = finding(result, "fp16-available")
    assert bool(found) == (kind is np.float32)
    if found:
        assert found["remedy"] == remedy("rewrite", "fp32-to-fp16", True)
        assert "--quality" in found["fix"] and "--ep cuda" in found["fix"]
        screen = provider.run("profile", model, "--runs", 3).out
        assert "takes" not in screen.splitlines()[0] and "Host/run" in screen
        assert "not judged" in " ".join(screen.split())


def test_joined_channels_are_not_taken_for_a_language_models_cache(save):
    g = Graph()
    x = g.input("x", [1, 512, 4, 4])
    narrow = g.op("Conv", x, g.weight(128, 512, 3, 3, fan_in=4608), pads=[1] * 4)
    model = save(g.model(g.op("Concat", x, narrow, axis=1)))
    found = finding(provider.profile(model), "fp16-available")
    assert "--data PATH --quality cosine" in found["fix"]


def test_the_fallback_mode_of_cudnn_and_the_layout_are_tried(save):
    model = save(launch_models.convolutions())
    result = provider.profile(model, "--ep-option", "cudnn_conv_algo_search=DEFAULT")
    assert any("fallback mode" in found["message"] for found in result["findings"])
    assert {trial["setting"] for trial in result["device_trials"] if trial["ratio"]} == {
        "ep-option.prefer_nhwc=1",
        "ep-option.cudnn_conv_algo_search=EXHAUSTIVE",
    }
    assert not any("HEURISTIC" in f["fix"] for f in result["findings"])


def test_dynamic_quantization_is_named_as_the_cause_of_fallback(save, tmp_path):
    quantize_dynamic(save(launch_models.layers(count=3)), tmp_path / "int8.onnx")
    found = finding(provider.profile(tmp_path / "int8.onnx"), "cpu-fallback")
    assert "Dynamic quantization" in found["message"]
    assert found["remedy"] == remedy("rewrite", "float-matmul", True)


def test_a_node_that_can_be_respelled_gets_that_remedy(save):
    result = provider.profile(save(launch_models.launch_bound(lambda g, x: g.op("Tan", x))), runs=9)
    for rule in ("cpu-fallback", "underused-gpu"):
        assert finding(result, rule)["remedy"] == remedy("rewrite", "stay-on-device", True)


def test_a_late_opset_gets_the_older_one_as_its_remedy(save):
    model = save(
        fallback_models.late_opset(middle=lambda g, x: g.op("Neg", g.op("Selu", g.op("Neg", x))))
    )
    found = finding(provider.profile(model), "cpu-fallback")
    assert found["remedy"] == remedy("rewrite", "older-opset", True)


def test_threads_and_subnormals_do_not_matter_where_the_device_does_all_the_work(save):
    threads = ["--threads", os.cpu_count() + 1]
    g = Graph()
    model = save(g.model(g.op("MatMul", g.input("x", [1, 64]), g.floats(np.full((64, 64), 1e-40)))))
    result = provider.profile(model, *threads)
    assert not finding(result, "thread-contention") and not finding(result, "denormals")
    with_cpu_work = save(launch_models.BLOCKED["cpu-nodes"]())
    assert finding(provider.profile(with_cpu_work, *threads), "thread-contention")


@pytest.mark.parametrize(
    ("scale", "use_tf32", "matches"), [(1.004, 1, True), (1.004, 0, False), (1.02, 1, False)]
)
def test_outputs_may_differ_by_what_tf32_rounds(scale, use_tf32, matches, tmp_path):
    """Scaler runs on the CPU, so its values are real over the stand-in too."""
    paths = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    for path, factor in zip(paths, (1.0, scale), strict=True):
        g = Graph()
        y = g.op("Scaler", g.input("x", [1, 8]), scale=[factor], offset=[0.0], domain="ai.onnx.ml")
        onnx.save(g.model(y), path)
    flags = ["--runs", 1, "--threads", 1, "--ep-option", f"use_tf32={use_tf32}"]
    assert provider.data("compare", *paths, *flags)["variants"][1]["outputs_match"] is matches


def tune(model, *args):
    result = provider.data("tune", model, "--runs", 1, "--time", 600, *args)
    return result, [trial["setting"] for trial in result["trials"]]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (launch_models.convolutions, {"prefer_nhwc=1", "fuse_conv_bias=1"}),
        (launch_models.attention, {"sdpa_kernel=3", "sdpa_kernel=10", "sdpa_kernel=2"}),
    ],
)
def test_tune_tries_only_what_the_model_can_gain_from(build, expected, save):
    _, tried = tune(save(build()))
    assert set(tried) == {GRAPH, "opt-level=basic"} | {f"ep-option.{option}" for option in expected}


@pytest.mark.parametrize("has_limit", [False, True])
def test_tune_lowers_the_precision_only_within_a_limit(has_limit, save):
    model = save(launch_models.layers())
    limit = ["--data", launch_models.save_requests(model, 1, 2), "--quality", "snr=30"]
    result, tried = tune(model, "--ep-option", "use_tf32=0", *limit[: 4 if has_limit else 2])
    assert ("ep-option.use_tf32=1" in tried) == has_limit and GRAPH not in tried
    assert any("A CUDA graph was not tried: batch changes" in note for note in result["notes"])
    offered = [
        c for c in result["tune"]["next"] if c.startswith("ortscope tune") and "--quality" in c
    ]
    assert bool(offered) != has_limit
    assert result["tune"]["next"][0].startswith(f"ortscope optimize {model} optimized.onnx --qual")


def test_tune_advises_a_limit_that_suits_the_outputs(save):
    classifier = launch_models.layers()
    classifier.graph.node[-1].output[0] = "logits"
    logits = onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 512])
    classifier.graph.output[0].CopyFrom(logits)
    assert "--data PATH --quality top1=0.98" in tune(save(classifier))[0]["tune"]["next"][0]
