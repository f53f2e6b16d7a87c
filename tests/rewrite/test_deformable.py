"""The rewrite that fuses deformable attention, and its operator."""

import dataclasses

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper

from harness import PINNED
from models.builder import Graph
from models.deformable_models import MISSES, Spec, attention
from rewriting import OPS_LIBRARY, assert_close, ops, optimize, outputs, rewrite_unchecked

NAME = "deformable-attention"
ISAS = ["scalar", "avx2", "avx512"]


def fuse(spec, save, release=PINNED):
    path = save(attention(spec))
    sizes = {"q": spec.queries}
    for i, (height, width) in enumerate(spec.levels):
        sizes |= {f"h{i}": height, f"w{i}": width}
    flags = [f"--dim={name}={size}" for name, size in sizes.items() if spec.dynamic]
    result = optimize(path, "--only", NAME, *flags, ort=release)
    return path, result["out"], result["rewrites"][NAME]


def assert_same(spec, path, out, rng):
    """At other sizes than `optimize` saw, where the model allows."""
    if spec.dynamic:
        levels = rng.integers(1, 12, (len(spec.levels), 2)).tolist()
        spec = dataclasses.replace(spec, batch=3, queries=int(rng.integers(1, 40)), levels=levels)
    feeds = spec.feeds(rng)
    expected = outputs(path, feeds)
    for library in (False, True):
        assert_close(
            outputs(out, feeds, library), expected, 1e-5 if spec.dtype == np.float32 else 3e-3
        )


@pytest.mark.parametrize(
    ("spec", "release"),
    [
        (Spec(split=True), PINNED),
        (Spec(dynamic=True, reference=2, casts=True, opset=16), "1.17.3"),
        (Spec(reference=4, batch=2), "1.17.3"),
        (Spec(dynamic=True, reference=4, flat=True, opset=21), PINNED),
        (Spec(dynamic=True, dtype=np.float16, reference=2), PINNED),
        (Spec(dtype=np.float16), "1.17.3"),
        (Spec(levels=[(3, 2)] * 8, reference=2, flat=True, points=5), PINNED),
        (Spec(levels=[(4, 4)], heads=1, points=1, reference=2), PINNED),
    ],
)
def test_exports_become_one_node(spec, release, save):
    path, out, rewrite = fuse(spec, save, release)
    assert rewrite["kept"] and rewrite["matches"] == 1, rewrite["reason"]
    assert not {"GridSample", "Transpose", "ReduceSum"} & set(ops(out))
    (node,) = [node for node in onnx.load(out).graph.node if node.domain]
    assert node.op_type == f"DeformableAttention{len(spec.levels)}" and NAME in node.name
    if spec.dtype == np.float32 and spec.heads > 1:
        assert node.input[2] == "offsets"
        assert (
            sum("offsets" in n.input and n.op_type != "Shape" for n in onnx.load(out).graph.node)
            == 1
        )
    assert_same(spec, path, out, np.random.default_rng(0))


def random_spec(rng, miss):
    least = 2 if miss else 1
    return Spec(
        levels=rng.integers(least, 9, (rng.integers(least, 6), 2)).tolist(),
        **{name: int(rng.integers(least, 5)) for name in ("batch", "queries", "heads", "points")},
        **{name: bool(rng.integers(2)) for name in ("dynamic", "flat", "split", "casts")},
        depth=int(rng.integers(least, 40)),
        reference=int(rng.choice([0, 2, 4])),
        opset=int(rng.integers(16, 22)),
        miss=miss,
    )


@pytest.mark.parametrize(("seed", "miss"), list(enumerate([*MISSES, *[""] * 12])))
def test_random_graphs_and_near_misses(seed, miss, save):
    rng = np.random.default_rng(seed)
    spec = random_spec(rng, miss)
    path, out, rewrite = fuse(spec, save)
    assert rewrite["kept"] == (not miss), (spec, rewrite["reason"])
    if miss:
        assert MISSES[miss] in rewrite["reason"] and out.read_bytes() == path.read_bytes()
    else:
        assert_same(spec, path, out, rng)


def run_operator(feeds, count=None, threads=1):
    g = Graph()
    for name, array in feeds.items():
        g.input(name, None, helper.np_dtype_to_tensor_dtype(array.dtype))
    y = g.op(f"DeformableAttention{count or len(feeds['levels'])}", *feeds, domain="ai.ortscope")
    model = g.model((y, g.inputs[0].type.tensor_type.elem_type))
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.register_custom_ops_library(str(OPS_LIBRARY))
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def operands(rng, depth=4, points=2, levels=((3, 5), (2, 2)), queries=3, dtype=np.float32):
    per_head = (2, queries, 3, len(levels), points)
    feeds = {
        "value": rng.standard_normal((2, sum(h * w for h, w in levels), 3, depth)),
        "levels": np.array(levels),
        "offsets": rng.uniform(-1, 1, (*per_head, 2)),
        "scale": rng.uniform(0.5, 1, (len(levels), points, 1)),
        "shift": rng.uniform(-1, 1, (2, queries, 1, len(levels), 1, 2)),
        "weights": rng.uniform(0, 1, per_head),
    }
    return {k: v if k == "levels" else v.astype(dtype) for k, v in feeds.items()}


