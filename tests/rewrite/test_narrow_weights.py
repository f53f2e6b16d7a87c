"""The rewrite `narrow-weights`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import numpy_helper

from decoding import generation
from harness import PINNED, data
from models.builder import Graph
from models.fused import as_bfloat16s
from rewriting import (
    assert_close,
    assert_same_outputs,
    optimize,
    outputs,
    rewrite_unchecked,
    session,
    stems,
)

NAME = "narrow-weights"
EXPORTS = Path(__file__).parent.parent / "models/exports"
RNG = np.random.default_rng(0)


def bfloat16s(*shape):
    return as_bfloat16s(RNG.standard_normal(shape, np.float32))


def narrow(save, model, *flags, **options):
    path = save(model)
    result = optimize(path, "--only", NAME, *flags, **options)
    return path, result["out"], result["rewrites"][NAME]


def matrices(path):
    weights = onnx.load(path).graph.initializer
    return [(w.data_type, list(w.dims)) for w in weights if len(w.dims) > 1]


def product(matrix):
    g = Graph()
    return g.model(g.op("MatMul", g.input("x", ["n", len(matrix)]), g.const(matrix)))


@pytest.mark.parametrize("kind", [T.BFLOAT16, T.FLOAT16])
def test_every_finite_value_keeps_its_bits(kind, save):
    bits = np.arange(1 << 16, dtype=np.uint32)
    values = (
        (bits << 16).view(np.float32)
        if kind == T.BFLOAT16
        else bits.astype(np.uint16).view(np.float16)
    )
    matrix = values[np.isfinite(values)].astype(np.float32)[None]
    out, matches = rewrite_unchecked(save(product(matrix)), only=NAME)
    assert matches[NAME] == 1 and matrices(out) == [(kind, [matrix.size // 32, 1, 32])]
    flushed = np.where(np.abs(matrix) < np.finfo(np.float32).tiny, 0, matrix)
    for library, expected in [(False, matrix), (True, flushed)]:
        (got,) = outputs(out, {"x": np.ones((1, 1), np.float32)}, library)
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("odd", [1 + 2**-11, 65505, 65536 + 64, 2**-24 + 2**-33, 1e-40, 0.1])
def test_one_value_that_does_not_fit_is_enough_to_decline(odd, save):
    matrix = np.full((40, 50), 1 + 2**-10, np.float32)
    matrix[-1, -1] = odd
    assert rewrite_unchecked(save(product(matrix)))[1][NAME] == 0


def language_model(head, ids_type=T.INT64):
    """`head` makes the head's matrix from the graph, the embedding's name and its values."""
    g, table = Graph(), bfloat16s(70, 24)
    embedding = g.const(table)
    x = g.op("Gather", embedding, g.input("ids", ["batch", "tokens"], ids_type))
    return g.model(g.op("MatMul", g.op("Tanh", x), head(g, embedding, table)))


@pytest.mark.parametrize(
    ("head", "is_tied"),
    [
        (lambda g, name, table: g.const(table.T), True),
        (lambda g, name, table: g.op("Transpose", name), True),
        (lambda g, name, table: g.const(np.where(np.arange(70) == 66, -table.T, table.T)), False),
    ],
)
@pytest.mark.parametrize("ids_type", [np.int64, np.int32])
def test_a_tied_embedding_and_head_are_stored_once(head, is_tied, ids_type, save):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(ids_type))
    path, out, rewrite = narrow(save, language_model(head, kind))
    assert rewrite["kept"] and rewrite["matches"] == 2, rewrite["reason"]
    assert (
        sorted(matrices(out)) == [(T.BFLOAT16, [3, 24, 32]), (T.BFLOAT16, [70, 24])][: 2 - is_tied]
    )
    assert_same_outputs(out, path, {"ids": np.arange(-70, 70, dtype=ids_type).reshape(7, 20)}, 1e-6)


@pytest.mark.parametrize("release", ["1.17.3", PINNED])
def test_the_result_gets_valid_inputs_on_any_release(release, save):
    _, out, rewrite = narrow(
        save, language_model(lambda g, name, table: g.const(table.T)), ort=release
    )
    assert rewrite["kept"], rewrite["reason"]
    report = data("profile", out, "--ort", release, "--runs", 2, "--warmup", 1)
    assert "NarrowGatherBf16" in {row["op"] for row in report["ops"]}


def test_without_the_library_the_weights_are_unpacked_once_at_load(save):
    out = narrow(save, product(bfloat16s(40, 50)))[1]
    report = data("profile", out, "--ort", PINNED, "--kernels", "off", "--runs", 2, "--warmup", 1)
    assert [row["op"] for row in report["ops"]] == ["MatMul"]


@pytest.mark.parametrize(
    ("attributes", "matches"),
    [({}, 1), ({"transB": 1}, 1), ({"alpha": 2.0}, 0), ({"beta": 0.5}, 0), ({"transA": 1}, 0)],
)
def test_gemm(attributes, matches, save):
    g = Graph()
    inputs = g.input("x", [40, 40]), g.const(bfloat16s(40, 40)), g.weight(40)
    path = save(g.model(g.op("Gemm", *inputs, **attributes)))
    out, found = rewrite_unchecked(path)
    assert found[NAME] == matches
    assert_same_outputs(out, path, {"x": RNG.standard_normal((40, 40), np.float32)}, 1e-6)


def test_a_weight_that_stays_needed_is_not_stored_twice(save):
    g = Graph()
    x, weight = g.input("x", [20, 20]), g.const(bfloat16s(20, 20))
    rewrite = narrow(save, g.model(g.op("Add", g.op("MatMul", x, weight), weight)))[2]
    assert not rewrite["matches"] and "needs its weight too" in rewrite["reason"]


def test_a_default_that_can_be_fed_stays(save):
    model = product(bfloat16s(20, 20))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w0", T.FLOAT, [20, 20]))
    assert not narrow(save, model)[2]["matches"]


def rounded_export(name):
    model = onnx.load(EXPORTS / f"{name}.onnx")
    for weight in model.graph.initializer:
        if weight.data_type == T.FLOAT:
            rounded = as_bfloat16s(numpy_helper.to_array(weight))
            weight.CopyFrom(numpy_helper.from_array(rounded, weight.name))
    return model


def count_narrow_products(path):
    return stems(path)["NarrowMatMulBf16"] + stems(path)["LinearBf16"]


@pytest.mark.parametrize("name", ["optimum_llama_sdpa", "optimum_gpt2", "dynamo_llama_raw"])
def test_real_exports(name, save):
    path = save(rounded_export(name))
    result = optimize(path, "--allow", "last-token-logits")
    assert result["rewrites"][NAME]["kept"] and result["rewrites"]["fused-attention"]["kept"]
    assert count_narrow_products(result["out"]) >= 2
    expected = generation(session(path), (2, 0), (17, 1, 1))
    expected[0] = expected[0][:, -1:]
    for library in (False, True):
        assert_close(generation(session(result["out"], library), (2, 0), (17, 1, 1)), expected)


def test_the_branches_of_a_merged_decoder_share_their_weights(save):
    _, out, rewrite = narrow(save, rounded_export("optimum_t5_merged"))
    assert rewrite["kept"]
    stored = sum(len(dims) == 3 for _, dims in matrices(out))
    assert count_narrow_products(out) == 2 * stored > 0
