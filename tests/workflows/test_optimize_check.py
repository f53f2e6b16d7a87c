"""What the check of `optimize` covers, and what it does when it fails."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper

from harness import PINNED, fails
from models import language_models
from models.builder import Graph
from rewriting import all_nodes, assert_close, optimize, outputs

RNG = np.random.default_rng(0)
LAST_TOKEN = ["--allow", "last-token-logits", "--only", "last-token-logits"]


def prelu(g, x):
    return g.op("PRelu", x, g.floats([0.1]))


def quantized_scores(g):
    """ORT fuses this into MatMulNBits, which rounds the activations to 8 bits."""
    weight = g.const(np.clip(g.random(64, 32) * 300, -127, 127), np.int8)
    weight = g.op("DequantizeLinear", weight, g.floats(np.linspace(0.01, 0.012, 32)), axis=1)
    return g.op("MatMul", prelu(g, g.input("x", ["batch", 64])), weight, out="scores")


@pytest.mark.parametrize("output", ["scores", "labels", "flags"])
def test_only_the_rewrite_that_changes_the_floats_is_dropped(output, save):
    g = Graph()
    labels = g.op("ArgMax", quantized_scores(g), axis=1, out="labels")
    g.op("Greater", labels, g.ints(40), out="flags")  # never true, whatever the scores
    kinds = {"scores": T.FLOAT, "labels": T.INT64, "flags": T.BOOL}
    path = save(g.model((output, kinds[output])))
    result = optimize(path)
    dropped, kept = (result["rewrites"][name] for name in ("constant-work", "prelu"))
    assert kept["kept"] and dropped["matches"] and not dropped["kept"]
    assert "the outputs differ" in dropped["reason"] and '"scores"' in dropped["reason"]
    assert (f'from which "{output}" is made' in dropped["reason"]) == (output != "scores")
    assert result["result"]["own_relative_error"] is None
    assert [port.name for port in onnx.load(result["out"]).graph.output] == [output]
    feeds = {"x": RNG.standard_normal((2000, 64), np.float32)}
    assert_close(outputs(result["out"], feeds), outputs(path, feeds), 0)


def test_a_model_with_no_tensor_among_its_outputs_is_checked_on_the_floats_behind_them(save):
    g = Graph()
    g.op("SequenceConstruct", quantized_scores(g), out="all")
    model = g.model()
    model.graph.output.append(helper.make_tensor_sequence_value_info("all", T.FLOAT, None))
    result = optimize(save(model))
    assert result["rewrites"]["prelu"]["kept"] and not result["rewrites"]["constant-work"]["kept"]
    assert any(note.endswith("not checked: all.") for note in result["notes"])


def test_floats_that_a_subgraph_hides_are_named(save):
    g, branches = Graph(), {}
    x = prelu(g, g.input("x", ["batch", 8]))
    for name, op in (("then_branch", "Sin"), ("else_branch", "Cos")):
        branch = Graph(name)
        branches[name] = branch.graph((branch.op("ArgMax", branch.op(op, x)), T.INT64))
    g.op("If", g.input("which", [], T.BOOL), out="labels", **branches)
    result = optimize(save(g.model(("labels", T.INT64))))
    assert result["rewrites"]["prelu"]["kept"]
    assert any('behind "labels" lie inside a subgraph' in note for note in result["notes"])


def test_a_random_model_is_checked_with_seeds_and_written_without(save):
    g, branches = Graph(), {}
    x = prelu(g, g.input("x", ["batch", 8]))
    for name in ("then_branch", "else_branch"):
        branch = Graph(name)
        branches[name] = branch.graph(branch.op("RandomUniformLike", x))
    noise = g.op("If", g.input("which", [], T.BOOL), **branches)
    x = g.op("Dropout", x, g.floats(0.5), g.const(True))
    y = g.op("Sum", x, noise, g.op("RandomNormalLike", x), g.op("RandomNormalLike", x))
    result = optimize(save(g.model(y)))
    assert result["rewrites"]["prelu"]["kept"] and result["result"]["max_abs_error"] == 0
    nodes = list(all_nodes(onnx.load(result["out"]).graph.node))
    assert sum(node.op_type.startswith("Random") for node in nodes) == 4
    assert not any(attribute.name == "seed" for node in nodes for attribute in node.attribute)


@pytest.mark.parametrize("gain", [1, 5000])
def test_a_model_that_amplifies_rounding_is_compared_with_itself(gain, save):
    g = Graph()
    x = g.input("x", ["batch", 64])
    # ORT moves the factor behind the product, which rounds differently.
    gate = g.op("MatMul", g.op("Mul", x, g.floats(3.3)), g.weight(64, 512))
    y = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), g.op("MatMul", x, g.weight(64, 512)))
    result = optimize(save(g.model(g.op("Sin", g.op("Mul", y, g.floats(gain))))))
    assert result["rewrites"]["gated-activation"]["kept"]
    error, own = (result["result"][key] for key in ("max_relative_error", "own_relative_error"))
    assert any("amplifies rounding" in note for note in result["notes"]) == (gain > 1)
    assert 1e-4 < error <= 4 * own if gain > 1 else error < 1e-4 and own is None


def test_a_model_that_rounds_alike_at_every_level_may_still_amplify_rounding(save):
    g = Graph()
    weight = g.const(np.round(g.random(600, 64) * 1024) / 1024)
    y = g.op("Tanh", g.op("MatMul", g.input("x", [40, 600]), weight))
    result = optimize(save(g.model(g.op("Sin", g.op("Mul", y, g.floats(5000))))))
    assert result["rewrites"]["narrow-weights"]["kept"]
    error, own = (result["result"][key] for key in ("max_relative_error", "own_relative_error"))
    assert 1e-4 < error <= 4 * own < 0.2


def test_the_users_values_are_kept_at_other_sizes(save, tmp_path):
    """The model runs only on ids from 1,000 on, on a scale of 77 and on a true length."""
    g = Graph()
    ids = g.op("Sub", g.input("ids", ["batch", "time"], T.INT64), g.ints(1000))
    scale = g.op("Cast", g.op("Sub", g.input("scales", [3]), g.floats(77)), to=T.INT64)
    x = g.op("Add", g.op("Gather", g.weight(9, 3), ids), g.op("Gather", g.weight(1), scale))
    last = g.op("Sub", g.input("lengths", ["batch"], T.INT64), g.ints(1))
    path = save(g.model(prelu(g, g.op("Gather", x, last, axis=1))))
    inputs = {"ids": 1000 + np.arange(40)[None] % 9, "scales": [77.0] * 3, "lengths": [40]}
    np.savez(tmp_path / "real.npz", **inputs)
    result = optimize(path, "--inputs", tmp_path / "real.npz")
    assert result["rewrites"]["prelu"]["kept"]
    timed, other = result["result"]["checked_at"]
    assert "int64[1,40]" in timed and "int64[2,28]" in other


def test_the_users_value_for_an_input_with_a_default_is_fed(save, tmp_path):
    g = Graph()
    index = g.input(g.ints([0]), [1], T.INT64)
    path = save(g.model(prelu(g, g.op("Gather", g.input("x", [4]), index))))
    np.savez(tmp_path / "near.npz", **{index: [3]})
    result = optimize(path, "--inputs", tmp_path / "near.npz")
    assert result["rewrites"]["prelu"]["kept"] and index in result["result"]["checked_at"][0]
    np.savez(tmp_path / "far.npz", **{index: [4]})
    flags = ["--ort", PINNED, "--inputs", tmp_path / "far.npz"]
    fails("optimize", path, result["out"], *flags, saying=["out of data bounds"])


def decoder_of_high_ids():
    """It runs only on ids from 1,000 on, which nothing would generate."""
    model = language_models.gpt2()
    model.graph.node[0].input[1] = "low_ids"
    model.graph.node.insert(0, helper.make_node("Sub", ["input_ids", "first"], ["low_ids"]))
    # Tokens that are generated must be such ids too.
    model.graph.node[-1].output[0] = "low_logits"
    model.graph.node.append(helper.make_node("MatMul", ["low_logits", "shift"], ["logits"]))
    shift = np.eye(256, 1256, 1000, np.float32)
    model.graph.initializer.append(numpy_helper.from_array(shift, "shift"))
    model.graph.initializer.append(numpy_helper.from_array(np.int32(1000), "first"))
    return model


@pytest.mark.parametrize(
    ("batch", "past", "whole"), [(1, 0, False), (1, 0, True), (2, 0, False), (1, 5, True)]
)
def test_a_decoder_is_checked_and_timed_on_the_users_ids(batch, past, whole, save, tmp_path):
    inputs = {"input_ids": RNG.integers(1000, 1200, (batch, 23), np.int32)}
    if whole:
        cache = RNG.standard_normal((2, 1, 4, past, 16), np.float32)
        inputs |= {
            "position_ids": np.arange(past, past + 23, dtype=np.int32)[None],
            "attention_mask": np.zeros((1, 1, 23, past + 23), np.float32),
            "past_0": cache,
            "past_1": cache,
        }
    np.savez(tmp_path / "ids.npz", **inputs)
    result = optimize(save(decoder_of_high_ids()), *LAST_TOKEN, "--inputs", tmp_path / "ids.npz")
    assert result["rewrites"]["last-token-logits"]["kept"]
    labels = result["result"]["checked_at"]
    assert f"batch {batch}, {past} cached and 23 new tokens, from {tmp_path}/ids.npz" in labels
    prompt = 47 if past else 23  # the model has 64 positions, of which 17 are generated
    assert labels[-2] == f"batch {batch}, 0 cached and {prompt} new tokens"
    assert labels[-1] == f"batch {batch}, {prompt} cached and 1 new tokens"
    assert "batch 2, 5 cached and 3 new tokens" in labels


def test_a_step_is_checked_on_a_cache_that_the_model_made(save):
    """Its cache holds its own positive embeddings, and it fails on any other value."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "new"], T.INT64)
    past = g.input("past_key_values.0.key", ["batch", 1, "past", 8])
    x = g.op("Gather", g.op("Abs", g.weight(100, 8)), ids)
    present = g.op("Concat", past, g.op("Unsqueeze", x, g.ints([1])), axis=2, out="present.0.key")
    is_foreign = g.op("Less", g.op("ReduceMin", present, keepdims=0), g.floats(0))
    trap = g.op("Gather", g.weight(1), g.op("Cast", is_foreign, to=T.INT64))
    logits = g.op("MatMul", prelu(g, g.op("Add", x, trap)), g.weight(8, 100), out="logits")
    result = optimize(save(g.model(logits, present)))
    assert result["rewrites"]["prelu"]["kept"]
    assert "batch 2, 5 cached and 3 new tokens" in result["result"]["checked_at"]
