"""The rewrites `decoder-attention` and `kv-repeat`, against the models as they were."""

import random
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from harness import PINNED, data
from models import language_models, slow_models
from models.spelled_decoders import VOCABULARY, Decoder
from rewriting import assert_close, ops, optimize, outputs

NAME = "decoder-attention"


def fuse(save, name=NAME, ort=PINNED, **choices):
    path = save(Decoder(**choices).built())
    result = optimize(path, "--only", name, ort=ort)
    return path, result["out"], result["rewrites"][name], result["notes"]


def generation(path, padding, prompt):
    """The logits and caches of a prompt and three steps, each at its unpadded positions."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session, rng = ort.InferenceSession(path, options), np.random.default_rng(1)
    ports = {port.name: port.shape for port in session.get_inputs()}
    caches = {
        name: np.zeros((len(padding), shape[1], 0, shape[3]), np.float32)
        for name, shape in ports.items()
        if name.startswith("past")
    }
    names = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    results = []
    for step, fresh in enumerate([prompt, 1, 1, 1]):
        kept = np.arange(prompt + step) >= np.array(padding)[:, None]
        feeds = {
            "input_ids": rng.integers(0, VOCABULARY, (len(padding), fresh)),
            "attention_mask": kept.astype(np.int64),
            "position_ids": np.maximum(kept.cumsum(1) - 1, 0)[:, -fresh:],
        }
        logits, *presents = session.run(names, {k: feeds[k] for k in feeds if k in ports} | caches)
        caches = dict(zip(caches, presents, strict=True))
        results += [logits[kept[:, -fresh:]], *(p.swapaxes(1, 2)[kept] for p in presents)]
    return results


def assert_same_generation(out, path, padding=(2, 0, 5), prompt=13):
    assert_close(generation(out, padding, prompt), generation(path, padding, prompt))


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
        {"dynamo": True, "scale": "roots", "opset": 18},
        *map(seeded, range(6)),
    ],
    ids=str,
)
def test_each_spelling_is_fused_and_keeps_its_results(choices, save):
    path, out, rewrite, notes = fuse(save, **choices)
    assert rewrite["kept"] and rewrite["matches"] == 2, rewrite["reason"]
    counts = Counter(ops(out))
    assert counts["GroupQueryAttention"] == 2 and not counts["Softmax"] and not counts["Neg"]
    assert counts["RotaryEmbedding"] == (0 if choices.get("rotary") == "none" else 4)
    assert any("1.26" in note and "batch above 1" in note for note in notes)
    before, after = onnx.load(path).graph, onnx.load(out).graph
    assert (before.input, before.output) == (after.input, after.output)
    assert_same_generation(out, path)


@pytest.mark.parametrize("choices", [{}, {"scale": "roots", "norm": True}, {"mask": "table"}])
def test_a_layer_keeps_no_arithmetic_on_shapes(choices, save):
    one, three = (Counter(ops(fuse(save, layers=n, **choices)[1])) for n in (1, 3))
    assert not {"Shape", "Gather", "Concat", "Slice", "Expand", "Transpose"} & set(three - one)


def test_what_shows_only_beyond_the_samples_is_kept(save):
    path, out, rewrite, _ = fuse(save, window=300, rotary="long")
    assert rewrite["matches"] == 2 and "RotaryEmbedding" in ops(out)
    assert_same_generation(out, path, (0, 7), 399)


def test_a_padded_row_of_infinities_spreads_no_nan(save):
    path, out, rewrite, _ = fuse(save, hidden=-np.inf)
    assert rewrite["kept"] and np.isnan(generation(path, (2, 0), 6)[0]).any()
    guarded = save(Decoder(hidden=-np.inf, nan_guard=True).built())
    assert_same_generation(out, guarded)


@pytest.mark.parametrize("rotary", ["uneven", "swapped"])
def test_another_rotary_embedding_stays_outside(rotary, save):
    path, out, rewrite, _ = fuse(save, rotary=rotary)
    assert rewrite["kept"] and rewrite["matches"] == 2 and "RotaryEmbedding" not in ops(out)
    assert_same_generation(out, path)


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"mask": "none"}, "see later ones"),
        ({"mask": "padding"}, "see later ones"),
        ({"hidden": -30}, "see later ones"),
        ({"mask": "given"}, "need not be causal"),
        ({"mask": "by token"}, "need not be causal"),
        ({"scale": "length"}, "one positive constant"),
        ({"cut_cache": True}, "cache is cut"),
        ({"size": 12}, "multiple of 8"),
        ({"half_softmax": True}, "float32"),
        ({"interleaved_heads": True}, "no match"),
        ({"shows_scores": True, "layers": 1}, "needed elsewhere"),
        ({"ort": "1.17.3"}, "pass --ort"),
    ],
    ids=str,
)
def test_near_misses_are_declined_with_the_reason(choices, reason, save):
    path, out, rewrite, _ = fuse(save, **choices)
    assert not rewrite["matches"] and reason in rewrite["reason"]
    assert out.read_bytes() == path.read_bytes()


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
    made = data("generate", out, "--ort", release, "--threads", 1, *flags)["generation"][0]
    assert made["tokens"] == language_models.greedy_ids(onnx.load(path), prompt, 12)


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
    result = optimize(path)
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
