"""The standard operators, each by itself, in typical types, axes, opsets and broadcasts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RNG = np.random.default_rng(0)
PICTURE, TOKENS, PIXELS = (1, 64, 56, 56), (4, 128, 384), (1, 256, 256, 3)


@dataclass
class Constant:
    value: Any


class Case:
    """One node. An input is an array to feed, a Constant, or None where it is left out."""

    def __init__(self, op: str, *inputs: Any, opset: int = 18, outputs: int = 1, **attributes: Any):
        self.op, self.inputs, self.opset = op, inputs, opset
        self.outputs, self.attributes = outputs, attributes

    def feeds(self) -> dict[str, Any]:
        return {f"x{i}": x for i, x in enumerate(self.inputs) if isinstance(x, np.ndarray)}

    def label(self) -> str:
        tensors = [f"{x.dtype}{list(x.shape)}" for x in self.feeds().values()]
        settings = [f"{key}={value}" for key, value in self.attributes.items()]
        return " ".join([f"{self.op}-{self.opset}", *tensors, *settings]).replace(", ", ",")

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        results = [f"y{i}" for i in range(self.outputs)]
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds().items()
        ]
        weights = [
            numpy_helper.from_array(np.asarray(x.value), name)
            for name, x in zip(names, self.inputs, strict=True)
            if isinstance(x, Constant)
        ]
        node = helper.make_node(self.op, names, results, name="node", **self.attributes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([node], self.op, ports, outputs, weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )


def data(*shape: int, kind: Any = np.float32, low: float = -1, high: float = 1) -> Any:
    return RNG.uniform(low, high, shape).astype(kind)


def whole(*shape: int, below: int = 100, kind: Any = np.int64) -> Any:
    return RNG.integers(1, below, shape).astype(kind)


def weight(*shape: int, kind: Any = np.float32) -> Constant:
    return Constant(data(*shape, kind=kind))


def ints(*values: int) -> Constant:
    return Constant(np.array(values, np.int64))


def floats(*values: float) -> Constant:
    return Constant(np.array(values, np.float32))


def elementwise() -> Iterator[Case]:
    x, positive, truth = data(*TOKENS), data(*TOKENS, low=1, high=2), data(*TOKENS) > 0
    for op in [
        "Abs",
        "Neg",
        "Floor",
        "Ceil",
        "Round",
        "Sign",
        "Relu",
        "LeakyRelu",
        "ThresholdedRelu",
        "Elu",
        "Selu",
        "Celu",
        "Shrink",
        "Sigmoid",
        "HardSigmoid",
        "HardSwish",
        "Tanh",
        "Erf",
        "Exp",
        "Softplus",
        "Softsign",
        "Mish",
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Asinh",
        "Atanh",
        "IsNaN",
        "IsInf",
        "Clip",
    ]:
        yield Case(op, x)
    yield from (Case(op, positive) for op in ("Sqrt", "Reciprocal", "Log", "Acosh"))
    yield from (Case("Gelu", x, opset=20, approximate=form) for form in ("none", "tanh"))
    for op in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Max",
        "Min",
        "Sum",
        "Mean",
        "Equal",
        "Less",
        "Greater",
        "LessOrEqual",
        "GreaterOrEqual",
    ]:
        yield Case(op, x, positive)
    for op in ("Add", "Mul", "Max"):
        yield from (Case(op, x, data(*shape)) for shape in [(), (384,), (4, 128, 1)])
        yield Case(op, data(*PIXELS), data(3))
        yield Case(op, data(50000, 4), data(50000, 1))
    for kind in (np.float16, np.float64, np.int32, np.int64):
        yield from (
            Case(op, whole(*TOKENS, kind=kind), whole(*TOKENS, kind=kind)) for op in ("Add", "Div")
        )
        yield Case("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))
    yield from (Case("Pow", positive, floats(power)) for power in (2, 3, 0.5, 1.7))
    yield from (Case(op, truth, truth) for op in ("And", "Or", "Xor"))
    yield from (
        Case(op, whole(*TOKENS), whole(*TOKENS))
        for op in ("Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
    )
    yield from [
        Case("Not", truth),
        Case("BitwiseNot", whole(*TOKENS)),
        Case("PRelu", data(*PICTURE), weight(64, 1, 1)),
    ]
    yield from [Case("Where", truth, x, positive), Case("Where", truth, x, floats(0))]
    step = [floats(0.1), Constant(np.zeros(1, np.uint8))]
    yield Case("QuantizeLinear", x, *step)
    yield Case("DequantizeLinear", whole(*TOKENS, kind=np.uint8), *step)
    yield Case("DynamicQuantizeLinear", x, outputs=3)
    yield from (Case(op, x) for op in ("RandomNormalLike", "RandomUniformLike"))


def reductions() -> Iterator[Case]:
    x, picture = data(*TOKENS, low=0.99, high=1.01), data(*PICTURE)
    for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        yield from (Case(f"Reduce{op}", x, ints(axis)) for axis in (1, 2))
    for op in ("ReduceSum", "ReduceMean", "ReduceMax"):
        yield from (Case(op, picture, ints(*axes)) for axes in [(1,), (2, 3), (0, 2, 3)])
        yield Case(op, data(*PIXELS), ints(3))
    for op in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        yield from (Case(op, x, axis=axis) for axis in (1, 2))
    yield Case("Softmax", data(*PIXELS), axis=3)
    yield from (Case("CumSum", x, Constant(np.int64(axis))) for axis in (1, 2))
    yield from (Case("TopK", data(8, 30000), ints(count), outputs=2) for count in (1, 50, 5000))
    yield from [Case("NonZero", data(*TOKENS) > 0), Case("Compress", x, data(384) > 0, axis=2)]
    yield Case("Unique", whole(50000, below=1000))
    channels = [Constant(data(64, low=1, high=2))] * 4
    yield Case("LayerNormalization", x, weight(384), weight(384))
    yield Case("RMSNormalization", x, weight(384), opset=23)
    yield Case("BatchNormalization", picture, *channels)
    yield Case("InstanceNormalization", picture, *channels[:2])
    yield Case("GroupNormalization", picture, *channels[:2], num_groups=8, opset=21)
    yield from [Case("LRN", picture, size=5), Case("MeanVarianceNormalization", picture)]


def movement() -> Iterator[Case]:
    x, picture, pixels = data(*TOKENS), data(*PICTURE), data(*PIXELS)
    for order in ([0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2], [0, 3, 2, 1]):
        yield Case("Transpose", picture, perm=order)
    yield Case("Transpose", pixels, perm=[0, 3, 1, 2])
    for tensor in (x, pixels):
        yield Case("Concat", tensor, tensor, axis=-1)
        yield Case("Split", tensor, axis=-1, num_outputs=3, outputs=3)
        yield Case("Slice", tensor, ints(0), ints(999), ints(-1), ints(2))
        yield Case("Gather", tensor, ints(*reversed(range(tensor.shape[-1]))), axis=-1)
    for mode in ("constant", "reflect", "edge"):
        yield Case("Pad", picture, ints(0, 0, 1, 1, 0, 0, 1, 1), mode=mode)
    yield from (Case("Expand", data(*shape), ints(*TOKENS)) for shape in [(384,), (4, 128, 1)])
    yield from (Case("Tile", x, ints(*repeats)) for repeats in [(2, 1, 1), (1, 1, 2)])
    yield Case("Tile", data(50000, 1), ints(1, 4))
    yield from (Case(op, picture, blocksize=2) for op in ("DepthToSpace", "SpaceToDepth"))
    yield Case("Gather", weight(5000, 384), whole(4, 128, below=5000))
    yield Case("GatherElements", x, whole(*TOKENS), axis=2)
    yield Case("GatherND", x, whole(50000, 3, below=4))
    yield Case("ScatterElements", x, whole(*TOKENS), x, axis=2)
    yield Case("ScatterND", data(5000, 64), whole(2000, 1, below=5000), data(2000, 64))
    yield Case("OneHot", whole(2000), Constant(np.int64(100)), floats(0, 1))
    yield from [Case("Trilu", data(512, 512)), Case("EyeLike", data(512, 512))]
    yield Case("ReverseSequence", x, whole(4), batch_axis=0, time_axis=1)
    yield Case("Col2Im", data(1, 144, 2916), ints(56, 56), ints(3, 3))
    yield Case("CenterCropPad", picture, ints(48, 48), axes=[2, 3])


def windows() -> Iterator[Case]:
    picture, signal, volume = data(*PICTURE), data(1, 64, 4000), data(1, 16, 16, 28, 28)
    for size in (1, 3):
        yield from (
            Case("Conv", picture, weight(64, 64 // group, size, size), group=group)
            for group in (1, 16, 64)
        )
    yield from (Case("Conv", signal, weight(64, 64 // group, 7), group=group) for group in (1, 64))
    yield Case("Conv", volume, weight(16, 16, 3, 3, 3))
    yield Case("Conv", data(1, 3, 224, 224), weight(32, 3, 3, 3), strides=[2, 2])
    yield Case("ConvTranspose", picture, weight(64, 32, 4, 4), strides=[2, 2])
    yield Case("ConvTranspose", signal, weight(64, 1, 4), strides=[2], group=64)
    yield Case(
        "ConvInteger", whole(*PICTURE, kind=np.uint8), Constant(whole(64, 64, 3, 3, kind=np.uint8))
    )
    for opset in (18, 19):
        yield from (
            Case(op, picture, kernel_shape=[3, 3], opset=opset)
            for op in ("MaxPool", "AveragePool", "LpPool")
        )
    yield from [
        Case("MaxPool", signal, kernel_shape=[3]),
        Case("MaxPool", volume, kernel_shape=[2, 2, 2]),
    ]
    yield Case("MaxPool", picture, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield from (Case(op, picture) for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"))
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", picture, None, floats(1, 1, 2, 2), mode=mode)
        yield Case("GridSample", picture, data(1, 56, 56, 2), mode=mode, opset=20)
    yield Case("Resize", data(*PIXELS), None, floats(1, 2, 2, 1), mode="linear")
    boxes = np.sort(data(100, 2, 2, low=0, high=56), 1).reshape(100, 4)
    yield Case("RoiAlign", picture, boxes, np.zeros(100, np.int64), output_height=7, output_width=7)
    yield Case("NonMaxSuppression", data(1, 2000, 4), data(1, 1, 2000), ints(2000), floats(0.5))


def products() -> Iterator[Case]:
    for kind in (np.float32, np.float16, np.float64, np.int32, np.int64):
        yield Case("MatMul", whole(128, 384, kind=kind), Constant(whole(384, 384, kind=kind)))
    yield from (
        Case("MatMul", data(*batch, size, size), data(*batch, size, size))
        for batch, size in [((48,), 64), ((9000,), 3)]
    )
    yield from [
        Case("MatMul", data(1, 2048), weight(2048, 2048)),
        Case("Gemm", data(128, 384), weight(384, 384), transB=1),
    ]
    yield Case(
        "MatMulInteger", whole(128, 384, kind=np.uint8), Constant(whole(384, 384, kind=np.int8))
    )
    yield Case("Einsum", data(12, 128, 64), data(12, 128, 64), equation="hqd,hkd->hqk")
    yield Case("Attention", *[data(1, 12, 128, 64)] * 3, opset=23)
    for op, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]:
        yield Case(
            op,
            data(100, 1, 256),
            weight(1, gates * 256, 256),
            weight(1, gates * 256, 256),
            hidden_size=256,
        )
    for length in (400, 512):
        yield Case("DFT", data(100, length, 1), onesided=1)
        yield Case(
            "STFT",
            data(1, 16000, 1),
            Constant(np.int64(160)),
            Constant(np.hanning(length).astype(np.float32)),
        )
    yield Case("Det", data(2000, 4, 4))


def all_cases() -> Iterator[Case]:
    for family in (elementwise, reductions, movement, windows, products):
        yield from family()
