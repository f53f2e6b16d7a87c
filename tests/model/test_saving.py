"""What a rewritten model's files hold: folded weights, no dead ones, and all unedited parts."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper

from models.builder import Graph, loop
from rewriting import assert_same_outputs, normalized, ops, outputs, rewrite_unchecked

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


def weights_of(path):
    return [numpy_helper.to_array(weight) for weight in onnx.load(path).graph.initializer]


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 13), np.float16), ((9, 13), np.float64), ((1031, 1033), np.float32)]
)
def test_a_transposed_weight_is_folded(shape, dtype, is_external, save):
    """The largest is written in two chunks of 4 MiB, and the first ends within a row."""
    g, kind = Graph(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    weight = g.random(*shape).astype(dtype)
    y = g.op("MatMul", g.input("x", ["n", shape[1]], kind), g.op("Transpose", g.const(weight)))
    path = save(g.model((y, kind)), **(EXTERNAL if is_external else {}))
    out = normalized(path, data_name="moved.bin" if is_external else None)
    assert ops(out) == ["MatMul"]
    np.testing.assert_equal(weights_of(out), [weight.T])


def test_a_weight_with_another_reader_is_not_stored_twice(save):
    g = Graph()
    table = g.weight(32, 8)
    rows = g.op("Gather", table, g.input("ids", ["n"], T.INT64))
    out, _ = rewrite_unchecked(save(g.model(g.op("MatMul", rows, g.op("Transpose", table)))))
    assert "Transpose" in ops(out) and len(weights_of(out)) == 1


def test_dead_and_repeated_weights_are_left_out(save, tmp_path):
    g = Graph()
    x, weight = g.input("x", ["n", 32]), g.random(32, 32)
    nearly = weight.copy()
    nearly[-1, -1] += 1
    g.op("MatMul", x, g.weight(32, 32))
    for values in (weight, weight, nearly):
        x = g.op("MatMul", x, g.const(values))
    out, _ = rewrite_unchecked(save(g.model(x), **EXTERNAL), data_name="moved.bin")
    np.testing.assert_equal(weights_of(out), [weight, nearly])
    assert (tmp_path / "moved.bin").stat().st_size == 2 * weight.nbytes


def test_untouched_parts_and_unknown_fields_survive(save):
    g = Graph()
    y = g.op("Add", g.op("Elu", g.input("x", ["n", 4]), alpha=0.5), g.weight(4), doc_string="why")
    model = g.model(y)
    helper.set_model_props(model, {"author": "someone"})
    graph = model.graph
    graph.value_info.append(helper.make_tensor_value_info(graph.node[0].output[0], T.FLOAT, None))
    parts = [*graph.node, *graph.node[0].attribute, *graph.initializer, *graph.value_info]
    for message in (model, graph, *graph.input, *graph.output, *parts):
        message.MergeFromString(b"\xba\x3e\x06future")  # Field 999, which ONNX does not define.
    out = normalized(save(model))
    assert out.read_bytes().count(b"future") == 9
    assert onnx.load(out).SerializeToString() == model.SerializeToString()


def test_every_kind_of_tensor_moves_to_another_folder(save, tmp_path):
    g = Graph()
    g.weights += [
        helper.make_tensor("nibbles", T.INT4, [3, 1001], np.arange(3003) % 7),
        helper.make_tensor("words", T.STRING, [300], [b"word"] * 300),
        helper.make_tensor("halves", T.FLOAT16, [2, 600], np.arange(1200)),
        helper.make_tensor("floats", T.FLOAT, [600], np.arange(600)),
    ]

    def step(body, _, state):
        wide = body.op("Constant", value=numpy_helper.from_array(body.random(4, 300)))
        return body.op("MatMul", body.op("MatMul", state, wide), body.weight(300, 4))

    x = g.input("x", ["n", 4])
    model = g.model(
        g.op("DequantizeLinear", "nibbles", g.floats(2)),
        ("words", T.STRING),
        (g.op("Transpose", "halves"), T.FLOAT16),
        "floats",
        g.op("Concat", x, "sparse", g.floats(np.ones((0, 4))), axis=0),
        loop(g, 2, x, step),
        opset=21,
        ir_version=10,
    )
    values, indices = np.ones(400, np.float32), np.arange(400) * 2
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(
            numpy_helper.from_array(values, "sparse"), numpy_helper.from_array(indices), [200, 4]
        )
    )
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
    path = save(model, "in/model.onnx", **EXTERNAL | {"size_threshold": 1024})
    feeds = {"x": g.random(3, 4)}
    expected = outputs(path, feeds)
    out, _ = rewrite_unchecked(path, tmp_path / "out/model.onnx", "moved.bin")
    shutil.rmtree(path.parent)
    np.testing.assert_equal(outputs(out, feeds), expected)


def test_a_long_list_of_sizes_stays_where_shape_inference_can_read_it(save):
    g = Graph()
    path = save(g.model(*g.op("Split", g.input("x", [200]), g.ints([1] * 200), outputs=200)))
    out, _ = rewrite_unchecked(path, data_name="moved.bin")
    assert_same_outputs(out, path, {"x": g.random(200)})
