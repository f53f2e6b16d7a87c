"""The rewrite `fused-attention`, with our library and without, against the models as they were."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from decoding import generation
from graph_fuzzing import Comparison, session_options
from harness import PINNED, data
from models import language_models
from models.spelled_decoders import Decoder
from models.spelled_encoders import encoder_feeds, encoder_layer
from rewriting import assert_close, assert_same_outputs, operator_counts, optimize, session, stems

NAME = "fused-attention"
RUNS = [((2, 0, 5), (13, 1, 1)), ((0, 0), (6, 1, 15, 1)), ((0,), (4, 3, 1))]


def fuse(save, model, ort=PINNED):
    path = save(model)
    result = optimize(path, "--only", NAME, ort=ort)
    return path, result["out"], result["rewrites"][NAME], result["notes"]


def assert_same_generation(out, path, runs=RUNS, shares_cache=False):
    original, fused = session(path), [session(out), session(out, library=True)]
    for run in runs:
        expected = generation(original, *run)
        for model in fused:
            assert_close(generation(model, *run), expected)
            if shares_cache:
                assert_close(generation(model, *run, shares_cache=True), expected)


@pytest.mark.parametrize(
    ("choices", "op"),
    [
        ({}, "RotaryCachedAttention"),
        (
            {"scale": "roots", "hidden": -np.inf, "nan_guard": True, "norm": True},
            "RotaryCachedAttentionSafe",
        ),
        ({"kv_heads": 4, "rotary": "none", "mask": "table", "scale": "divided"}, "CachedAttention"),
        ({"rotary": "partial", "softcap": 1.5, "alibi": True}, "RotaryCachedAttentionCapped"),
        ({"long_mask": True, "rows_from_mask": True, "window": 5}, "RotaryCachedAttention"),
        ({"dynamo": True, "scale": "roots", "opset": 18, "kv_heads": 1}, "RotaryCachedAttention"),
        ({"opset": 12, "size": 12, "hidden": -1e4}, "RotaryCachedAttention"),
        ({"hidden": -np.inf}, "RotaryCachedAttention"),
        ({"mask": "padding", "hidden": -3}, "RotaryCachedAttention"),
        ({"rotary": "swapped"}, "CachedAttention"),
    ],
    ids=str,
)
def test_each_spelling_is_fused_and_keeps_its_results(choices, op, save):
    path, out, rewrite, notes = fuse(save, Decoder(**choices).built())
    assert rewrite["kept"] and rewrite["matches"] == 2, rewrite["reason"]
    counts = operator_counts(out)
    assert counts[op] == 2 and not counts["Softmax"] and not counts["If"]
    before, after = onnx.load(path).graph, onnx.load(out).graph
    assert (before.input, before.output) == (after.input, after.output)
    assert any("one buffer" in note for note in notes)
    assert_same_generation(out, path, shares_cache=True)


@pytest.mark.parametrize(
    ("choices", "op"),
    [({"mask": "none"}, "RotaryCachedAttention"), ({"cut_cache": True}, "Attention")],
    ids=str,
)
def test_a_cache_that_cannot_be_shared(choices, op, save):
    path, out, rewrite, notes = fuse(save, Decoder(**choices).built())
    assert rewrite["kept"] and operator_counts(out)[op] == 2
    assert not any("one buffer" in note for note in notes)
    assert_same_generation(out, path)


def test_a_long_context(save):
    path, out, _, _ = fuse(save, Decoder(window=300, rotary="long").built())
    assert_same_generation(out, path, [((0, 270), (399, 1, 1, 130, 1))], shares_cache=True)


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"scale": "length"}, "one positive constant"),
        ({"half_softmax": True}, "float32"),
        ({"mask": "table", "hidden": -1e4}, "not low enough"),
        ({"shows_scores": True, "layers": 1}, "needed elsewhere"),
    ],
    ids=str,
)
def test_near_misses_are_declined_with_the_reason(choices, reason, save):
    path, out, rewrite, _ = fuse(save, Decoder(**choices).built())
    assert not rewrite["matches"] and reason in rewrite["reason"]
    assert out.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("mask_shape", [None, ["batch", 1, 1, "frames"], [3, "tokens", "frames"]])
def test_attention_without_a_cache(mask_shape, save):
    path, out, rewrite, _ = fuse(save, encoder_layer(mask_shape))
    assert rewrite["kept"] and stems(out)["TokenAttention"] == 1
    for sizes in [(1, 1, 300), (3, 70, 11)]:
        assert_same_outputs(out, path, encoder_feeds(path, *sizes))


def test_a_rewrite_that_is_not_applied_leaves_no_assumption(save):
    """Only the shape of the attention is used, which needs no attention if the names are true."""

    def finish(g, y):
        total = g.op("Add", y, g.input("offset", ["batch", "tokens", 24]))
        filled = g.op("Expand", g.input("fill", [24]), g.op("Shape", total))
        return g.op("PRelu", filled, g.floats([0.25]))

    path = save(encoder_layer(None, finish))
    result = optimize(path, "--only", f"{NAME},prelu")
    assert result["rewrites"]["prelu"]["kept"] and not result["rewrites"][NAME]["kept"]
    rewritten, original = (
        Comparison.load(model, session_options()) for model in (result["out"], path)
    )
    rng = np.random.default_rng(0)
    for own, other in [(1, 3), (3, 1)]:
        shapes = {"x": (own, 2, 24), "memory": (own, 5, 24), "offset": (other, 2, 24), "fill": 24}
        feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        assert_close(rewritten.run(None, feeds), original.run(None, feeds))


def grouped(rotary=False, packed=False, **attributes):
    model = language_models.grouped()
    graph, nodes = model.graph, []
    angles = np.arange(512)[:, None] * 0.9 ** np.arange(language_models.SIZE // 2)
    for name, table in [("cos", np.cos(angles)), ("sin", np.sin(angles))][: 2 * rotary]:
        graph.initializer.append(numpy_helper.from_array(table.astype(np.float32), name))
    for node in graph.node:
        if node.op_type == "GroupQueryAttention":
            node.input.extend(["cos", "sin"] if rotary else [])
            for name, value in (attributes | {"do_rotary": int(rotary)}).items():
                node.attribute.append(helper.make_attribute(name, value))
            if packed:
                nodes.append(
                    helper.make_node("Concat", node.input[:3], [f"{node.name}.qkv"], axis=2)
                )
                node.input[:3] = [f"{node.name}.qkv", "", ""]
        nodes.append(node)
    model.graph.CopyFrom(
        helper.make_graph(nodes, "g", graph.input, graph.output, graph.initializer)
    )
    return model


@pytest.mark.parametrize(
    ("choices", "op"),
    [
        ({}, "GroupQueryAttention"),
        ({"rotary": True, "packed": True, "local_window_size": -1}, "RotaryGroupQueryAttention"),
        ({"rotary": True, "softcap": 2.0, "scale": 0.4}, "RotaryGroupQueryAttention"),
    ],
    ids=str,
)
def test_group_query_attention_becomes_ours(choices, op, save):
    path, out, rewrite, _ = fuse(save, grouped(**choices))
    ours = [node.op_type for node in onnx.load(out).graph.node if node.domain == "ai.ortscope"]
    assert rewrite["kept"] and ours == [op] * 2
    assert_same_generation(out, path, [((0, 0), (30, 1, 1)), ((0,), (4, 3, 1))], shares_cache=True)


@pytest.mark.parametrize("attribute", ["local_window_size", "rotary_interleaved", "smooth_softmax"])
def test_group_query_attention_with_more_to_it_stays(attribute, save):
    rewrite = fuse(save, grouped(rotary=True, **{attribute: 1}))[2]
    assert not rewrite["matches"] and attribute in rewrite["reason"]


@pytest.mark.parametrize("release", ["1.17.3", "1.24.3"])
def test_other_releases_pass_the_check_with_the_library_and_without(release, save):
    rewrite = fuse(save, Decoder(layers=1).built(), ort=release)[2]
    assert rewrite["kept"], rewrite["reason"]


@pytest.mark.parametrize("make", [lambda: Decoder().built(), lambda: grouped(rotary=True)])
def test_generate_shares_the_cache_and_gives_the_same_tokens(make, save):
    path, out, _, _ = fuse(save, make())
    prompt = [3, 14, 15, 92, 65]
    flags = ["--prompt-ids", ",".join(map(str, prompt)), "--new-tokens", 12, "--runs", 1]
    report = data("generate", out, "--ort", PINNED, "--threads", 1, *flags)
    assert report["model"]["shared_cache"]
    assert report["generation"][0]["tokens"] == language_models.greedy_ids(
        onnx.load(path), prompt, 12
    )
    again = optimize(out, "--only", NAME, out=out.with_name("again.onnx"))
    assert not again["rewrites"][NAME]["matches"]
