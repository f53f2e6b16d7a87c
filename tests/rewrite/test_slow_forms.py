"""The rewrites of slow operators, loops and quantized layers, each with its near misses."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from models import slow_forms, slow_models
from models.builder import Graph
from rewriting import (
    assert_close,
    assert_same_outputs,
    operator_counts,
    optimize,
    outputs,
    rewrite_unchecked,
)


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def case(rewrite, gone, build, **options):
    label = "-".join([build.__name__, *(f"{key}={value}" for key, value in options.items())])
    return pytest.param(rewrite, gone, lambda: build(**options), id=label)


@pytest.mark.parametrize(
    ("rewrite", "gone", "build"),
    [
        case("stft-as-conv", "STFT", slow_forms.spectrogram),
        case("stft-as-conv", "STFT", slow_forms.spectrogram, length=64, onesided=0),
        case("stft-as-conv", "STFT", slow_forms.spectrogram, length=51, has_window=False),
        case("scatter-rows", "ScatterElements", slow_forms.scattered_rows),
        case("nms-threshold", None, slow_forms.weak_boxes),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list, axis=1),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list, axis=-1),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list, new_axis=0),
        case("vectorize-loop", "Loop", slow_forms.loop_over_rows),
        case("integer-matmul", None, slow_forms.integer_product),
        case("integer-matmul", None, slow_forms.integer_product, kind=np.int32),
        case("fused-elementwise", "Softplus", slow_forms.mish),
        case("average-pool", None, slow_forms.late_average_pool),
        case("average-pool", "AveragePool", slow_forms.late_average_pool, needs_late_opset=True),
        case("constant-resize", None, slow_forms.resized_table),
        case("constant-resize", None, slow_forms.resized_table, mode="linear"),
        case("constant-resize", None, slow_forms.resized_table, transformation="align_corners"),
        case("fold-scales", "Mul", slow_forms.scaled_convs),
        case("zero-subnormals", None, slow_models.denormal_weights, fixed=False),
    ],
)
def test_a_slow_form_is_cured_and_keeps_its_results(rewrite, gone, build, tmp_path):
    model = build()
    path = saved(model, tmp_path)
    out, matches = rewrite_unchecked(path)
    assert matches[rewrite] and gone not in operator_counts(out)
    for free_size in (5, 20):
        assert_same_outputs(out, path, slow_forms.random_feeds(model, free_size))


@pytest.mark.parametrize(
    ("rewrite", "stays", "build"),
    [
        case("scatter-rows", "ScatterElements", slow_forms.scattered_rows, axis=1),
        case("scatter-rows", "ScatterElements", slow_forms.scattered_rows, reduction="mul"),
        case("nms-threshold", "NonMaxSuppression", slow_forms.weak_boxes, gives_all_picks=True),
        case("nms-threshold", "NonMaxSuppression", slow_forms.weak_boxes, fixed=True),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list, reads_list=True),
        case("loop-outputs", "SequenceInsert", slow_forms.growing_list, axis=1, new_axis=0),
        case("vectorize-loop", "Loop", slow_forms.growing_list),
        case("vectorize-loop", "Loop", slow_forms.loop_over_rows, turns=299),
        case("vectorize-loop", "Loop", slow_forms.loop_over_rows, uses_turn=True),
        case("average-pool", "AveragePool", slow_forms.late_average_pool, fixed=True),
        case("constant-resize", "Resize", slow_forms.resized_table, mode="nearest"),
        case("constant-resize", "Resize", slow_forms.resized_table, uses_scales=True),
        case("constant-resize", "Resize", slow_forms.resized_table, corner=-np.inf),
        case("stft-as-conv", "STFT", slow_forms.spectrogram, length=4096),
    ],
)
def test_a_near_miss_is_left(rewrite, stays, build, tmp_path):
    out, matches = rewrite_unchecked(saved(build(), tmp_path))
    assert not matches[rewrite] and stays in operator_counts(out)


def test_no_box_may_be_strong(tmp_path):
    model = slow_forms.weak_boxes()
    path, feeds = saved(model, tmp_path), slow_forms.random_feeds(model)
    feeds["scores"] /= 2
    assert_same_outputs(rewrite_unchecked(path)[0], path, feeds)


def test_the_spectrogram_is_numpys(tmp_path):
    model = slow_forms.spectrogram()
    out, _ = rewrite_unchecked(saved(model, tmp_path))
    x = slow_forms.random_feeds(model)["x"]
    frames = np.lib.stride_tricks.sliding_window_view(x, 400, axis=1)[:, ::150]
    bins = np.fft.rfft(frames * np.hanning(400))
    expected = np.stack([bins.real, bins.imag], -1).astype(np.float32)
    assert_close(outputs(out, {"x": x}, library=True), [expected], 2e-6)


@pytest.mark.parametrize(("kind", "size"), [(np.int64, 2**55), (np.int32, 2**29)])
def test_integers_that_are_too_large_for_floats_stay_exact(kind, size, tmp_path):
    path = saved(slow_forms.integer_product(kind=kind), tmp_path)
    out, _ = rewrite_unchecked(path)
    x = np.random.default_rng(0).integers(-size, size, (300, 200), kind)
    np.testing.assert_array_equal(outputs(out, {"x": x})[0], outputs(path, {"x": x})[0])


def test_the_opset_goes_back_only_where_every_node_allows_it(tmp_path):
    for needs_late_opset, opset in [(False, 18), (True, 20)]:
        model = slow_forms.late_average_pool(needs_late_opset=needs_late_opset)
        out, _ = rewrite_unchecked(saved(model, tmp_path))
        assert [i.version for i in onnx.load(out).opset_import if not i.domain] == [opset]


@pytest.mark.parametrize(
    ("window", "size"),
    [
        ({"kernel_shape": [1], "strides": [2], "auto_pad": "SAME_UPPER"}, 8),
        ({"kernel_shape": [3]}, 2),
    ],
)
def test_a_pool_runs_wherever_it_did(window, size, tmp_path):
    g = Graph()
    y = g.op("AveragePool", g.input("x", [1, 2, "length"]), **window)
    y = y if "auto_pad" in window else g.op("Gelu", y)
    path = saved(g.model(y, opset=20, ir_version=9), tmp_path)
    assert_same_outputs(rewrite_unchecked(path)[0], path, {"x": np.ones((1, 2, size), np.float32)})


@pytest.mark.parametrize(
    ("item", "copies"), [("row", 0), ("chain", 0), ("output", 1), ("input", 1), ("outer", 1)]
)
def test_a_loop_copies_its_item_only_where_an_output_needs_that(item, copies, tmp_path):
    model = slow_forms.growing_list(item=item)
    path = saved(model, tmp_path)
    out, matches = rewrite_unchecked(path)
    loop = next(node for node in onnx.load(out).graph.node if node.op_type == "Loop")
    ops = [node.op_type for node in loop.attribute[0].g.node]
    # The other Identity hands on the condition.
    assert matches["loop-outputs"] and ops.count("Identity") == copies + 1
    assert_same_outputs(out, path, slow_forms.random_feeds(model))


@pytest.mark.parametrize("gives_scores", [False, True])
def test_dropping_zipmap_needs_allowing_and_gives_the_same_probabilities(gives_scores, tmp_path):
    model = slow_forms.classifier()
    if gives_scores:
        model.graph.output.append(slow_forms.classifier(fixed=True).graph.output[1])
    path, feeds = saved(model, tmp_path), slow_forms.random_feeds(model)
    assert "needs --allow drop-zipmap" in optimize(path)["rewrites"]["drop-zipmap"]["reason"]
    result = optimize(path, "--allow", "drop-zipmap")
    assert [port.name for port in onnx.load(result["out"]).graph.output][1] == "chances"
    maps = outputs(path, feeds)[1]
    expected = np.array([list(row.values()) for row in maps], np.float32)
    assert_close(outputs(result["out"], feeds)[1:], [expected] * (1 + gives_scores), 1e-6)
    assert ("Identity" in operator_counts(result["out"])) == gives_scores


@pytest.mark.parametrize(
    ("rewrite", "build", "gone", "tolerance"),
    [
        ("float-conv", slow_models.dynamic_quant_conv, "ConvInteger", 0.15),
        ("close-qdq", slow_models.qdq_not_fused, "Max", 0),
    ],
)
def test_a_quantized_model_becomes_its_cured_form(rewrite, build, gone, tolerance, tmp_path):
    path, model = saved(build(False), tmp_path), build(True)
    assert not optimize(path)["rewrites"][rewrite]["kept"]
    out = optimize(path, "--allow", rewrite)["out"]
    assert gone not in operator_counts(out)
    feeds = slow_forms.random_feeds(model)
    assert_close(outputs(out, feeds, True), outputs(model.SerializeToString(), feeds), tolerance)


def test_a_clamp_that_cuts_more_than_its_quantizer_stays(tmp_path):
    g = Graph()
    step = [g.floats(0.1), g.const(0, np.uint8)]
    x = g.op("DequantizeLinear", g.op("QuantizeLinear", g.input("x", [4, 8]), *step), *step)
    clamped = g.op("Max", g.op("MatMul", x, g.weight(8, 8)), g.floats(0.3))
    path = saved(g.model((g.op("QuantizeLinear", clamped, *step), T.UINT8)), tmp_path)
    assert (
        "cuts off more" in optimize(path, "--allow", "close-qdq")["rewrites"]["close-qdq"]["reason"]
    )
