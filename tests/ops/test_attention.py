"""Our operators of attention, as docs/operators.md defines them."""

import numpy as np
import pytest
from onnx import helper

from models.builder import Graph
from rewriting import assert_close, kernel_session

RNG = np.random.default_rng(0)
HEADS, KV_HEADS, SCALE = 6, 2, 0.3


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def run(op, feeds, threads=2, domain="ai.ortscope", **attributes):
    g = Graph()
    for name, array in feeds.items():
        g.input(name, None, helper.np_dtype_to_tensor_dtype(array.dtype))
    attributes = {
        "num_heads": HEADS,
        "kv_num_heads": KV_HEADS,
        "scale": SCALE,
        "softcap": 0.0,
    } | attributes
    is_plain = op.startswith("Attention")
    outputs = g.op(op, *feeds, domain=domain, outputs=1 if is_plain else 3, **attributes)
    return kernel_session(g.model(*[outputs] if is_plain else outputs), threads).run(None, feeds)


def by_head(x, size):
    return x.reshape(*x.shape[:2], x.shape[2] // size, size).transpose(0, 2, 1, 3).astype(float)


def rotated(x, cosines, sines):
    size = cosines.shape[-1]
    turned = np.concatenate([-x[..., size // 2 : size], x[..., : size // 2]], -1)
    return np.concatenate([x[..., :size] * cosines + turned * sines, x[..., size:]], -1)


def answer(op, feeds, size, softcap):
    queries, keys, values, presents = (
        by_head(feeds["queries"], size),
        feeds["keys"],
        feeds["values"],
        [],
    )
    if "Cached" in op:
        keys, values, used = by_head(keys, size), by_head(values, size), feeds["past_tokens"]
        if "Rotary" in op:
            queries, keys = (rotated(x, feeds["cosines"], feeds["sines"]) for x in (queries, keys))
        keys = np.concatenate([feeds["past_keys"][:, :, :used], keys], 2)
        values = np.concatenate([feeds["past_values"][:, :, :used], values], 2)
        for cache, past in [(keys, feeds["past_keys"]), (values, feeds["past_values"])]:
            presents.append(np.concatenate([cache, past[:, :, cache.shape[2] :]], 2))
    keys, values = (np.repeat(x, HEADS // KV_HEADS, 1) for x in (keys, values))
    scores = SCALE * queries @ keys.swapaxes(2, 3)
    scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + feeds["bias"]
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        weights /= weights.sum(-1, keepdims=True)
    output = (np.nan_to_num(weights) if "Safe" in op else weights) @ values
    output = output.transpose(0, 2, 1, 3).reshape(len(output), output.shape[2], HEADS * size)
    return [x.astype(np.float32) for x in (output, *presents)]


def feeds_for(op, batch, tokens, past, size, spare=0):
    feeds = {"queries": normal(batch, tokens, HEADS * size)}
    if "Cached" in op:
        feeds |= {name: normal(batch, tokens, KV_HEADS * size) for name in ("keys", "values")}
    for name in ("past_keys", "past_values") if "Cached" in op else ("keys", "values"):
        feeds[name] = normal(batch, KV_HEADS, past + spare * ("Cached" in op), size)
    if "Cached" in op:
        feeds["past_tokens"] = np.array(past)
    full = [batch, HEADS, tokens, past + tokens * ("Cached" in op)]
    bias = normal(*(n if RNG.random() < 0.7 or not n else 1 for n in full))
    hidden = RNG.choice([np.finfo(np.float32).min, -np.inf])
    bias[RNG.random(bias.shape) < 0.3] = hidden
    bias[:1, :, : int(bias.shape[2] > 1)] = hidden
    feeds["bias"] = bias
    if "Rotary" in op:
        shape = (RNG.choice([1, batch]), 1, tokens, RNG.choice([size, 4]))
        feeds |= {"cosines": normal(*shape), "sines": normal(*shape)}
    return feeds


def attributes_for(op, feeds, size):
    rotary = {"rotary_size": feeds["cosines"].shape[-1]} if "Rotary" in op else {}
    return {"head_size": size, "softcap": 2.0 if "Capped" in op else 0.0} | rotary


@pytest.mark.parametrize("softmax", ["", "Capped", "Safe", "CappedSafe"])
@pytest.mark.parametrize("kind", ["Attention", "CachedAttention", "RotaryCachedAttention"])
def test_the_stored_format_of_version_1(kind, softmax):
    op = kind + softmax
    for *sizes, size, spare in [
        (1, 1, 0, 64, 0),
        (3, 1, 1100, 64, 5),
        (2, 8, 509, 128, 3),
        (2, 9, 70, 80, 20),
        (1, 300, 0, 6, 0),
        (2, 40, 300, 32, 0),
        (0, 3, 4, 8, 0),
        (2, 0, 4, 8, 2),
    ]:
        feeds = feeds_for(op, *sizes, size, spare)
        attributes = attributes_for(op, feeds, size)
        got = run(op, feeds, **attributes)
        assert_close(got, answer(op, feeds, size, attributes["softcap"]), 1e-5)
        np.testing.assert_array_equal(got[0], run(op, feeds, threads=1, **attributes)[0])


@pytest.mark.parametrize("rows", [0, 3, 20])
def test_a_bias_with_more_rows_repeats_a_single_query(rows):
    op = "RotaryCachedAttention"
    feeds = feeds_for(op, 2, 1, 5, 8) | {"bias": normal(2, 1, rows, 6)}
    assert_close(run(op, feeds, **attributes_for(op, feeds, 8)), answer(op, feeds, 8, 0), 1e-5)


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"queries": normal(2, 3, 42)}, r"queries is \[2,3,42\]"),
        ({"keys": normal(2, 4, 16)}, r"keys is \[2,4,16\], and must be \[2,3,16\]"),
        ({"past_keys": normal(1, 2, 5, 8)}, r"past_keys is \[1,2,5,8\]"),
        ({"past_values": normal(2, 2, 4, 8)}, "as many tokens in the keys as in the values"),
        ({"past_tokens": np.array(6)}, "from 0 to 5"),
        ({"past_tokens": np.array(-1)}, "from 0 to 5"),
        ({"past_tokens": np.zeros(0, np.int64)}, "a scalar"),
        ({"bias": normal(2, 1, 3, 7)}, r"must broadcast to \[2,6,3,8\]"),
        ({"bias": normal(8)}, r"bias is \[8\]"),
        ({"sines": normal(2, 1, 3, 1)}, r"sines is \[2,1,3,1\]"),
        ({"kv_num_heads": 4}, "multiple of kv_num_heads"),
        ({"head_size": 0}, "head_size is 0"),
        ({"rotary_size": 10}, "rotary_size is 10"),
        ({"softcap": 1.0}, "must be 0"),
        ({"scale": 0.0}, "scale is 0"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_inputs(changes, saying):
    op = "RotaryCachedAttention"
    feeds = feeds_for(op, 2, 3, 5, 8)
    attributes = attributes_for(op, feeds, 8)
    (feeds if changes.keys() <= feeds.keys() else attributes).update(changes)
    with pytest.raises(Exception, match=saying):
        run(op, feeds, **attributes)


def group_query_feeds(lengths, tokens, room, rotary_size, size=32):
    batch = len(lengths)
    feeds = {"query": normal(batch, tokens, HEADS * size)}
    feeds |= {name: normal(batch, tokens, KV_HEADS * size) for name in ("key", "value")}
    feeds |= {name: normal(batch, KV_HEADS, room, size) for name in ("past_key", "past_value")}
    feeds["seqlens_k"] = np.array(lengths, np.int32) - 1
    feeds["total_sequence_length"] = np.array(max(lengths), np.int32)
    tables = ("cos_cache", "sin_cache") if rotary_size else ()
    return feeds | {name: normal(700, rotary_size // 2) for name in tables}


@pytest.mark.parametrize(("rotary_size", "softcap"), [(0, 0.0), (32, 0.0), (16, 3.0)])
@pytest.mark.parametrize(
    ("lengths", "tokens", "room"),
    [
        ([5], 5, 0),
        ([40, 40], 40, 64),
        ([3, 12, 7], 12, 0),
        ([301], 1, 300),
        ([20, 601, 513], 1, 620),
        ([9, 4], 1, 8),
        ([300], 30, 270),
        ([12], 3, 16),
    ],
)
def test_group_query_attention_means_what_orts_does(lengths, tokens, room, rotary_size, softcap):
    feeds, op = group_query_feeds(lengths, tokens, room, rotary_size), "GroupQueryAttention"
    stock = run(op, feeds, 1, "com.microsoft", softcap=softcap, do_rotary=int(rotary_size > 0))
    assert_close(run("Rotary" * (rotary_size > 0) + op, feeds, softcap=softcap), stock, 1e-5)


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"seqlens_k": np.array([9, 9], np.int32)}, r"seqlens_k\[0\] is 9"),
        ({"seqlens_k": np.array([8, -1], np.int32)}, r"seqlens_k\[1\] is -1"),
        ({"seqlens_k": np.array([8], np.int32)}, "must have 2 elements"),
        ({"total_sequence_length": np.array(3, np.int32)}, "a total of 3"),
        ({"cos_cache": normal(8, 16)}, "9 rows or more"),
        ({"sin_cache": normal(20, 17)}, "at most 16"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_lengths_and_tables(changes, saying):
    with pytest.raises(Exception, match=saying):
        run("RotaryGroupQueryAttention", group_query_feeds([9, 4], 1, 8, 32) | changes)
