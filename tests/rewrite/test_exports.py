"""`optimize` on real exports, judged at sizes that it never saw."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from decoding import generation
from models.fused import normal
from rewriting import assert_close, assert_same_outputs, operator_counts, optimize, session

EXPORTS = Path(__file__).parent.parent / "models/exports"
WIDTH, HEAD_SIZE, PIXELS = 16, 8, 42

# How many layers have their attention fused, how many their gated activation, and how many
# RotaryEmbedding nodes result.
DECODERS = {
    "optimum_llama_sdpa": (2, 2, 4),
    "optimum_llama_eager": (1, 1, 2),
    "optimum_llama_64": (2, 2, 4),
    "optimum_qwen3": (1, 1, 2),
    "optimum_gemma2": (2, 2, 4),
    "optimum_phi": (1, 0, 2),
    "optimum_gpt2": (1, 0, 0),
    "torchscript_llama_sdpa": (1, 1, 2),
    "torchscript_llama_eager": (1, 1, 2),
    "dynamo_llama_sdpa": (1, 1, 2),
    "dynamo_llama_eager": (1, 1, 2),
    "dynamo_llama_raw": (1, 1, 2),
}
GATED = [
    "torchscript_gated",
    "torchscript_gated_float16",
    "torchscript_gated_functions",
    "dynamo_gated",
    "dynamo_gated_raw",
]
PRELU = ["torchscript_prelu", "torchscript_prelu_listed_weights", "dynamo_prelu"]
# The last two sizes of the reference points.
DEFORMABLE = {
    "torchscript_deformable_detr": (2, 2),
    "dynamo_deformable_detr": (2, 2),
    "torchscript_rt_detr": (1, 4),
    "torchscript_rt_detr_v2": (1, 4),
}
MERGED = "optimum_t5_merged"
FOR_DEVICES = "optimum_llama_64_float16"  # in test_device_attention.py


@pytest.fixture
def rewrite(tmp_path):
    """Gives the export, its optimized form, and the number of matches of each kept rewrite."""

    def run(name, *flags):
        path = EXPORTS / f"{name}.onnx"
        result = optimize(path, *flags, out=tmp_path / "fast.onnx")
        onnx.checker.check_model(result["out"])
        kept = {row["name"]: row["matches"] for row in result["rewrites"].values() if row["kept"]}
        return path, result["out"], kept

    return run


def test_every_export_is_tested():
    tested = {*DECODERS, *GATED, *PRELU, *DEFORMABLE, MERGED, FOR_DEVICES}
    assert {path.stem for path in EXPORTS.glob("*.onnx")} == tested


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("kernels", ["on", "off"])
def test_a_decoder(name, kernels, rewrite):
    path, out, kept = rewrite(name, "--kernels", kernels)
    attention, gated, rotary = DECODERS[name]
    counts = operator_counts(out)
    if kernels == "on":
        assert (kept["fused-attention"], kept.get("gated-activation", 0)) == (attention, gated)
        ours = "RotaryCachedAttention" if rotary else "CachedAttention"
        assert sum(counts[op] for op in counts if op.startswith(ours)) == attention
        assert not counts["Softmax"]
    else:
        assert kept["decoder-attention"] == counts["GroupQueryAttention"] == attention
        assert counts["RotaryEmbedding"] == rotary
    original, optimized = session(path), [session(out), session(out, library=True)]
    for padding, chunks in [
        ([0], [1, 1, 7, 1]),
        ([0], [301, 1]),
        ([2, 0, 5, 12, 0], [13, 1, 1]),
        ([0, 0], [6, 5, 1]),
        ([3, 0], [9, 4, 1]),
    ]:
        expected = generation(original, padding, chunks)
        for model in optimized:
            assert_close(generation(model, padding, chunks), expected)
            if chunks[0] > 1:
                assert_close(generation(model, padding, chunks, shares_cache=True), expected)


def test_both_branches_of_a_merged_decoder(rewrite):
    path, out, kept = rewrite(MERGED)
    assert kept.get("gated-activation") == operator_counts(out)["GatedGeluTanh"] == 2
    assert kept["fused-attention"] == 4 and operator_counts(out)["CachedAttention"] == 1
    for batch, past, new_tokens, source in [(1, 0, 1, 9), (3, 0, 4, 11), (3, 5, 1, 11)]:
        feeds = {
            "input_ids": np.arange(batch * new_tokens).reshape(batch, -1),
            "encoder_hidden_states": normal(batch, source, WIDTH),
            "encoder_attention_mask": 1 * (np.arange(source) < source - np.c_[:batch]),
            "use_cache_branch": np.array([past > 0]),
        }
        for side, length in [("decoder", past), ("encoder", source)]:
            cache = normal(2, batch, 2, length, HEAD_SIZE)
            feeds[f"past_key_values.0.{side}.key"], feeds[f"past_key_values.0.{side}.value"] = cache
        assert_same_outputs(out, path, feeds)


@pytest.mark.parametrize("name", GATED)
def test_gated_activations_of_chunks(name, rewrite):
    path, out, kept = rewrite(name)
    dtype, suffix, tolerance = (
        (np.float16, "Fp16", 5e-3) if "16" in name else (np.float32, "", 1e-5)
    )
    assert kept.get("gated-activation") == 3
    counts = operator_counts(out)
    for layout, activation in [("First", "Silu"), ("Second", "Gelu"), ("First", "GeluTanh")]:
        assert counts[f"{layout}HalfGated{activation}{suffix}"] == 1
    assert not counts["Slice"] and not counts["Split"] and not counts["SplitToSequence"]
    for batch, tokens in [(1, 1), (5, 37)]:
        assert_same_outputs(out, path, {"x": normal(batch, tokens, WIDTH, dtype=dtype)}, tolerance)


def test_float16_computed_in_float32(rewrite):
    path, out, kept = rewrite("torchscript_gated_float16", "--allow", "fp16-to-fp32")
    assert kept.get("fp16-to-fp32") and kept.get("gated-activation")
    assert_same_outputs(out, path, {"x": normal(5, 37, WIDTH, dtype=np.float16)}, 1e-2)


@pytest.mark.parametrize("name", PRELU)
def test_prelu(name, rewrite):
    path, out, kept = rewrite(name)
    assert kept.get("prelu") == 2 and not operator_counts(out)["PRelu"]
    assert kept.get("listed-weights") == (6 if "listed" in name else None)
    assert [port.name for port in onnx.load(out).graph.input] == ["x"]
    for shape in [(1, 3, 3, 3), (5, 3, 11, 6)]:
        assert_same_outputs(out, path, {"x": normal(*shape)}, 1e-5)


@pytest.mark.parametrize("name", DEFORMABLE)
def test_deformable_attention(name, rewrite):
    path, out, kept = rewrite(name)
    counts = operator_counts(out)
    assert kept.get("deformable-attention") == counts["DeformableAttention2"] == 1
    assert not counts["GridSample"]
    rng = np.random.default_rng(0)
    for batch, queries in [(1, 1), (5, 37)]:
        feeds = {
            "queries": normal(batch, queries, WIDTH),
            "pixels": normal(batch, PIXELS, WIDTH),
            "reference": rng.random((batch, queries, *DEFORMABLE[name]), np.float32),
        }
        assert_same_outputs(out, path, feeds)
