"""NarrowMatMul and NarrowGather, as docs/operators.md defines them."""

import numpy as np
import pytest
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph
from rewriting import assert_close, kernel_session

RNG = np.random.default_rng(0)
TYPES = {"Bf16": T.BFLOAT16, "Fp16": T.FLOAT16}


def matrix_of(depth, columns):
    return (RNG.integers(-128, 128, (depth, columns)) / 64).astype(np.float32)


def one_node(op, matrix, columns=None, shape=None):
    g, kind = Graph(), TYPES[op[-4:]]
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 32)])
    panels = padded.reshape(len(matrix), -1, 32).transpose(1, 0, 2)
    panels = g.const(panels, helper.tensor_dtype_to_np_dtype(kind))
    x = g.input("x", shape, T.INT64 if "Gather" in op else T.FLOAT)
    return g.model(g.op(op, x, panels, columns=columns or matrix.shape[1], domain="ai.ortscope"))


@pytest.mark.parametrize("suffix", TYPES)
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (7, 33), (200, 450)])
def test_a_product_of_any_rank(suffix, depth, columns):
    matrix = matrix_of(depth, columns)
    one, three = (kernel_session(one_node("NarrowMatMul" + suffix, matrix), n) for n in (1, 3))
    for rows in [(), (0,), (2, 0), (1,), (2, 3), (13,), (25,), (193,), (5, 77)]:
        x = RNG.standard_normal((*rows, depth), np.float32)
        got = three.run(None, {"x": x})
        assert_close(got, [(x.astype(float) @ matrix).astype(np.float32)], 2e-6)
        np.testing.assert_array_equal(got, one.run(None, {"x": x}))


@pytest.mark.parametrize("suffix", TYPES)
def test_each_index_picks_a_column(suffix):
    matrix = matrix_of(70, 45)
    runner = kernel_session(one_node("NarrowGather" + suffix, matrix), 2)
    for shape in [(), (0,), (3, 100)]:
        x = np.asarray(RNG.integers(-45, 45, shape))
        np.testing.assert_array_equal(runner.run(None, {"x": x})[0], matrix.T[x], strict=True)


def test_shapes_at_load():
    for op, shape in [("NarrowMatMulBf16", ["n", 40]), ("NarrowGatherFp16", ["n", 5, 5])]:
        model = one_node(op, matrix_of(5, 40), shape=["n", 5])
        assert kernel_session(model).get_outputs()[0].shape == shape


@pytest.mark.parametrize(
    ("op", "x", "saying"),
    [
        ("NarrowMatMulBf16", np.zeros((2, 6), np.float32), r"x is \[2,6\].* size 5"),
        ("NarrowMatMulBf16", np.zeros((), np.float32), r"x is \[\]"),
        ("NarrowGatherBf16", np.array([40]), r"index 40 .*\[-40,39\]"),
        ("NarrowGatherBf16", np.array([-41]), "index -41"),
    ],
)
def test_bad_inputs(op, x, saying):
    with pytest.raises(Exception, match=saying):
        kernel_session(one_node(op, matrix_of(5, 40))).run(None, {"x": x})


@pytest.mark.parametrize("columns", [-1, 32, 65])
def test_panels_that_do_not_fit_are_refused_at_load(columns):
    with pytest.raises(Exception, match=r"panels is \[2,5,32\]"):
        kernel_session(one_node("NarrowMatMulFp16", matrix_of(5, 40), columns))
