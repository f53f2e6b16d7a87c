"""The join between a trace and a model: sources, FLOPs and bytes."""

import math
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

import traces
from harness import PINNED, RELEASES, by, fails, profile, report, run
from models import slow_models as slow
from models import small_models
from models.builder import Graph


def random_products(seed):
    """Independent MatMuls, Gemms and Convs of odd sizes, with every way of laying them out."""
    g, rng, outputs = Graph(), np.random.RandomState(seed), []

    def operand(shape, constant):
        return (
            g.weight(*shape) if constant else g.input(f"x{len(g.inputs)}", [int(d) for d in shape])
        )

    for case in range(4):
        m, k, n = rng.randint(2, 40, 3)
        batch = list(rng.randint(1, 4, case % 3))
        outputs.append(
            g.op(
                "MatMul",
                operand([*batch, m, k], False),
                operand([k, n] if case % 2 else [*batch, k, n], case % 2),
            )
        )
        flip_a, flip_b = case // 2, case % 2
        a, b = (
            operand([k, m] if flip_a else [m, k], False),
            operand([n, k] if flip_b else [k, n], case > 0),
        )
        outputs.append(g.op("Gemm", a, b, g.weight(n), transA=flip_a, transB=flip_b))
        groups, size = [1, 1, 3, 20][case], [3, 1, 2, 3][case]
        into, out_of = [rng.randint(1, 30) * 4, rng.randint(1, 50)] if groups < 20 else [1, 1]
        x = operand([2, into * groups, 17, 12][: 3 if case == 2 else 4], False)
        w = g.weight(*[out_of * groups, into, size, size][: 3 if case == 2 else 4])
        outputs.append(
            g.op("Conv", x, w, group=groups, strides=[case % 2 + 1] * (1 if case == 2 else 2))
        )
    outputs.append(g.op("MatMul", operand([5, 7], False), operand([7], False)))
    return g.model(*outputs)


