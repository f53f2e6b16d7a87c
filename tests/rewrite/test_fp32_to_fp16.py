"""Which nodes go to float16. ORT's CPU provider computes most of them in float32 inside, so where
the range matters the answer comes from ONNX's reference evaluator, which rounds at every node."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import graph_fuzzing
from models.builder import Graph, loop
from models.folders import EXPORTS
from models.random_graphs import random_graph
from rewriting import (
    all_nodes,
    assert_close,
    operator_counts,
    optimize,
    outputs,
    rewrite_unchecked,
    session,
    with_cache_type,
)

RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 16), np.float32)
LOWEST = np.finfo(np.float32).min


@pytest.fixture
def convert(tmp_path):
    """Converts a model with one input `x`, and compares the two in true float16."""

    def action(g, *results, feeds=None, tolerance=5e-3, only="", opset=17):
        path = tmp_path / "model.onnx"
        onnx.save(g.model(*results, opset=opset), path)
        out, _ = rewrite_unchecked(path, only=only, target="cuda-fp16")
        feeds = feeds or {"x": X}
        expected = outputs(path, feeds)
        assert_close(outputs(out, feeds), expected, tolerance)
        if not only:
            assert_close(ReferenceEvaluator(str(out)).run(None, feeds), expected, tolerance)
        return out

    return action


def with_layer(rows=3, columns=16):
    g = Graph()
    return g, g.op("MatMul", g.input("x", [rows, 16]), g.weight(16, columns))


def with_two_layers():
    g, y = with_layer()
    return g, g.op("MatMul", y, g.weight(16, 16))


def in_half(path):
    """The operators, other than Cast, that make a float16 tensor in the main graph."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    halves = {v.name for v in graph.value_info if v.type.tensor_type.elem_type == T.FLOAT16}
    return [n.op_type for n in graph.node if n.output[0] in halves and n.op_type != "Cast"]


def test_a_network_needs_a_cast_only_at_each_end(convert):
    g = Graph()
    x = g.op("Div", g.input("x", [3, 16]), g.floats(255))
    hidden = g.op("Relu", g.op("Add", g.op("MatMul", x, g.weight(16, 16)), g.weight(16)))
    y = g.op("Add", hidden, g.op("MatMul", hidden, g.weight(16, 16)))
    out = convert(g, g.op("Softmax", y))
    assert in_half(out) == ["MatMul", "Add", "Relu", "MatMul", "Add", "Softmax"]
    assert operator_counts(out)["Cast"] == 2


@pytest.mark.parametrize("transposed", [False, True])
def test_weights_are_rounded_as_numpy_rounds_them(transposed, tmp_path):
    halves = np.arange(0x7BFF + 1, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((halves[1:] + halves[:-1]) / 2, np.float32(2**-26))
    weight = np.stack([halves, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)])
    weight = weight.reshape(64, -1)
    g = Graph()
    stored = g.op("Transpose", g.const(weight.T)) if transposed else g.const(weight)
    onnx.save(g.model(g.op("MatMul", g.input("x", [1, 64]), stored)), tmp_path / "model.onnx")
    out, _ = rewrite_unchecked(tmp_path / "model.onnx", only="", target="cuda-fp16")
    (got,) = onnx.load(out).graph.initializer
    assert numpy_helper.to_array(got).tobytes() == weight.astype(np.float16).tobytes()


def test_a_table_that_is_tied_to_the_head_is_stored_once(convert):
    g = Graph()
    table = g.weight(128, 16)
    hidden = g.op("Tanh", g.op("Gather", table, g.input("ids", [3], T.INT64)))
    y = g.op("MatMul", hidden, g.op("Transpose", table))
    out = convert(g, y, feeds={"ids": np.array([5, 0, 127])})
    assert [w.data_type for w in onnx.load(out).graph.initializer] == [T.FLOAT16]


