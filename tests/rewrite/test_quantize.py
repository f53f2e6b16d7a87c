"""What the quantize rewrite writes, judged by ONNX Runtime on inputs that it has not seen."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

from decoding import generation
from models import language_models
from models import quantizable as q
from rewriting import optimize, outputs, session, stems


def quantize(path, requests, limit, *flags):
    data = ["--data", q.write_requests(path.with_name("requests"), requests)] if requests else []
    result = optimize(path, *data, "--quality", limit, *flags)
    assert result["rewrites"]["quantize"]["kept"], result["rewrites"]["quantize"]["reason"]
    return result


def least_snr(result, path, requests):
    """With our library and without it."""
    return min(
        q.snr(outputs(path, feeds)[0], outputs(result["out"], feeds, library)[0])
        for feeds in requests
        for library in (False, True)
    )


def decoder_kl(result, path, library=True):
    runs = session(path), session(result["out"], library)
    expected, got = (generation(run, [0], [40, 1, 1, 1])[::5] for run in runs)
    return q.kl(np.concatenate(expected, 1), np.concatenate(got, 1))


ACTIVATIONS = [
    ("Relu", {}),
    ("LeakyRelu", {"alpha": 0.3}),
    ("Elu", {"alpha": 0.7}),
    ("HardSigmoid", {"alpha": 0.4}),
    ("Softsign", {}),
    ("Identity", {}),
]


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("kernels", ["on", "off"])
def test_linear_layers_keep_their_biases_and_activations(kernels, opset, save):
    path = save(q.layers_with(ACTIVATIONS, opset=opset))
    result = quantize(path, q.random_requests(12, (1, 9, 200)), "snr=20", "--kernels", kernels)
    expected = "QuantizedLinear8" if kernels == "on" else "DynamicQuantizeMatMul"
    assert stems(result["out"])[expected] == len(ACTIVATIONS) and not stems(result["out"])["MatMul"]
    assert (result["result"]["ops_library"] is None) == (kernels == "off")
    assert result["out"].stat().st_size < 0.4 * path.stat().st_size
    assert least_snr(result, path, q.random_requests(2, (1, 33, 200), seed=1)) > 28


def test_stock_weights_cannot_saturate(save):
    """Without VNNI, ORT adds two products of 255 and a weight in 16 bits."""
    path = save(q.one_layer(64, 40))
    out = quantize(path, q.random_requests(6, (8, 64)), "snr=20", "--kernels", "off")["out"]
    (weights,) = (w for w in onnx.load(out).graph.initializer if w.data_type == w.INT8)
    assert 60 < np.abs(onnx.numpy_helper.to_array(weights).astype(int)).max() <= 64


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_smoothing_is_used_only_where_it_helps(kernels, save, tmp_path):
    outliers = np.where(np.arange(128) % 32, 1, 200)
    path = save(q.one_layer(128, 64, lambda w: w / outliers[:, None]))
    requests = q.random_requests(14, (32, 128), edit=lambda x: x * outliers)
    result = quantize(path, requests[2:], "snr=10", "--kernels", kernels)
    assert result["layers"][0]["smoothed"]
    assert least_snr(result, path, requests[:2]) > 20  # Rounding such rows as they are gives 3 dB.
    (tmp_path / "even").mkdir()
    path = save(q.one_layer(128, 64), "even/model.onnx")
    result = quantize(path, q.random_requests(12, (32, 128)), "snr=10", "--kernels", kernels)
    assert not result["layers"][0]["smoothed"]


def test_feedback_beats_rounding_to_the_nearest(save):
    """The inputs lie near a plane of few dimensions, as a trained model's do."""
    mixing = np.random.default_rng(5).standard_normal((128, 128)) * 0.8 ** np.arange(128)[:, None]
    requests = q.random_requests(25, (256, 128), edit=lambda x: x @ mixing)
    model = q.one_layer(128, 64)
    out = quantize(save(model), requests[1:], "snr=10", "--kernels", "off")["out"]
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
    steps = np.abs(weights).max(0) / 63
    written = {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(out).graph.initializer}
    (node,) = onnx.load(out).graph.node
    rounded, x = written[node.input[1]] * written[node.input[2]], requests[0]["x"]
    nearest = np.round(weights / steps) * steps
    assert q.snr(x @ weights, x @ rounded) > q.snr(x @ weights, x @ nearest) + 4


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_weights_of_any_size(scale, save):
    path = save(q.one_layer(70, 50, lambda w: w * scale * (np.arange(50) != 3)))
    result = quantize(path, q.random_requests(6, (8, 70)), "snr=20")
    assert least_snr(result, path, q.random_requests(1, (5, 70), seed=1)) > 35


