"""`fusion-available` on live profiles: the patterns, their near misses, and the cure."""

import shlex

import pytest

from harness import PINNED, SWIFTSHADER, WEBGPU, data, finding, profile
from models.builder import Graph
from models.deformable_models import Spec, attention
from rewriting import optimize

RULE = "fusion-available"
SHAPE = [1, 64, 32, 64]


def swiglu(split=False):
    g = Graph()
    if split:
        gate, up = g.op("Split", g.input("x", SHAPE), axis=-1, outputs=2)
    else:
        gate, up = g.input("gate", SHAPE), g.input("up", SHAPE)
    return g.model(g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up))


def split_swiglu():
    return swiglu(split=True)


def deformable():
    return attention(Spec(levels=((16, 16), (8, 8)), queries=200, depth=32))


def squeeze_excite():
    g = Graph()
    x = g.input("x", SHAPE)
    return g.model(g.op("Mul", x, g.op("Sigmoid", g.op("GlobalAveragePool", x))))


def silu():
    g = Graph()
    x = g.input("x", SHAPE)
    return g.model(g.op("Mul", x, g.op("Sigmoid", x)))


def warp(summed=False):
    """An image is resampled and masked, as in optical flow."""
    g = Graph()
    y = g.op("GridSample", g.input("x", [1, 8, 32, 32]), g.input("grid", [1, 32, 32, 2]))
    y = g.op("Mul", y, g.input("mask", [1, 1, 32, 32]))
    return g.model(g.op("ReduceSum", y, g.ints([1])) if summed else y)


def correlation():
    return warp(summed=True)


@pytest.mark.parametrize(
    ("make", "op", "words"),
    [
        (swiglu, "Mul", "gated activation"),
        (split_swiglu, "Split", "gated activation"),
        (deformable, "GridSample", "deformable attention"),
    ],
)
def test_it_fires_until_the_model_is_optimized(make, op, words, save):
    path = save(make())
    found = finding(profile(path, runs=10), RULE)
    assert op in found["ops"] and words in found["message"] and "ortscope optimize" in found["fix"]
    assert not finding(profile(optimize(path)["out"], runs=10), RULE)


def test_the_fix_repeats_the_conditions_of_the_measurement(save, tmp_path):
    flags = ["--config", "session.disable_prepacking=1", "--config", "a=it's"]
    found = finding(profile(save(swiglu()), *flags, "--top", 3, runs=10), RULE)
    words = shlex.split(found["fix"].splitlines()[-1])
    assert words[4:] == ["--ort", PINNED, "--threads", "1", *flags]
    assert data(*words[1:], "--keep-all", "--runs", 1, cwd=tmp_path)["result"]["ops_library"]


def test_a_silu_that_is_spelled_out_gates_too(save):
    found = finding(profile(save(swiglu()), "--opt-level", "none", runs=10), RULE)
    assert len(found["nodes"]) == 3


@pytest.mark.parametrize("level", ["all", "none"])
@pytest.mark.parametrize("make", [squeeze_excite, silu, warp, correlation])
def test_near_misses(make, level, save):
    found = finding(profile(save(make()), "--opt-level", level, runs=10), RULE)
    assert not found or found["remedy"]["name"] == "fused-elementwise"


@pytest.mark.skipif(not SWIFTSHADER, reason="needs SwiftShader")
@pytest.mark.parametrize("make", [swiglu, deformable])
def test_not_on_a_device(make, save):
    path = save(make())
    assert not finding(profile(path, *WEBGPU), RULE)
    result = optimize(path, *WEBGPU)
    reasons = [row["reason"] for row in result["rewrites"].values() if row["matches"]]
    assert reasons and all("run on the CPU" in reason for reason in reasons)
    assert result["out"].read_bytes() == path.read_bytes()