@pytest.mark.parametrize("spelling", ["product", "two masks", "where", "input", "input and -inf"])
def test_a_row_that_is_all_masked_gives_no_nan(spelling, convert):
    g, scores = with_layer()
    scores = g.op("Sub", scores, g.floats(40))
    keep = np.ones((3, 16), np.float32)
    keep[0], keep[1, 5:] = 0, 0
    mask = g.input("mask", [3, 16])
    if spelling == "where":
        scores = g.op("Where", g.op("Cast", mask, to=T.BOOL), scores, g.floats(LOWEST))
    elif spelling.startswith("input"):
        if spelling.endswith("inf"):
            mask = g.op("Add", mask, g.floats([0] * 15 + [-np.inf]))
        scores, keep = g.op("Add", scores, mask), (1 - keep) * LOWEST
    else:
        bias = g.op("Mul", g.op("Sub", g.floats(1), mask), g.floats(-1e30))
        scores = g.op("Add", scores, bias)
        scores = g.op("Add", scores, bias) if spelling == "two masks" else scores
    # The masked row keeps some trace of its scores, and is only checked for being finite.
    y = g.op("Mul", g.op("Softmax", scores), g.floats([[0], [1], [1]]))
    assert "Softmax" in in_half(convert(g, y, feeds={"x": X, "mask": keep}, tolerance=0.03))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_mask_of_infinities_still_gives_the_nan_that_the_model_looks_for(convert):
    g, scores = with_layer()
    bias = g.op("Where", g.input("keep", [3, 1], T.BOOL), g.floats(0), g.floats(-np.inf))
    weights = g.op("Softmax", g.op("Add", scores, bias))
    y = g.op("Where", g.op("IsNaN", weights), g.floats(0), weights)
    convert(g, y, feeds={"x": X, "keep": np.array([[False], [True], [True]])})


def rms_norm(g, x):
    mean = g.op("ReduceMean", g.op("Pow", x, g.floats(2)), axes=[-1])
    root = g.op("Sqrt", g.op("Add", mean, g.floats(1e-6)))
    return g.op("Mul", g.op("Mul", x, g.op("Reciprocal", root)), g.weight(16))


def layer_norm(g, x):
    x = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    mean = g.op("ReduceMean", g.op("Pow", x, g.floats(2)), axes=[-1])
    y = g.op("Div", x, g.op("Sqrt", g.op("Add", mean, g.floats(1e-12))))
    return g.op("Add", g.op("Mul", y, g.weight(16)), g.weight(16))


def unit_length(g, x):
    length = g.op("ReduceL2", g.op("Mul", x, g.op("Floor", g.floats(0))), axes=[-1])
    return g.op("Div", g.op("Sub", x, x), g.op("Clip", length, g.floats(1e-12)))


SENSITIVE = {
    "RMS norm": rms_norm,
    "layer norm": layer_norm,
    "tiny epsilon": unit_length,
    "long sum": lambda g, x: g.op("ReduceSum", g.op("Tile", g.op("Abs", x), g.ints([1, 500]))),
    "scattered sum": lambda g, x: g.op(
        "ScatterElements",
        x,
        g.ints(np.zeros((900, 16))),
        g.op("Tile", g.op("Abs", x), g.ints([300, 1])),
        reduction="add",
    ),
    "huge factor": lambda g, x: g.op("Mul", x, g.floats(1e5)),
    "huge term": lambda g, x: g.op("Add", x, g.floats(-1e9)),
    "huge weight": lambda g, x: g.op("MatMul", x, g.const(g.random(16, 4) * 1e6)),
    "tiny weight": lambda g, x: g.op("MatMul", x, g.const(g.random(16, 4) * 1e-9)),
    "exponential": lambda g, x: g.op("Log", g.op("Exp", g.op("Clip", x, "", g.floats(20)))),
}


@pytest.mark.parametrize("case", SENSITIVE)
def test_what_would_leave_the_range_stays_in_float32(case, convert):
    g, y = with_layer()
    feeds = {"x": X * (10 if case == "exponential" else 1000)}
    assert in_half(convert(g, SENSITIVE[case](g, y), feeds=feeds))[0] == "MatMul"


@pytest.mark.parametrize(
    ("norm", "op"), [(rms_norm, "SimplifiedLayerNormalization"), (layer_norm, "LayerNormalization")]
)
def test_a_norm_becomes_one_node_and_needs_no_cast(norm, op, convert):
    g, y = with_layer()
    y = g.op("MatMul", norm(g, y), g.weight(16, 16))
    out = convert(g, y, only="compact-norms", opset=14)
    assert operator_counts(out) == {"Cast": 2, "MatMul": 2, op: 1}
    stock, _ = rewrite_unchecked(out.with_name("model.onnx"), only="compact-norms")
    assert op not in operator_counts(stock)


FREQUENCIES = 0.9 ** np.arange(16)
POSITIONS = {"x": X, "positions": np.array([4097, 3001, 2051])}


def as_floats(g, numbers):
    return g.op("Cast", numbers, to=T.FLOAT)


def as_column(g, numbers):
    return g.op("Unsqueeze", as_floats(g, numbers), g.ints([1]))