@np.errstate(all="ignore")
def definition(feeds):
    value, levels, offsets, scale, shift, weights = (v.astype(np.float64) for v in feeds.values())
    n, _, m, _ = np.indices((*offsets.shape[:3], offsets.shape[4]))
    total, first = 0, 0
    for level, (h, w) in enumerate(levels.astype(int)):
        at = (((offsets * scale + shift)[:, :, :, level] + 1) * [w, h] - 1) / 2
        for corner in np.ndindex(2, 2):
            place = np.floor(at) + corner
            inside = ((place >= 0) & (place < [w, h])).all(-1, keepdims=True)
            pixel = first + np.where(inside, place, 0).astype(int) @ [1, w]
            share = (1 - abs(at - place)).prod(-1) * weights[:, :, :, level]
            total += (np.where(inside, value[n, pixel, m], 0) * share[..., None]).sum(3)
        first += h * w
    return total.reshape(*offsets.shape[:2], -1).astype(feeds["value"].dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("isa", ISAS)
def test_kernel_at_every_tail(isa, dtype, monkeypatch):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    rng = np.random.default_rng(0)
    for depth in range(1, 70):
        levels = rng.integers(1, 7, (1 + depth // 35, 2))
        feeds = operands(rng, depth, depth * 11 % 35 + 1, levels, dtype=dtype)
        assert_close(
            [run_operator(feeds)], [definition(feeds)], 1e-5 if dtype == np.float32 else 1e-3
        )


@pytest.mark.parametrize("isa", ISAS)
def test_wild_locations_and_values(isa, monkeypatch):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    rng = np.random.default_rng(1)
    feeds = operands(rng, 33, queries=700)
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 1e6]
    feeds["offsets"].flat[::37] = rng.choice(wild, len(feeds["offsets"].flat[::37]))
    feeds["value"][0, 0, :, :2] = np.inf, np.nan
    got = run_operator(feeds, threads=2)
    assert 0.05 < np.isnan(got).mean() < 0.5
    assert_close([got], [definition(feeds)], 1e-5)


def test_no_queries():
    assert run_operator(operands(np.random.default_rng(0), queries=0)).shape == (2, 0, 12)


@pytest.mark.parametrize(
    ("name", "wrong", "saying"),
    [
        ("value", (2, 19, 12), r"value is \[2,19,12\]"),
        ("value", (2, 18, 3, 4), "the levels have 19 pixels, but value has 18"),
        ("value", (1, 19, 3, 4), r"must be \[1,queries,3,2,points,2\]"),
        ("value", (2, 19, 2, 4), r"must be \[2,queries,2,2,points,2\]"),
        ("levels", [[19, 1]], r"levels is \[1,2\], and must be \[2,2\]"),
        ("levels", [[-3, -5], [2, 2]], "levels holds -3"),
        ("levels", [[2**32, 2**32], [19, 1]], "levels holds 4294967296"),
        ("offsets", (), r"offsets is \[\]"),
        ("offsets", (2, 3, 3, 2, 2, 3), "offsets is"),
        ("offsets", (2, 3, 3, 5, 2), "offsets is"),
        ("weights", (2, 3, 3, 2, 1), "weights is"),
        ("weights", (2, 2, 3, 4), "weights is"),
        ("scale", (3,), "scale is"),
        ("scale", (1,) * 7, "scale is"),
        ("shift", (3, 1, 1, 1), "shift is .* alike for all heads"),
    ],
)
def test_bad_inputs_are_named(name, wrong, saying):
    feeds = operands(np.random.default_rng(0))
    feeds[name] = np.array(wrong) if name == "levels" else np.zeros(wrong, np.float32)
    with pytest.raises(Exception, match=saying):
        run_operator(feeds, 2)


@pytest.mark.parametrize("reference", [0, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_large_picture_is_sampled_head_by_head(reference, dtype, save):
    sizes = {"levels": ((60, 50), (20, 25)), "batch": 2, "queries": 3600, "heads": 8, "depth": 40}
    spec = Spec(**sizes, points=4, reference=reference, dtype=dtype)
    path = save(attention(spec))
    out, matches = rewrite_unchecked(path, only=NAME)
    feeds = spec.feeds(np.random.default_rng(0))
    assert matches[NAME]
    assert_close(
        outputs(out, feeds, True), outputs(out, feeds), 1e-5 if dtype == np.float32 else 0.05
    )
