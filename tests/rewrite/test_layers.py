"""What the rewrites of layers make of typical networks. test_random_graphs.py checks their
results on many more."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from models import random_layers
from models.random_layers import Layers
from rewriting import (
    assert_close,
    assert_same_outputs,
    operator_counts,
    optimize,
    outputs,
    rewrite_unchecked,
    stems,
)

WIDTH = 128


def saved(g, folder, *results):
    onnx.save(g.model(*results, opset=g.opset), folder / "model.onnx")
    return folder / "model.onnx"


def test_a_vocoder_is_transposed_only_at_its_ends(tmp_path):
    g = Layers(0, opset=17)
    x = g.op("Conv", g.input("x", [1, 16, "length"]), g.weight(32, 16, 7), pads=[3, 3])
    x = g.op("ConvTranspose", g.op("LeakyRelu", x), g.weight(32, 16, 8), strides=[4], pads=[2, 2])
    for dilation in (1, 3):
        y = random_layers.snake(g, random_layers.normalized(g, x, [2]))
        y = g.op("Conv", y, g.weight(16, 16, 3), dilations=[dilation], pads=[dilation] * 2)
        x = g.op("Add", x, y)
    path = saved(g, tmp_path, x)
    out, _ = rewrite_unchecked(path)
    counts = stems(out)
    assert (counts["ChannelsLastConv"], counts["ChannelMoments"], counts["Transpose"]) == (4, 2, 2)
    assert not {"Sin", "LeakyRelu", "ReduceMean"} & set(counts)
    assert_same_outputs(out, path, {"x": g.normal(1, 16, 50)})


def encoder(g, layers=2):
    x, bias = g.input("x", ["batch", "tokens", WIDTH]), random_layers.padding_bias(g)
    for layer in [random_layers.attention, random_layers.feed_forward] * layers:
        x = random_layers.encoder_block(g, x, WIDTH, bias, layer)
    return x


def padded_batch(g, lengths, tokens):
    mask = np.arange(tokens) < np.array(lengths)[:, None]
    return {"x": g.normal(len(lengths), tokens, WIDTH), "attention_mask": mask.astype(np.int64)}


def test_a_classifier_computes_its_last_layer_for_one_token(tmp_path):
    g = Layers(1, opset=17)
    path = saved(g, tmp_path, g.op("Gather", encoder(g), g.ints(0), axis=1))
    out, matches = rewrite_unchecked(path)
    last_attention = [n for n in onnx.load(out).graph.node if "Attention" in n.op_type][-1]
    assert matches["needed-rows"] == 1 and "needed-rows" in last_attention.name
    assert_same_outputs(out, path, padded_batch(g, [9, 4], 9))


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_skipping_padding_keeps_the_real_tokens(kernels, tmp_path):
    g = Layers(2, opset=14)
    path = saved(g, tmp_path, encoder(g))
    assert "needs --allow" in optimize(path)["rewrites"]["skip-padding"]["reason"]
    result = optimize(path, "--allow", "skip-padding", "--kernels", kernels)
    assert result["rewrites"]["skip-padding"]["kept"]
    assert any("with padding" in label for label in result["result"]["checked_at"])
    feeds = padded_batch(g, [1, 30, 12, 0], 30)
    feeds["attention_mask"][2] = feeds["attention_mask"][2, ::-1]
    real, expected = feeds["attention_mask"] == 1, outputs(path, feeds)[0]
    for library in (False, True):
        (got,) = outputs(result["out"], feeds, library)
        assert_close([got[real]], [expected[real]])
        assert np.isfinite(got).all() and not np.allclose(got[~real], expected[~real])


def test_a_model_that_reads_its_padding_keeps_it(tmp_path):
    g = Layers(3, opset=17)
    path = saved(g, tmp_path, g.op("ReduceMean", encoder(g, 1), axes=[1]))
    attempt = optimize(path, "--allow", "skip-padding")["rewrites"]["skip-padding"]
    assert not attempt["kept"] and "with padding" in attempt["reason"]


@pytest.mark.parametrize("feeds_a_layer", [False, True])
def test_what_leads_to_a_phase_is_left_as_it_is(feeds_a_layer, tmp_path):
    g = Layers(4, opset=17)
    pitch = g.op("Conv", g.input("x", [1, 16, 200]), g.weight(16, 16, 3), name="pitch")
    wave = g.op("Sin", g.op("CumSum", pitch, g.ints(2)))
    path = saved(g, tmp_path, g.op("Conv", wave, g.weight(16, 16, 3)) if feeds_a_layer else wave)
    out, matches = rewrite_unchecked(path)
    assert matches["fused-conv"] == 1
    assert ("pitch" in [node.name for node in onnx.load(out).graph.node]) == feeds_a_layer


def test_skip_layer_normalization_is_taken_apart(tmp_path):
    g = Layers(5, opset=14)
    inputs = [g.input(name, [2, "tokens", 48]) for name in ("x", "skip")]
    rows = [g.near_one(48), g.weight(48), g.weight(48)]
    g.op("SkipLayerNormalization", *inputs, *rows, domain="com.microsoft", epsilon=0.01, outputs=4)
    g.nodes[-1].output[:] = ["y", "", "", "sum"]
    path = saved(g, tmp_path, "y", "sum")
    out, _ = rewrite_unchecked(path)
    assert stems(out) == {"LayerNormAndInput": 1}
    assert_same_outputs(out, path, {name: g.normal(2, 7, 48) for name in inputs})


def test_chains_past_the_last_number_stay_stock(tmp_path):
    g = Layers(6, opset=17)
    x, kinds, results = g.input("x", [2048]), ["Sin", "Cos", "Abs", "Neg", "Erf"], []
    for number in range(125):
        y = g.op("Add", x, g.floats(number + 1))
        for place in (1, 5, 25):
            y = g.op(kinds[number // place % 5], y)
        results.append(y)
    path = saved(g, tmp_path, *results)
    out, matches = rewrite_unchecked(path)
    assert matches["fused-elementwise"] == 96 == len(onnx.load(out).functions)
    assert_same_outputs(out, path, {"x": g.normal(2048)})


def test_nodes_that_ort_folds_or_fuses_are_left_to_it(tmp_path):
    g = Layers(7, opset=17)
    x = g.input("x", [4, 40, WIDTH])
    mean = g.op("ReduceMean", g.op("Pow", x, g.floats(2)), axes=[-1])
    rms_norm = g.op("Div", x, g.op("Sqrt", g.op("Add", mean, g.floats(1e-5))))
    constant = g.op("Exp", g.op("Neg", g.weight(WIDTH, WIDTH)))
    quantized, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    sums = g.op("MatMulInteger", quantized, g.const(np.eye(WIDTH), np.int8), zero)
    scaled = g.op("Mul", g.op("Cast", sums, to=T.FLOAT), g.op("Mul", scale, g.floats(0.1)))
    results = [
        g.op("Mul", rms_norm, g.near_one(WIDTH)),
        constant,
        g.op("Add", scaled, g.weight(WIDTH)),
    ]
    path = saved(g, tmp_path, *results)
    assert operator_counts(rewrite_unchecked(path)[0]) == operator_counts(path)


def test_the_report_gives_the_families_and_the_remaining_time(tmp_path):
    g = Layers(8, opset=17)
    path = saved(g, tmp_path, encoder(g, 1))
    families = {row["name"]: row["rewrites"] for row in optimize(path)["families"]}
    assert (
        families["attention"] == ["fused-attention"]
        and "fused-norm" in families["activations and norms"]
    )
    remaining = optimize(path, "--only", "prelu", keep_all=False)["remaining"]
    shares = [row["share"] for row in remaining]
    assert "Softmax" in [row["op"] for row in remaining]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "only", ["fold-scales fused-conv fused-elementwise", "compact-activations"]
)
def test_a_large_offset_is_taken_off_first(only, tmp_path):
    """Air pressure in pascals: folding the offset into later constants would cancel."""
    g = Layers(9, opset=17)
    x = g.input("x", [1, 4, 40, 40])
    scaled = g.op("Div", g.op("Sub", x, g.floats(101325)), g.floats(10))
    clipped = g.op("Clip", g.op("Add", x, g.floats(-101322)), g.floats(0), g.floats(6))
    path = saved(
        g, tmp_path, g.op("Conv", scaled, g.weight(8, 4, 1, 1)), g.op("Div", clipped, g.floats(6))
    )
    out, _ = rewrite_unchecked(path, only=only)
    assert_same_outputs(out, path, {"x": 101325 + 3 * g.normal(1, 4, 40, 40)}, 1e-5)


@pytest.mark.parametrize("axes", [1, 2])
def test_a_transposed_convolution_takes_an_empty_batch(axes, tmp_path):
    g = Layers(10, opset=17)
    x = g.input("x", ["detections", 4, *"hw"[:axes]])
    path = saved(
        g, tmp_path, g.op("ConvTranspose", x, g.weight(4, 3, *[2] * axes), strides=[2] * axes)
    )
    out, matches = rewrite_unchecked(path)
    assert matches["conv-transpose"]
    assert_same_outputs(out, path, {"x": g.normal(0, 4, *[5] * axes)})


@pytest.mark.parametrize("seed", range(4))
def test_attention_with_its_heads_in_the_batch(seed, tmp_path):
    g = Layers(seed, opset=13)
    x, bias = g.input("x", ["batch", "tokens", WIDTH]), random_layers.padding_bias(g)
    path = saved(g, tmp_path, random_layers.folded_attention(g, x, WIDTH, bias if seed else None))
    out, matches = rewrite_unchecked(path)
    assert matches["fused-attention"] == 1 and "Softmax" not in operator_counts(out)
    assert_same_outputs(out, path, padded_batch(g, [33, 4, 17], 33))


def test_attention_in_shifted_windows(tmp_path):
    """Swin adds a mask for each window to a view of the scores."""
    g = Layers(11, opset=17)
    queries, keys, values = (g.input(name, [8, 3, 9, 16]) for name in "qkv")
    scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = g.op("Add", scores, g.weight(1, 3, 9, 9))
    masked = g.op("Add", g.op("Reshape", scores, g.ints([-1, 4, 3, 9, 9])), g.weight(1, 4, 1, 9, 9))
    weights = g.op("Softmax", g.op("Reshape", masked, g.ints([-1, 3, 9, 9])))
    path = saved(g, tmp_path, g.op("MatMul", weights, values))
    out, matches = rewrite_unchecked(path)
    assert matches["fused-attention"] == 1
    assert_same_outputs(out, path, {name: g.normal(8, 3, 9, 16) for name in "qkv"})