ANGLES = {
    "product": lambda g, p: g.op("MatMul", as_column(g, p), g.floats([FREQUENCIES])),
    "einsum": lambda g, p: g.op(
        "Einsum", as_floats(g, p), g.floats(FREQUENCIES), equation="i,j->ij"
    ),
    "gemm": lambda g, p: g.op("Gemm", as_column(g, p), g.floats([FREQUENCIES])),
    "table": lambda g, p: g.op("Gather", g.floats(np.outer(np.arange(5000), FREQUENCIES)), p),
}


@pytest.mark.parametrize("spelling", ANGLES)
def test_rotary_angles_keep_their_digits(spelling, convert):
    g, y = with_layer()
    angles = ANGLES[spelling](g, g.input("positions", [3], T.INT64))
    out = convert(g, g.op("Mul", y, g.op("Cos", angles)), feeds=POSITIONS)
    assert in_half(out) == ["MatMul", "Mul"]


def test_indices_beside_their_scores_stay_whole(convert):
    g, y = with_layer(columns=6000)
    scores, indices = g.op(
        "TopK", g.op("Add", y, g.floats(np.eye(6000)[5001] * 50)), g.ints([1]), outputs=2
    )
    out = convert(g, g.op("Concat", scores, as_floats(g, indices), axis=1))
    assert list(ReferenceEvaluator(str(out)).run(None, {"x": X})[0][:, 1]) == [5001] * 3


def test_a_size_may_be_past_the_range(convert):
    g, y = with_layer()
    count = as_floats(g, g.op("Size", g.input("image", ["h", "w"])))
    feeds = {"x": X, "image": np.zeros((300, 300), np.float32)}
    convert(g, g.op("Div", y, count), feeds=feeds)


def test_a_bias_that_grows_with_the_position_keeps_its_digits(convert):
    """As with Bloom's ALiBi, where only the differences between large numbers count."""
    g, scores = with_layer()
    first = g.input("first", [], T.INT64)
    positions = g.op("Range", first, g.op("Add", first, g.ints(16)), g.ints(1))
    bias = g.op("Mul", as_floats(g, positions), g.floats(0.7))
    convert(g, g.op("Softmax", g.op("Add", scores, bias)), feeds={"x": X, "first": np.array(4000)})


