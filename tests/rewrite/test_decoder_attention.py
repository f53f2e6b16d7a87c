"""The rewrites `decoder-attention` and `kv-repeat`, against the models as they were."""

import random
from collections import Counter

import numpy as np
import onnx
import pytest

from decoding import fused_runs, generation, step
from harness import PINNED, data
from models import language_models, slow_models
from models.spelled_decoders import Decoder
from rewriting import assert_close, operator_counts, ops, optimize, outputs, session

NAME = "decoder-attention"


def fuse(save, name=NAME, ort=PINNED, **choices):
    path = save(Decoder(**choices).built())
    result = optimize(path, "--only", name, ort=ort)
    return path, result["out"], result["rewrites"][name], result["notes"]


def assert_same_generation(out, path, *runs, shares_cache=False):
    """Each run is the padding of each row, and the number of tokens in each step."""
    for run in runs or [((2, 0, 5), (13, 1, 1)), ((0, 0), (6, 1, 3, 1)), ((0,), (4, 3, 1))]:
        assert_close(generation(session(out), *run, shares_cache), generation(session(path), *run))


def seeded(seed):
    rng = random.Random(seed)
    kv_heads = rng.choice([1, 2, 3])
    return {
        "kv_heads": kv_heads,
        "heads": kv_heads * rng.choice([1, 2, 3]),
        "size": rng.choice([8, 16, 24]),
        "opset": rng.choice([12, 14, 17]),
        "scale": rng.choice(["scores", "roots", "divided"]),
        "rotary": rng.choice(["halves", "partial", "none"]),
        "mask": rng.choice(["causal", "table"]),
        "window": rng.choice([0, 5]),
        "softcap": rng.choice([0, 1.5]),
        **{flag: rng.random() < 0.5 for flag in ("norm", "alibi", "nan_guard")},
    }


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"scale": "roots", "hidden": -np.inf, "nan_guard": True, "norm": True},
        {"kv_heads": 4, "rotary": "none", "mask": "table", "scale": "divided", "hidden": -1e4},
        {"rotary": "partial", "softcap": 1.5, "alibi": True},
        {"long_mask": True, "rows_from_mask": True},
        {"dynamo": True, "scale": "roots", "opset": 18},
        *map(seeded, range(6)),
    ],
    ids=str,
)
def test_each_spelling_is_fused_and_keeps_its_results(choices, save):
    path, out, rewrite, notes = fuse(save, **choices)
    assert rewrite["kept"] and rewrite["matches"] == 2, rewrite["reason"]
    counts = operator_counts(out)
    assert counts["GroupQueryAttention"] == 2 and not {"Softmax", "Neg"} & set(ops(out))
    assert counts["RotaryEmbedding"] == (0 if choices.get("rotary") == "none" else 4)
    assert any("1.26" in note for note in notes)
    before, after = onnx.load(path).graph, onnx.load(out).graph
    assert (before.input, before.output) == (after.input, after.output)
    assert_same_generation(out, path)
    assert_same_generation(out, path, shares_cache=True)


@pytest.mark.parametrize(
    ("mask", "new_tokens", "is_fused"),
    [
        ([[1] * 5], 5, True),
        ([[1] * 5], 3, True),
        ([[1] * 5] * 2, 5, True),
        ([[0, 0, 1, 1], [1] * 4], 1, True),
        ([[1, 1, 0, 0], [1] * 4], 4, True),
        ([[0, 0, 1, 1], [1] * 4], 4, False),
        ([[1] * 5] * 2, 3, False),
    ],
)
def test_the_guard_takes_the_fused_operator_where_it_can(mask, new_tokens, is_fused, save):
    path, out, _, _ = fuse(save, layers=1)
    feeds = step(mask, new_tokens)
    assert fused_runs(out, feeds) == is_fused
    assert_close(outputs(out, feeds), outputs(path, feeds))


@pytest.mark.parametrize(
    "choices",
    [
        {"mask": "none"},
        {"mask": "padding"},
        {"mask": "by token"},
        {"hidden": -3},
        {"cut_cache": True},
    ],
    ids=str,
)
def test_what_is_not_causal_keeps_its_results(choices, save):
    path, out, rewrite, _ = fuse(save, **choices)
    assert rewrite["kept"] and rewrite["matches"] == 2
    assert_same_generation(out, path)


def test_a_cache_is_shared_only_if_a_short_mask_fails(save):
    assert not any("one buffer" in note for note in fuse(save, mask="none")[3])
    path, out, _, notes = fuse(save, layers=1)
    assert any("one buffer" in note for note in notes)
    feeds = step([[1] * 9], 1) | {"attention_mask": np.array([[1]])}
    assert_close(outputs(out, feeds), outputs(path, feeds))


def test_a_fused_model_is_not_fused_again(save):
    out = fuse(save)[1]
    again = optimize(out, "--only", NAME, out=out.with_name("again.onnx"))
    assert not again["rewrites"][NAME]["matches"]


