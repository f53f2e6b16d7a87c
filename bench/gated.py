"""Our gated activations against stock ONNX Runtime, and against a plain pass over the memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from bench.common import WORK, Result, ortscope, wheel_folder
from bench.sessions import paired_speedups, session

PREFILLS = [(76, 54, 684), (1, 256, 1536), (1, 512, 14336)]
CASES = [
    ("Split, QuickGelu, Mul", (76, 54, 1368), 4.5),
    *(("SwiGLU", shape, 1.7) for shape in PREFILLS),
    *(("GeGLU", shape, 2.2) for shape in PREFILLS),
]
FALLBACK = 0.97


def stock_model(kind: str, shape: tuple[int, ...]) -> onnx.ModelProto:
    node, numbers = helper.make_node, {}
    if kind == "SwiGLU":
        nodes = [node("Sigmoid", ["gate"], ["s"]), node("Mul", ["gate", "s"], ["activated"])]
    elif kind == "GeGLU":
        numbers = {"root": 2**0.5, "one": 1, "half": 0.5}
        nodes = [
            node("Div", ["gate", "root"], ["a"]),
            node("Erf", ["a"], ["b"]),
            node("Add", ["b", "one"], ["c"]),
            node("Mul", ["gate", "c"], ["d"]),
            node("Mul", ["d", "half"], ["activated"]),
        ]
    else:
        nodes = [
            node("Split", ["x"], ["up", "gate"], axis=-1),
            node("QuickGelu", ["gate"], ["activated"], alpha=1.702, domain="com.microsoft"),
        ]
    names = ["x"] if nodes[0].op_type == "Split" else ["gate", "up"]
    result = [*shape[:-1], shape[-1] * len(names) // 2]
    graph = helper.make_graph(
        [*nodes, node("Mul", ["activated", "up"], ["y"])],
        kind,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, result)],
        [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in numbers.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def with_relu(fused: Path) -> Path:
    """The same reads and writes, with next to no arithmetic."""
    model = onnx.load(fused)
    node = model.graph.node[0]
    node.op_type = node.op_type.partition("Gated")[0] + "GatedRelu"
    onnx.save(model, WORK / "gated_memory.onnx")
    return WORK / "gated_memory.onnx"


def runner(
    path: Path, tensors: dict[str, ort.OrtValue], isa: str | None = None, threads: int = 1
) -> Callable[[], None]:
    loaded = session(path, isa, threads)
    binding = loaded.io_binding()
    for name, tensor in tensors.items():
        (binding.bind_ortvalue_output if name == "y" else binding.bind_ortvalue_input)(name, tensor)
    return partial(loaded.run_with_iobinding, binding)


def race(
    runners: list[Callable[[], None]], clock: Callable[[], float], least: int = 9
) -> list[float]:
    """Each one's speed-up over the first: the median over rounds, each the best of three runs."""
    return paired_speedups(runners, len(runners) / 2, clock, repeats=3, least=least)


def measure(kind: str, shape: tuple[int, ...], target: float) -> Iterator[Result]:
    stock, fused = WORK / "gated_stock.onnx", WORK / "gated_fused.onnx"
    model = stock_model(kind, shape)
    onnx.save(model, stock)
    quickly = [
        "--only",
        "gated-activation",
        "--keep-all",
        "--runs",
        1,
        "--warmup",
        1,
        "--threads",
        1,
    ]
    ortscope("optimize", stock, fused, "--ort", wheel_folder(), *quickly)
    tensors = {}
    for port in [*model.graph.input, *model.graph.output]:
        sizes = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        tensors[port.name] = ort.OrtValue.ortvalue_from_shape_and_type(sizes, np.float32)
        tensors[port.name].update_inplace(np.random.default_rng(0).standard_normal(sizes, "f"))

    variants = [(stock, None), (fused, "avx512"), (fused, "avx2"), (with_relu(fused), "avx512")]
    runners = [runner(path, tensors, isa) for path, isa in variants]
    _, widest, avx2, memory = race(runners, time.thread_time)
    fallback = race([runners[0], runner(fused, tensors)], time.thread_time, least=31)[1]
    pair = [runner(stock, tensors, threads=2), runner(fused, tensors, "avx512", threads=2)]
    threaded = race(pair, time.perf_counter)[1]

    name = f"{kind} at {'x'.join(map(str, shape))}"
    figure = (
        f"{widest:.2f}x, {widest / memory:.0%} of a memory pass; capped at AVX2 {avx2:.2f}x, "
        f"{avx2 / memory:.0%}; on two threads {threaded:.2f}x"
    )
    yield Result(name, figure, f"{target}x", widest >= target)
    yield Result("  without our library", f"{fallback:.2f}x", f"{FALLBACK}x", fallback >= FALLBACK)


def against_stock() -> Iterator[Result]:
    for case in CASES:
        yield from measure(*case)