def test_a_padding_mask_of_integers_leaves_attention_in_float16(convert):
    g, scores = with_layer()
    hidden = g.op("Sub", g.floats(1), as_floats(g, g.input("mask", [16], T.INT64)))
    y = g.op("Softmax", g.op("Add", scores, g.op("Mul", hidden, g.floats(-10000))))
    assert "Softmax" in in_half(convert(g, y, feeds={"x": X, "mask": np.arange(16) // 8}))


def mel_energies(g, x):
    energies = g.op("MatMul", g.op("Mul", x, x), g.const(np.abs(g.random(16, 4))))
    return g.op("Add", energies, g.floats(1e-20))


@pytest.mark.parametrize(
    ("positive", "size"),
    [
        (lambda g, x: g.op("Softmax", x), 10),
        (lambda g, x: g.op("Softplus", g.op("Sub", x, g.floats(30))), 1),
        (mel_energies, 1e-4),
    ],
    ids=["softmax", "softplus", "mel"],
)
def test_what_goes_into_a_logarithm_does_not_underflow(positive, size, convert):
    g, y = with_two_layers()
    out = convert(g, g.op("Log", positive(g, y)), feeds={"x": X * size})
    assert in_half(out) == ["MatMul", "MatMul"]


@pytest.mark.parametrize(("rows", "is_half"), [(3, True), ("rows", False), (70000, False)])
def test_a_mean_of_more_terms_than_float16_can_count_stays_in_float32(rows, is_half, convert):
    g, y = with_layer(rows)
    feeds = {"x": np.resize(X, (70000, 16))} if rows == 70000 else None
    out = convert(g, g.op("ReduceMean", y, axes=[0]), feeds=feeds)
    assert ("ReduceMean" in in_half(out)) == is_half


def test_the_scales_of_resize_and_a_sampling_grid_stay_float32(convert):
    g, y = with_two_layers()
    image = g.op("Reshape", y, g.ints([1, 1, 3, 16]))
    larger = g.op("Resize", image, "", g.floats([1, 1, 2, 2]), mode="linear")
    grid = g.op("Reshape", g.op("Mul", y, g.floats(0.01)), g.ints([1, 3, 8, 2]))
    out = convert(g, g.op("GridSample", larger, grid), opset=20)
    assert in_half(out) == ["MatMul", "MatMul", "Reshape", "Resize"]


def test_an_operator_without_a_kernel_in_that_opset_is_left(convert):
    for opset, expected in (21, ["MatMul", "Elu"]), (22, ["MatMul"]):
        g, y = with_layer()
        assert in_half(convert(g, g.op("Elu", y), opset=opset)) == expected


def test_an_output_may_be_read_inside_and_listed_twice(convert):
    g, y = with_layer()
    out = convert(g, y, g.op("Floor", g.op("Sigmoid", y)), g.op("Relu", y), y)
    assert [port.name for port in session(out).get_outputs()][::3] == [y, y]


@pytest.mark.parametrize("condition", [False, True])
def test_subgraphs_are_converted(condition, convert):
    g, y = with_layer()
    then, otherwise = Graph("then_"), Graph("else_")
    branches = {
        "then_branch": then.graph(then.op("MatMul", y, then.weight(16, 16))),
        "else_branch": otherwise.graph(otherwise.op("Neg", "x")),
    }
    chosen = g.op("Tanh", g.op("If", g.input("if", [], T.BOOL), **branches))
    y = loop(g, 2, chosen, lambda body, _, x: body.op("MatMul", x, body.weight(16, 16)))
    out = convert(g, y, feeds={"x": X, "if": np.array(condition)})
    nodes = all_nodes(onnx.load(out).graph.node)
    weights = [w for node in nodes for a in node.attribute for w in a.g.initializer]
    assert [w.data_type for w in weights] == [T.FLOAT16] * 2 and "Tanh" in in_half(out)


@pytest.mark.parametrize("name", ["optimum_llama_sdpa", "dynamo_llama_eager", "optimum_gpt2"])
def test_of_a_decoder_s_ports_only_the_cache_changes(name, tmp_path):
    path = EXPORTS / f"{name}.onnx"
    out, _ = rewrite_unchecked(path, tmp_path / "out.onnx", target="cuda-fp16")
    before, after = session(path), session(out)
    for ports in "get_inputs", "get_outputs":
        for old, new in zip(getattr(before, ports)(), getattr(after, ports)(), strict=True):
            is_cache = old.name.startswith(("past", "present"))
            assert (new.name, new.type) == (old.name, "tensor(float16)" if is_cache else old.type)
    given = {
        "input_ids": np.array([[0, 0, 9, 4], [3, 1, 4, 1]]),
        "attention_mask": np.array([[0, 0, 1, 1], [1, 1, 1, 1]]),
        "position_ids": np.array([[0, 0, 0, 1], [0, 1, 2, 3]]),
    }
    feeds = {
        p.name: given[p.name] if p.name in given else np.zeros((2, p.shape[1], 0, p.shape[3]), "f")
        for p in before.get_inputs()
    }
    got, expected = after.run(None, with_cache_type(after, feeds))[0], before.run(None, feeds)[0]
    assert np.isfinite(got).all()
    assert_close([got[:, 2:]], [expected[:, 2:]], 0.02)


@pytest.mark.parametrize(
    ("name", "rewrite"),
    [("dynamo_gated", "gated-activation"), ("dynamo_deformable_detr", "deformable-attention")],
)
def test_our_operators_follow_with_their_bodies(name, rewrite, tmp_path):
    path = EXPORTS / f"{name}.onnx"
    ours, matches = rewrite_unchecked(path, tmp_path / "ours.onnx", only=rewrite)
    out, _ = rewrite_unchecked(path, tmp_path / "out.onnx", only=rewrite, target="cuda-fp16")
    assert matches[rewrite] and operator_counts(out).keys() - operator_counts(ours).keys()
    feeds = {
        port.name: RNG.random([n if isinstance(n, int) else 2 for n in port.shape], np.float32)
        for port in session(path).get_inputs()
    }
    for library in False, True:
        assert_close(outputs(out, feeds, library), outputs(path, feeds), 0.02)


def test_it_is_not_for_the_cpu(tmp_path):
    g, y = with_layer()
    onnx.save(g.model(y), tmp_path / "model.onnx")
    result = optimize(tmp_path / "model.onnx", "--allow", "fp32-to-fp16", "--only", "fp32-to-fp16")
    assert result["rewrites"]["fp32-to-fp16"]["reason"] == "it is only for --ep cuda"


def test_random_graphs_still_run_and_networks_stay_close(tmp_path):
    graphs = graph_fuzzing.in_half(tmp_path, random_graph)
    networks = graph_fuzzing.in_half(tmp_path)
    assert [*graphs.failures(range(120)), *networks.failures(range(40))] == []
    assert min(graphs.counts["fp32-to-fp16"], networks.counts["fp32-to-fp16"]) > 15
