"""Models with nodes for which the CUDA provider has no kernel."""

import numpy as np
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph

SHAPE = [2, 4, 6, 6]

# The operator, the type of its first input, its other inputs and its attributes.
NO_KERNEL = [
    *[(op, t, [], {"axis": 1}) for op in ("ArgMax", "ArgMin") for t in (T.INT32, T.INT64, T.UINT8)],
    *[("Pad", t, [[0, 0, 1, 2] * 2, "scalar"], {}) for t in (T.INT32, T.INT64, T.UINT8)],
    ("Pad", T.INT8, [[0, 0, 1, 2] * 2], {"mode": "edge"}),
    ("DepthToSpace", T.UINT8, [], {"blocksize": 2}),
    ("SpaceToDepth", T.UINT8, [], {"blocksize": 2}),
    ("Clip", T.INT32, [None, "scalar"], {}),
    *[("GatherND", t, [[[1, 2], [0, 3]]], {}) for t in (T.INT32, T.UINT8, T.INT8)],
    *[(op, T.UINT8, ["scalar"], {}) for op in ("Equal", "Less", "GreaterOrEqual", "Max", "Mod")],
    *[("Tile", t, [[1, 2, 1, 3]], {}) for t in (T.BOOL, T.UINT8, T.INT8)],
    *[(op, T.BOOL, [[1]], {}) for op in ("ReduceMax", "ReduceMin")],
    ("Relu", T.INT32, [], {}),
    ("Mean", T.FLOAT, ["scalar", "scalar"], {}),
    ("Tan", T.FLOAT, [], {}),
    ("Celu", T.FLOAT, [], {"alpha": 2.0}),
]


def without_kernels(cases=NO_KERNEL):
    """One output for each case."""
    g = Graph()
    numbers, outputs = g.input("numbers", SHAPE, T.INT32), []
    for op, kind, others, attributes in cases:
        scalar = g.const(3, helper.tensor_dtype_to_np_dtype(kind))
        others = [scalar if o == "scalar" else g.ints(o) if o else "" for o in others]
        y = g.op(op, g.op("Cast", numbers, to=kind), *others, **attributes)
        outputs.append(g.op("Cast", y, to=T.FLOAT))
    return g.model(*outputs, opset=20, ir_version=9)


def numbers():
    return {"numbers": np.random.default_rng(0).integers(-9, 9, SHAPE, np.int32)}


def late_opset(opset=22, middle=None):
    """CUDA has no Elu and no MaxPool from opset 22 on. `middle` adds nodes between them."""
    g = Graph()
    x = g.op("Elu", g.input("x", SHAPE))
    x = middle(g, x) if middle else x
    y = g.op("MaxPool", x, kernel_shape=[2, 2], outputs=2)[0]
    return g.model((y, T.FLOAT, [None] * 4), opset=opset, ir_version=10)
