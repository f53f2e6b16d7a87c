"""What the attention rewrites make for CUDA, run on the CPU against the models as they were."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from decoding import fused_runs, generation, real_logits, step
from graph_fuzzing import Comparison
from models.random_layers import random_network
from models.spelled_decoders import Decoder
from models.spelled_encoders import encoder_feeds, encoder_layer
from rewriting import (
    all_nodes,
    assert_close,
    operator_counts,
    outputs,
    rewrite_unchecked,
    session,
)

EXPORTS = Path(__file__).parent.parent / "models/exports"
RUNS = [((0,), (4, 3, 1, 1)), ((0, 0), (6, 1, 3, 1)), ((2, 0, 5), (13, 1, 1))]
FLOAT16_ERROR = 0.03


def fuse(path, out=None, target="cuda-fp16"):
    only = "decoder-attention stock-attention"
    return rewrite_unchecked(path, out, only=only, target=target)


def assert_same_generation(out, path, shares_cache=False):
    for run in RUNS:
        got, expected = (
            generation(session(out), *run, shares_cache),
            generation(session(path), *run),
        )
        assert_close(real_logits(got, *run), real_logits(expected, *run), FLOAT16_ERROR)


@pytest.mark.parametrize(
    ("name", "target", "layers"),
    [
        ("optimum_llama_64", "cuda-fp16", 2),
        ("optimum_llama_64_float16", "cuda", 1),
        ("optimum_llama_64_float16", "device", 1),
        ("optimum_gemma2", "cuda-fp16", 2),
        ("optimum_gpt2", "cuda-fp16", 1),
        ("dynamo_llama_sdpa", "cuda-fp16", 1),
    ],
)
def test_a_decoder_gets_no_bias_and_keeps_its_results(name, target, layers, tmp_path):
    path = EXPORTS / f"{name}.onnx"
    out, _ = fuse(path, tmp_path / "fast.onnx", target)
    nodes = all_nodes(onnx.load(out).graph.node)
    assert [len(n.input) for n in nodes if n.op_type == "GroupQueryAttention"] == [7] * layers
    assert_same_generation(out, path)
    assert_same_generation(out, path, shares_cache=True)


@pytest.mark.parametrize(
    ("choices", "mask", "new_tokens", "is_fused"),
    [
        ({}, [[1] * 5] * 2, 5, True),
        ({}, [[1] * 5] * 2, 1, True),
        ({}, [[1] * 5], 3, True),
        ({"hidden": -1e4}, [[1] * 5], 3, True),
        ({"hidden": -np.inf, "nan_guard": True}, [[1] * 5], 3, True),
        ({"mask": "table"}, [[1] * 5], 3, True),
        ({"mask": "padding"}, [[1] * 5], 1, True),
        ({}, [[0, 0, 1, 1], [1] * 4], 1, False),
        ({}, [[1, 1, 0, 0], [1] * 4], 4, False),
        ({}, [[1, 0, 1, 1]], 1, False),
        ({"mask": "padding"}, [[1] * 5], 3, False),
        ({"hidden": -3}, [[1] * 5], 3, False),
        ({"mask": "table", "hidden": 0}, [[1] * 5], 3, False),
    ],
    ids=str,
)
def test_the_guard_passes_only_a_plain_causal_mask(choices, mask, new_tokens, is_fused, save):
    path = save(Decoder(layers=1, **choices).built())
    out, feeds = fuse(path)[0], step(mask, new_tokens)
    types = {port.name: port.type for port in session(out).get_inputs()}
    narrow = {k: v.astype(np.float16) if "float16" in types[k] else v for k, v in feeds.items()}
    assert fused_runs(out, narrow) == is_fused
    assert_close(outputs(out, narrow)[:1], outputs(path, feeds)[:1], FLOAT16_ERROR)


@pytest.mark.parametrize(
    ("choices", "target", "reason"),
    [
        ({}, "cuda", "--quality"),
        ({}, "device", "in float16"),
        ({"alibi": True}, "cuda-fp16", "ALiBi"),
    ],
    ids=str,
)
def test_what_would_be_slow_is_declined(choices, target, reason, save, monkeypatch, capfd):
    monkeypatch.setenv("SHOW_NEAR_MISSES", "1")
    out, _ = fuse(save(Decoder(**choices).built()), target=target)
    assert not operator_counts(out)["GroupQueryAttention"] and reason in capfd.readouterr().err


@pytest.mark.parametrize(
    "choices",
    [
        {"mask_shape": None},
        {"mask_shape": ["batch", 1, 1, "frames"]},
        {"mask_shape": [3, "tokens", "frames"]},
        {"mask_shape": ["batch", 1, "tokens", "frames"], "nan_guard": True},
        {"mask_shape": ["batch", 1, 1, "frames"], "by_head": True},
    ],
    ids=str,
)
def test_an_encoder_takes_its_mask_as_a_bias(choices, save):
    path = save(encoder_layer(**choices))
    out, counts = fuse(path, target="cuda")[0], operator_counts
    assert counts(out)["MultiHeadAttention"] == 1 and not counts(out)["Softmax"] + counts(out)["If"]
    hidden = -np.inf if choices.get("nan_guard") else np.finfo(np.float32).min
    for sizes in [(1, 1, 300), (3, 70, 11), (2, 16, 16)]:
        feeds = encoder_feeds(path, *sizes)
        if "mask" in feeds:
            feeds["mask"][..., 5:9] = feeds["mask"][1:2] = hidden
        assert_close(outputs(out, feeds), outputs(path, feeds))


def bias_of(path, feeds):
    """Unless it is an output, the CPU provider never rounds it to float16."""
    model = onnx.load(path)
    (fused,) = (node for node in model.graph.node if node.op_type == "MultiHeadAttention")
    model.graph.output.add(name=fused.input[5])
    return outputs(model.SerializeToString(), feeds)[-1]


@pytest.mark.parametrize("hidden", [np.finfo(np.float32).min, -1e9, -np.inf])
def test_a_query_that_sees_nothing_stays_finite_in_float16(hidden, save):
    path = save(encoder_layer(["batch", 1, 1, "frames"], nan_guard=hidden == -np.inf))
    feeds = encoder_feeds(path, 2, 8, 11)
    feeds["mask"][0, ..., 5:] = feeds["mask"][1] = hidden
    out, _ = fuse(path)
    got, expected = outputs(out, feeds)[0], outputs(path, feeds)[0]
    assert np.isfinite(got).all() and np.isfinite(bias_of(out, feeds).max(axis=-1)).all()
    assert_close([got[0]], [expected[0]], FLOAT16_ERROR)


def test_a_mask_that_may_broadcast_the_queries_is_declined(save):
    path = save(encoder_layer(["batch", 1, "rows", "frames"]))
    assert not fuse(path, target="cuda")[1]["stock-attention"]
    assert not fuse(save(encoder_layer(None)), target="device")[1]["stock-attention"]


def test_random_transformers_keep_their_results(tmp_path):
    comparison = Comparison(tmp_path, random_network, target="cuda")
    assert list(comparison.failures(range(100))) == []
    assert comparison.counts["stock-attention"] >= 10


def test_webgpu_gets_the_operator_in_float32_with_its_bias(save):
    out, _ = fuse(save(Decoder(layers=1).built()), target="webgpu")
    nodes = all_nodes(onnx.load(out).graph.node)
    assert [len(n.input) for n in nodes if n.op_type == "GroupQueryAttention"] == [11]