@pytest.mark.parametrize("choices", [{}, {"scale": "roots", "norm": True}, {"mask": "table"}])
def test_a_layer_keeps_no_arithmetic_on_shapes(choices, save):
    two, four = (Counter(ops(fuse(save, layers=n, **choices)[1])) for n in (2, 4))
    assert not {"Shape", "Gather", "Concat", "Slice", "Expand", "Transpose"} & set(four - two)


def test_what_shows_only_beyond_the_samples_is_kept(save):
    path, out, rewrite, _ = fuse(save, window=300, rotary="long")
    assert rewrite["matches"] == 2 and operator_counts(out)["RotaryEmbedding"]
    assert_same_generation(out, path, ((0, 7), (399, 1, 1, 1)), ((0,), (399, 1, 1, 1)))


def test_a_padded_row_of_infinities_gives_what_it_gave(save):
    path, out, rewrite, _ = fuse(save, hidden=-np.inf)
    assert rewrite["kept"] and np.isnan(generation(session(path), (2, 0), [6])[0]).any()
    assert_same_generation(out, path)


@pytest.mark.parametrize("rotary", ["uneven", "swapped"])
def test_another_rotary_embedding_stays_outside(rotary, save):
    path, out, rewrite, _ = fuse(save, rotary=rotary)
    assert rewrite["kept"] and rewrite["matches"] == 2
    assert not operator_counts(out)["RotaryEmbedding"]
    assert_same_generation(out, path)


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"scale": "length"}, "one positive constant"),
        ({"size": 12}, "multiple of 8"),
        ({"half_softmax": True}, "float32"),
        ({"interleaved_heads": True}, "no match"),
        ({"shows_scores": True, "layers": 1}, "needed elsewhere"),
    ],
    ids=str,
)
def test_near_misses_are_declined_with_the_reason(choices, reason, save):
    path, out, rewrite, _ = fuse(save, **choices)
    assert not rewrite["matches"] and reason in rewrite["reason"]
    assert out.read_bytes() == path.read_bytes()


def test_an_old_release_declines(save):
    rewrite = fuse(save, ort="1.17.3")[2]
    assert not rewrite["kept"] and "1.22" in rewrite["reason"]


@pytest.mark.parametrize(
    ("choices", "fused", "release"),
    [
        ({}, 2, PINNED),
        ({"window": 6, "alibi": True, "softcap": 2}, 2, "1.26.0"),
        ({"mask_input": False}, 2, PINNED),
        ({"shows_scores": True}, 1, PINNED),
    ],
)
def test_generate_gives_the_same_tokens(choices, fused, release, save):
    path, out, rewrite, _ = fuse(save, **choices)
    assert rewrite["kept"] and rewrite["matches"] == fused
    prompt = [3, 14, 15, 92, 65]
    flags = ["--prompt-ids", ",".join(map(str, prompt)), "--new-tokens", 12, "--runs", 1]
    made_report = data("generate", out, "--ort", release, "--threads", 1, *flags)
    made = made_report["generation"][0]
    assert made["tokens"] == language_models.greedy_ids(onnx.load(path), prompt, 12)
    assert made_report["model"]["shared_cache"] == (fused == 2 and "mask_input" not in choices)


def test_a_mask_may_still_be_longer_than_the_cache(save):
    path, out, rewrite, _ = fuse(save, long_mask=True, layers=1)
    cache = np.random.default_rng(0).standard_normal((1, 2, 4, 16), np.float32)
    feeds = {
        "input_ids": np.array([[7, 9]]),
        "attention_mask": np.array([[0, 1, 1, 1, 1, 1, 0, 0, 0]]),
        "position_ids": np.array([[3, 4]]),
        "past_key_values.0.key": cache,
        "past_key_values.0.value": -cache,
    }
    assert rewrite["kept"]
    assert_close(outputs(out, feeds), outputs(path, feeds))


def test_repeated_heads_without_a_decoder(save):
    path, rng = save(slow_models.kv_repeat(False)), np.random.default_rng(0)
    result = optimize(path, "--kernels", "off")
    assert result["rewrites"]["kv-repeat"]["matches"] == 2 and "Expand" not in ops(result["out"])
    shapes = {"q": (1, 8, 1, 64), "k": (1, 2, 2048, 64), "v": (1, 2, 2048, 64)}
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    assert_close(outputs(result["out"], feeds), outputs(path, feeds))


@pytest.mark.parametrize(
    ("choices", "matches"),
    [({"mask": "padding", "scale": "roots", "heads": 6}, 4), ({"interleaved_heads": True}, 0)],
)
def test_repeated_heads_in_a_decoder(choices, matches, save):
    path, out, rewrite, _ = fuse(save, "kv-repeat", **choices)
    assert rewrite["matches"] == matches and ("Expand" in ops(out)) != rewrite["kept"]
    assert_same_generation(out, path)