def counted_flops(model):
    """From ONNX's own shape inference."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        v.name: [d.dim_value for d in v.type.tensor_type.shape.dim]
        for v in [*graph.input, *graph.output]
    }
    shapes |= {w.name: list(w.dims) for w in graph.initializer}
    flops = {}
    for node in graph.node:
        a, b = (shapes[name] for name in node.input[:2])
        flipped = any(attribute.name == "transA" and attribute.i for attribute in node.attribute)
        inner = math.prod(b[1:]) if node.op_type == "Conv" else a[0 if flipped else -1]
        flops[node.name] = 2 * inner * math.prod(shapes[node.output[0]])
    return flops


@pytest.mark.parametrize(("seed", "release"), list(enumerate(RELEASES)))
def test_flops_equal_an_independent_count(seed, release, save, tmp_path):
    model, trace = random_products(seed), tmp_path / "t.json"
    live = profile(save(model), "--save-trace", trace, ort=release)
    for result in (live, report(trace, "--model", save(model))):
        rows = [row for row in result["nodes"] if row["op"] in ("MatMul", "Gemm", "Conv")]
        assert {row["sources"][0]: row["flops"] / row["calls"] for row in rows} == counted_flops(
            model
        )


def test_prepacked_weights_count_as_bytes(mlp, tmp_path):
    live = profile(mlp, "--save-trace", tmp_path / "t.json")
    for result in (live, report(tmp_path / "t.json")):
        row = by(result["ops"], "op")["MatMul"]
        assert row["bytes"] == row["calls"] * 4 * (64 * 64 + 2 * 64)


def test_verdicts_and_limits(save):
    def verdict(model):
        result = profile(save(model))
        assert result["machine"]["gflop_s"] > 0 and result["machine"]["gb_s"] > 0
        return by(result["ops"], "op")["MatMul"]["bound"]

    assert verdict(small_models.mlp(rows=512, width=512)) == "compute"
    assert verdict(slow.weight_reader(False)) == "memory"
    assert verdict(small_models.mlp(width=4)) == "overhead"


def test_an_unknown_operator_has_unknown_costs(save):
    g = Graph()
    row = profile(save(g.model(g.op("Det", g.input("x", [64, 64])))))["ops"][0]
    assert [row[field] for field in ("flops", "bytes", "gflop_s", "gb_s", "bound")] == [None] * 5


def fusible():
    g = Graph()
    x = g.op(
        "Relu",
        g.op("Conv", g.input("x", [1, 16, 8, 8]), g.weight(16, 16, 1, 1), name="conv"),
        name="relu",
    )
    x = g.op("Identity", g.op("Reshape", x, g.ints([1, 16, 64]), name="flatten"), name="nothing")
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1], name="mean"), name="centre")
    variance = g.op(
        "ReduceMean", g.op("Pow", centred, g.floats(2), name="square"), axes=[-1], name="variance"
    )
    spread = g.op("Sqrt", g.op("Add", variance, g.floats(1e-5), name="epsilon"), name="root")
    x = g.op("Mul", g.op("Div", centred, spread, name="divide"), g.weight(64), name="/norm/scale")
    return g.model(g.op("Softmax", g.op("Add", x, g.weight(64), name="shift"), name=""))


@pytest.mark.parametrize("release", RELEASES)
def test_the_users_nodes_behind_fused_ones(release, save):
    result = profile(save(fusible()), ort=release)
    sources = {row["op"]: set(row["sources"]) for row in result["nodes"]}
    assert sources["Conv"] == {"conv", "relu"} and sources["Softmax"] == {"Softmax -> Softmax_13.0"}
    norm = {
        "mean",
        "centre",
        "square",
        "variance",
        "epsilon",
        "root",
        "divide",
        "/norm/scale",
        "shift",
    }
    assert sources["LayerNormalization"] == norm
    fates = {(row["action"], row["op"]) for row in result["graph"]}
    assert fates >= {
        ("fused", "LayerNormalization"),
        ("inserted", "ReorderOutput"),
        ("removed", "Identity"),
    }
    assert not any("could not save" in note for note in result["notes"])


def test_the_counts_of_the_graph_line_add_up(save):
    model = fusible()
    out = run("profile", save(model), "--ort", PINNED, "--runs", 3).out
    before, after, fates = re.search(r"Graph +(\d+) nodes ran as (\d+)(.*?)\(", out, re.S).groups()
    signs = {"fused": -1, "removed": -1, "inserted": 1, "more": 1, "replaced": 0}
    change = sum(int(n) * signs[fate] for n, fate in re.findall(r"(\d+)\s+(\w+)", fates))
    change += int(re.search(r"into\s+(\d+)", fates)[1])
    assert int(before) == len(model.graph.node) == int(after) - change


def test_inserted_casts_and_what_is_left_unfused(save):
    assert by(profile(save(slow.fp16_on_cpu(False)))["graph"], "action")["inserted"]["op"] == "Cast"
    result = profile(save(small_models.decoder()))
    assert by(result["graph"], "action")["left unfused"]["nodes"] == 2
    assert [(a["fused"], a["head_size"], a["queries"], a["keys"]) for a in result["attention"]] == [
        (False, 16, 1, 129)
    ] * 2


def test_namesakes_in_subgraphs_get_their_own_sources(save):
    result = profile(save(small_models.nested()))
    assert {tuple(row["sources"]) for row in result["nodes"] if row["name"] == "mm"} == {("mm",)}
    assert all(row["sources"] for row in result["nodes"])


def test_the_wrong_model_is_noticed(nested_trace, mlp):
    assert "is it the model" in report(nested_trace, "--model", mlp)["notes"][0]


def test_a_corrupt_or_cyclic_model(nested_trace, mlp, save, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(mlp.read_bytes()[:999])
    fails("report", nested_trace, "--model", tmp_path / "cut.onnx", saying=["cut.onnx", "cut off"])
    g = Graph()
    model = save(g.model(g.op("Add", g.input("x", [1], T.FLOAT), "y", out="y")))
    fails("report", nested_trace, "--model", model, saying=["cycle"])


@pytest.mark.parametrize("shared", [False, True])
def test_the_work_of_fused_attention(shared, tmp_path):
    """8 query heads and 2 KV heads of size 16 meet 100 keys, which a longer cache may hold."""
    query, new = {"float": [3, 1, 128]}, {"float": [3, 1, 32]}
    past, present = ({"float": [3, 2, 512 if shared else keys, 16]} for keys in (99, 100))
    inputs = [query, new, new, past, past, {"int32": [3]}, {"int32": []}]
    events = [
        traces.node("length", "Shape", 1, 5, inputs=[{"int64": [3, 100]}]),
        traces.node(
            "a", "GroupQueryAttention", 9, 50, inputs=inputs, outputs=[query, present, present]
        ),
        traces.model_run(0, 60),
    ]
    row = report(traces.write(tmp_path / "t.json", events))["ops"][0]
    cache = 2 * 3 * 2 * 100 * 16 * 4
    assert row["flops"] == 2 * 2 * 3 * 8 * 100 * 16
    assert row["bytes"] == 2 * 3 * 128 * 4 + (1 if shared else 2) * cache
    blind = report(traces.write(tmp_path / "t.json", events[1:]))["ops"][0]
    assert (blind["bytes"] is None) == shared