def test_weights_that_are_not_finite_stay(save, tmp_path):
    path = save(q.one_layer(64, 32, lambda w: np.where(np.arange(32) == 3, np.nan, w)))
    data = q.write_requests(tmp_path / "requests", q.random_requests(4, (8, 64)))
    attempt = optimize(path, "--data", data, "--quality", "snr=20")["rewrites"]["quantize"]
    assert not attempt["kept"] and "NaN" in attempt["reason"]


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_layers_in_subgraphs(kernels, save):
    path = save(q.nested())
    result = quantize(path, q.random_requests(24, (4, q.WIDTH)), "snr=20", "--kernels", kernels)
    assert len(result["layers"]) == 4 and not stems(result["out"])["MatMul"]
    assert result["out"].stat().st_size < 0.4 * path.stat().st_size
    assert least_snr(result, path, q.random_requests(6, (7, q.WIDTH), seed=1)) > 27


@pytest.mark.parametrize("axes", [1, 2])
def test_convolutions_are_calibrated(axes, save):
    path, shape = save(q.convolutions(axes)), (1, 3, *[[0, 200, 15][axes]] * axes)
    result = quantize(path, q.random_requests(18, shape), "snr=20")
    counts = stems(result["out"])
    assert (counts["QuantizedConv"], counts["ChannelsLastConv"]) == (3, 2)
    assert least_snr(result, path, q.random_requests(2, shape, seed=1)) > 28


@pytest.mark.parametrize(
    ("kernels", "limit", "bits"),
    [("on", 0.05, 8), ("on", 50, 4), ("off", 0.05, 8), ("off", 50, 4)],
)
def test_a_decoder_is_judged_on_its_own_text(kernels, limit, bits, save):
    path = save(language_models.grouped())
    result = quantize(path, None, f"kl={limit}", "--kernels", kernels)
    assert f"{bits}-bit blocks" in {layer["form"] for layer in result["layers"]}
    counts = stems(result["out"])
    assert counts["MatMulNBits"] if kernels == "off" else counts[f"QuantizedLinear{bits}"]
    for library in (False, True):
        assert 0 < decoder_kl(result, path, library) < 2 * limit


@pytest.mark.parametrize("precision", [np.float16, np.float32])
def test_a_tied_embedding_is_stored_once(precision, save):
    model = language_models.grouped()
    weights = {w.name: w for w in model.graph.initializer}
    nodes = model.graph.node
    table = weights[next(n.input[0] for n in nodes if n.input[1:] == ["input_ids"])]
    head = weights[nodes[-1].input[1]]
    values = (onnx.numpy_helper.to_array(table) / 4).astype(precision).astype(np.float32)
    table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    head.CopyFrom(onnx.numpy_helper.from_array(values.T.copy(), head.name))
    path = save(model)
    result = quantize(path, None, "kl=5")
    assert stems(result["out"])["QuantizedGather4"] == 1
    assert result["out"].stat().st_size < path.stat().st_size / 5
    with_kernels, without = (decoder_kl(result, path, library) for library in (True, False))
    assert with_kernels < 0.5 and without == pytest.approx(with_kernels, rel=0.05)


@pytest.mark.parametrize(
    ("bits", "block_size", "has_zero_points", "most_kl"),
    [(4, 32, False, 1e-5), (4, 64, False, 1e-5), (8, 64, False, 1e-5), (8, 16, True, 5e-3)],
)
def test_weights_in_blocks_move_to_our_kernels(bits, block_size, has_zero_points, most_kl, save):
    path = save(q.with_blocks(language_models.grouped(), bits, block_size, has_zero_points))
    result = quantize(path, None, f"kl={most_kl}", "--skip", "accuracy-level")
    assert not stems(result["out"])["MatMulNBits"]
    assert decoder_kl(result, path) < 2 * most_kl


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QUInt8, QuantType.QInt8])
def test_dynamic_quantization_is_done_anew(weight_type, per_channel, save, tmp_path):
    path = tmp_path / "dynamic.onnx"
    options = {"weight_type": weight_type, "per_channel": per_channel, "reduce_range": True}
    quantize_dynamic(save(q.layers_with(ACTIVATIONS[:2])), path, **options)
    result = quantize(path, q.random_requests(12, (1, 9, 200)), "snr=25")
    counts = stems(result["out"])
    assert counts["QuantizedLinear8"] == 2 and not counts["MatMulInteger"]
    assert least_snr(result, path, q.random_requests(2, (1, 33, 200), seed=1)) > 30
