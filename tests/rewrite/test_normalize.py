"""Each step of normalization, its near misses, and the places that rewrites reach."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import parser

from models import language_models
from models.builder import Graph
from rewriting import (
    assert_close,
    assert_same_outputs,
    normalized,
    operator_counts,
    optimize,
    outputs,
    rewrite_unchecked,
)

X = np.random.default_rng(0).standard_normal((3, 4), np.float32)


def parse(graph, opset=17):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')


def between_x_and_y(nodes):
    """`nodes` compute `t` from `x`."""
    return parse(f"""
        g (float[n, 4] x) => (float[?, ?] y)
        <float one = {{1}}, float two = {{2}}, float[2, 1, 1] ones = {{1, 1}}, bool yes = {{1}},
         float none = {{0}}, int64 zero = {{0}}, int64 second = {{1}}, int64 three = {{3}},
         int64 last = {{-1}}, int64[1] start = {{0}}, int64[1] end = {{4}}, int64[1] axis = {{1}},
         int64[1] back = {{-1}}, int64[1] before = {{-5}}, int64[2] lengths = {{1, 3}},
         int64[2] same = {{0, 4}}, int64[2] pairs = {{-1, 2}}, float[1] a = {{3}},
         float[1] equal = {{3}}, float[1] other = {{4}}>
        {{ {nodes} y = Tanh(t) }}""")


PART = "s = SplitToSequence<axis = 1, keepdims = {}>(x, {}) t = SequenceAt(s, {})"

# The nodes, an operator, and how many of that are left.
STEPS = {
    "identity": ("t = Identity(x)", "Identity", 0),
    "cast to the same type": ("t = Cast<to = 1>(x)", "Cast", 0),
    "cast and back": ("i = Cast<to = 6>(x) t = Cast<to = 1>(i)", "Cast", 2),
    "cast like": ("i = CastLike(x, zero) t = CastLike(i, x)", "Cast", 2),
    "reshape to the same shape": ("t = Reshape(x, same)", "Reshape", 0),
    "reshape to another": ("t = Reshape(x, pairs)", "Reshape", 1),
    "slice of all": ("t = Slice(x, start, end, axis)", "Slice", 0),
    "slice of all, backwards": ("t = Slice(x, back, before, axis, back)", "Slice", 1),
    "transpose in order": ("t = Transpose<perm = [0, 1]>(x)", "Transpose", 0),
    "transpose by default": ("t = Transpose(x)", "Transpose", 1),
    "times one": ("t = Mul(x, one)", "Mul", 0),
    "one over": ("t = Div(one, x)", "Div", 1),
    "times ones": ("m = Mul(x, ones) t = Flatten(m)", "Mul", 1),
    "concat of one": ("t = Concat<axis = 0>(x)", "Concat", 0),
    "dropout": ("t = Dropout(x)", "Dropout", 0),
    "dropout in training": ("t = Dropout(x, none, yes)", "Dropout", 1),
    "constants": ("c = Add(one, two) t = Mul(x, c)", "Add", 0),
    "a fixed size": ("s = Shape<start = 1>(x) c = Cast<to = 1>(s) t = Mul(x, c)", "Shape", 0),
    "a free size": ("s = Shape<end = 1>(x) c = Cast<to = 1>(s) t = Mul(x, c)", "Shape", 1),
    "a tensor needed for its shape": ("e = Exp(x) s = Shape(e) t = Expand(two, s)", "Exp", 0),
    "a shape that depends on data": (
        "e = NonZero(x) s = Shape(e) t = Expand(two, s)",
        "NonZero",
        1,
    ),
    "a reshape's own size": (
        "n = Shape<end = 1>(x) s = Concat<axis = 0>(n, axis, end) r = Reshape(x, s) t = Flatten(r)",
        "Shape",
        0,
    ),
    "equal nodes": ("p = Add(x, a) q = Add(equal, x) t = Mul(p, q)", "Add", 1),
    "other weights": ("p = Add(x, a) q = Add(x, other) t = Mul(p, q)", "Add", 2),
    "swapped inputs": ("p = Sub(x, a) q = Sub(a, x) t = Mul(p, q)", "Sub", 2),
    "other attributes": ("p = Elu(x) q = Elu<alpha = 2.0>(x) t = Mul(p, q)", "Elu", 2),
    "random nodes": (
        "p = RandomNormalLike<seed = 1.0>(x) q = RandomNormalLike<seed = 1.0>(x) t = Mul(p, q)",
        "RandomNormalLike",
        2,
    ),
    "the short last chunk": (PART.format(1, "three", "second"), "SequenceAt", 0),
    "a listed part": (PART.format(1, "lengths", "second"), "SequenceAt", 0),
    "a chunk counted from the end": (PART.format(1, "three", "last"), "SequenceAt", 1),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_or_its_near_miss(name, save):
    nodes, operator, count = STEPS[name]
    path = save(between_x_and_y(nodes))
    out = normalized(path)
    assert operator_counts(out)[operator] == count
    assert_same_outputs(out, path, {"x": X}, tolerance=0)


@pytest.mark.parametrize(
    ("opset", "kind", "operator"), [(11, "seq", "SequenceConstruct"), (15, "optional", "Optional")]
)
def test_equal_outputs_that_identity_cannot_copy(opset, kind, operator, save):
    graph = f"""g (float[n, 4] x) => ({kind}(float[n, 4]) a, {kind}(float[n, 4]) b)
                {{ a = {operator}(x) b = {operator}(x) }}"""
    path = save(parse(graph, opset))
    np.testing.assert_equal(outputs(rewrite_unchecked(path)[0], {"x": X}), outputs(path, {"x": X}))


@pytest.mark.parametrize(
    "nodes", ["y = Relu(s) o = Identity(y)", "y = Relu(s) o = Relu(s)", "o = Relu(s) y = Relu(s)"]
)
def test_a_wrongly_declared_batch_size_does_not_spread(nodes, save):
    """If it did, ORT would hand Neg the buffer of Sin, which has one row."""
    graph = f"""g (float[n, 4] x, float[1, 4] row) => (float[1, 4] o, float[?, ?] z)
                {{ p = Sin(row) q = Cos(p) s = Add(q, x) {nodes} u = Neg(y) v = Exp(u)
                   z = Tanh(v) }}"""
    path = save(parse(graph))
    assert_same_outputs(rewrite_unchecked(path)[0], path, {"x": X, "row": X[:1]})


def test_a_wrongly_named_batch_size_does_not_spread(save):
    graph = """g (float[n, 4] x, float[m, 4] row) => (float[m, 4] o, float[?, ?] z)
               { p = Sin(row) q = Cos(p) s = Add(q, x) y = Relu(s) o = Identity(y)
                 u = Neg(y) v = Exp(u) z = Tanh(v) }"""
    path = save(parse(graph))
    assert_same_outputs(rewrite_unchecked(path)[0], path, {"x": X, "row": X[:1]})


def test_the_body_of_a_sequence_map_gets_no_operator_of_ours(save):
    graph = """g (float[n, 4] x) => (float[?, 4] y) {
        rows = SplitToSequence(x)
        mapped = SequenceMap<body = b (float[1, 4] row) => (float[1, 4] gated)
            { s = Sigmoid(row) up = Cos(row) gated = Mul(s, up) }>(rows)
        y = ConcatFromSequence<axis = 0>(mapped) }"""
    path = save(parse(graph))
    assert_same_outputs(rewrite_unchecked(path)[0], path, {"x": X})


@pytest.mark.parametrize("position", [0, 1])
def test_a_weight_beside_a_quantized_input_stays_quantized(position, save):
    g = Graph()
    scale, zero = g.floats(0.1), g.const(128, np.uint8)
    factors = [g.op("DequantizeLinear", g.input("x", [4, 4], T.UINT8), scale, zero)]
    weight = g.const(np.arange(16).reshape(4, 4), np.uint8)
    factors.insert(position, g.op("DequantizeLinear", weight, scale, zero))
    assert rewrite_unchecked(save(g.model(g.op("MatMul", *factors))))[1]["constant-work"] == 0


def test_two_quantizations_do_not_come_to_touch(save):
    g = Graph()

    def quantized(value, scale):
        parameters = g.floats(scale), g.const(128, np.uint8)
        return g.op("DequantizeLinear", g.op("QuantizeLinear", value, *parameters), *parameters)

    same = g.op("Reshape", quantized(g.input("x", [3, 4]), 0.1), g.ints([3, 4]))
    path = save(g.model(quantized(same, 0.13)))
    assert_same_outputs(rewrite_unchecked(path)[0], path, {"x": X}, tolerance=0)


def test_a_near_miss_of_a_pattern_says_where_it_differs(save):
    g = Graph()
    queries, keys = g.input("queries", ["batch", 4, 3, 8]), g.input("keys", ["batch", 2, 8, 5])
    repeated = g.op("Tile", g.op("Unsqueeze", keys, g.ints([2])), g.ints([1, 1, 2, 1, 1]))
    expanded = g.op("Expand", repeated, g.ints([1] * 6))
    product = g.op("MatMul", queries, g.op("Reshape", expanded, g.ints([-1, 4, 8, 5])))
    rewrite = optimize(save(g.model(product)), "--only", "kv-repeat")["rewrites"]["kv-repeat"]
    assert not rewrite["kept"]
    assert "is made by Tile, where the pattern has Unsqueeze Reshape" in rewrite["reason"]


def test_a_rewrite_applies_inside_a_search_node(save):
    model = language_models.beam_search()
    for attribute in model.graph.node[0].attribute:
        for position, node in enumerate(list(attribute.g.node)):
            if node.op_type == "Tanh":
                gate, result = node.input[0], node.output[0]
                node.output[0] = f"{result}.up"
                gated = Graph(result)
                gated.op("Mul", gated.op("Relu", gate), node.output[0], out=result)
                for added in reversed(gated.nodes):
                    attribute.g.node.insert(position + 1, added)
    path = save(model)
    out, matches = rewrite_unchecked(path)
    assert matches["gated-activation"] == operator_counts(out)["GatedRelu"] == 2
    sizes = {"most": 6, "least": 1, "beams": 2, "kept": 1}
    feeds = {name: np.array([size], np.int32) for name, size in sizes.items()}
    feeds |= dict.fromkeys(["length_penalty", "repetition_penalty"], np.ones(1, np.float32))
    feeds["input_ids"] = np.array([[5, 9, 17], [3, 4, 8]], np.int32)
    assert_same_outputs(out, path, feeds, tolerance=0)


def test_the_last_logits_in_both_branches_of_a_merged_decoder(tmp_path):
    path = Path(__file__).parent.parent / "models/exports/optimum_t5_merged.onnx"
    flags = ["--allow", "last-token-logits", "--only", "last-token-logits"]
    result = optimize(path, *flags, out=tmp_path / "fast.onnx")
    rewrite = result["rewrites"]["last-token-logits"]
    assert rewrite["kept"] and rewrite["matches"] == 2, rewrite["reason"]
    onnx.checker.check_model(result["out"])
    rng = np.random.default_rng(0)
    for past, new_tokens in [(0, 4), (5, 1)]:
        feeds = {
            "input_ids": np.arange(3 * new_tokens).reshape(3, -1),
            "encoder_hidden_states": rng.standard_normal((3, 7, 16), np.float32),
            "encoder_attention_mask": np.ones((3, 7), np.int64),
            "use_cache_branch": np.array([past > 0]),
        }
        for side, length in [("decoder", past), ("encoder", 7)]:
            for part in ("key", "value"):
                cache = rng.standard_normal((3, 2, length, 8), np.float32)
                feeds[f"past_key_values.0.{side}.{part}"] = cache
        logits, *caches = outputs(path, feeds)
        assert_close(outputs(result["out"], feeds), [logits[:, -1:], *caches])
