"""The traits and remedies of slow-kernel, and what cannot be judged. Times are scripted."""

import numpy as np
import pytest
from onnx import TensorProto as T

from harness import by, finding, profile, report
from models import slow_forms
from models.builder import Graph
from remedies import assert_follows, remedy, with_scripted_times


def diagnose(model, slow_op, folder, *flags, with_model=True):
    np.savez(folder / "inputs.npz", **slow_forms.random_feeds(model))
    path, trace = folder / "model.onnx", folder / "trace.json"
    path.write_bytes(model.SerializeToString())
    profile(path, "--save-trace", trace, "--inputs", folder / "inputs.npz", *flags)
    return report(with_scripted_times(trace, slow_op), *["--model", path] * with_model)


@pytest.mark.parametrize(
    ("build", "op", "trait", "rewrite"),
    [
        (slow_forms.spectrogram, "STFT", "transform for each frame", "stft-as-conv"),
        (slow_forms.scattered_rows, "ScatterElements", "index for every element", "scatter-rows"),
        (slow_forms.weak_boxes, "NonMaxSuppression", "no score threshold", "nms-threshold"),
        (slow_forms.classifier, "ZipMap", "map for every row", "drop-zipmap"),
        (slow_forms.growing_list, "SequenceInsert", "copies the whole list", "loop-outputs"),
        (slow_forms.integer_product, "MatMul", "generic loop", "integer-matmul"),
        (slow_forms.mish, "Softplus", "for each element", "fused-elementwise"),
        (slow_forms.late_average_pool, "AveragePool", "opset 19", "average-pool"),
        (slow_forms.resized_table, "Resize", "resizes a constant", "constant-resize"),
    ],
)
def test_the_trait_and_its_rewrite(build, op, trait, rewrite, tmp_path):
    found = finding(diagnose(build(), op, tmp_path), "slow-kernel")
    assert found["ops"] == [op] and trait in found["message"] and found["severity"] == "high"
    assert_follows(found, rewrite, tmp_path)


@pytest.mark.parametrize(
    ("axis", "picks", "with_model"),
    [(-1, 384, True), (2, 100, True), (2, 100, False), (1, 99, True)],
)
def test_a_gather_along_the_last_axis_is_no_regression(axis, picks, with_model, tmp_path):
    g = Graph()
    x = g.op("Relu", g.input("x", [4, 128, 384]))
    model = g.model(g.op("Gather", x, g.ints(list(reversed(range(picks)))), axis=axis))
    found = finding(diagnose(model, "Gather", tmp_path, with_model=with_model), "slow-kernel")
    assert found["remedy"]["name"] == ("ort" if axis == 1 else "change-layout")
    assert ("along the last axis" in found["message"]) == (axis != 1)


def test_a_rewrite_that_cannot_help_is_not_printed(tmp_path):
    model = slow_forms.weak_boxes(gives_all_picks=True)
    found = finding(diagnose(model, "NonMaxSuppression", tmp_path), "slow-kernel")
    assert found["remedy"] == remedy("rewrite", "nms-threshold", False)
    assert "score_threshold" in found["fix"] and "needed elsewhere" in found["fix"]


@pytest.mark.parametrize("with_model", [False, True])
def test_an_operator_without_a_cost_is_named(with_model, tmp_path):
    result = diagnose(
        slow_forms.weak_boxes(fixed=True), "NonMaxSuppression", tmp_path, with_model=with_model
    )
    found = finding(result, "unjudged-operator")
    assert not finding(result, "slow-kernel") and found["ops"] == ["NonMaxSuppression"]
    assert found["severity"] == "info" and found["at_stake_us"] is None


def test_scales_around_convolutions_are_found(tmp_path):
    result = diagnose(slow_forms.scaled_convs(), "Mul", tmp_path)
    names = {f["remedy"]["name"] for f in result["findings"] if f["rule"] == "fusion-available"}
    assert names == {"fold-scales", "fused-conv"}


def test_recurrences_and_spectra_have_costs(save):
    g = Graph()
    states = g.op(
        "LSTM", g.input("x", [7, 2, 5]), g.weight(1, 12, 5), g.weight(1, 12, 3), hidden_size=3
    )
    spectrum = g.op("DFT", g.input("signal", [3, 64, 1]))
    best = g.op("TopK", g.input("scores", [100]), g.ints([3]), outputs=2)
    nodes = by(profile(save(g.model(states, spectrum, (best[1], T.INT64))))["nodes"], "op")
    flops = {op: row["flops"] / row["calls"] for op, row in nodes.items()}
    assert flops == {
        "LSTM": 7 * 2 * 12 * (2 * (5 + 3) + 30),
        "DFT": 5 * 3 * 64 * 2 * 7,
        "TopK": 10_000,
    }
