"""Deformable attention, as one operator against what stock ONNX Runtime makes of the export."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.common import WORK, Result, model, ortscope
from bench.gated import FALLBACK
from bench.sessions import session

HEADS, DEPTH, POINTS = 8, 32, 4
Feeds = dict[str, Any]


def aligned(array: Any) -> Any:
    """On a cache line, as a tensor inside a model is."""
    room = np.empty(array.size + 16, np.float32)
    out = room[-room.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    out[...] = array
    return out


def inputs(sides: list[int], queries: int | None, is_spread: bool = False) -> Feeds:
    """With no `queries`, each pixel is one and looks a few pixels around itself, as in an encoder.
    Otherwise each looks within a box of its own, anywhere in the picture. If `is_spread`, all
    points lie evenly over the picture instead."""
    rng = np.random.default_rng(0)
    pixels = sum(side * side for side in sides)
    shape = (1, queries or pixels, HEADS, len(sides), POINTS)
    if queries:
        centres = rng.uniform(0, 1, (queries, 2))
        reach = rng.uniform(0.02, 0.15, (queries, 1, 1, 1, 2))
    else:
        grids = [(np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side for side in sides]
        centres, reach = np.concatenate(grids), 2.5 / np.reshape(sides, (-1, 1, 1))
    feeds = {
        "value": rng.standard_normal((1, pixels, HEADS, DEPTH)),
        "locations": centres[:, None, None, None] + reach * rng.standard_normal((*shape, 2)),
        "weights": rng.dirichlet(np.ones(len(sides) * POINTS), shape[:3]).reshape(shape),
    }
    if is_spread:
        feeds["locations"] = rng.uniform(0, 1, (*shape, 2))
    return {name: aligned(array) for name, array in feeds.items()}


def export(path: Path, sides: list[int], feeds: Feeds) -> None:
    """What PyTorch writes, after constant folding."""
    nodes: list[onnx.NodeProto] = []

    def op(kind: str, *operands: Any, **attributes: Any) -> str:
        names = [
            x if isinstance(x, str) else op("Constant", value=numpy_helper.from_array(np.array(x)))
            for x in operands
        ]
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    queries, start, stack = feeds["weights"].shape[1], 0, []
    grids = op("Sub", op("Mul", "locations", np.float32(2)), np.float32(1))
    for level, side in enumerate(sides):
        image = op("Slice", "value", [start], [start := start + side * side], [1])
        image = op("Transpose", op("Reshape", image, [1, -1, HEADS * DEPTH]), perm=[0, 2, 1])
        image = op("Reshape", image, [HEADS, DEPTH, side, side])
        grid = op("Transpose", op("Gather", grids, level, axis=3), perm=[0, 2, 1, 3, 4])
        grid = op("Reshape", grid, [HEADS, queries, POINTS, 2])
        stack.append(op("Unsqueeze", op("GridSample", image, grid), [-2]))
    samples = op("Reshape", op("Concat", *stack, axis=-2), [HEADS, DEPTH, queries, -1])
    weights = op("Transpose", "weights", perm=[0, 2, 1, 3, 4])
    product = op("Mul", samples, op("Reshape", weights, [HEADS, 1, queries, -1]))
    total = op("Reshape", op("ReduceSum", product, [-1], keepdims=0), [1, -1, queries])
    shapes = {name: array.shape for name, array in feeds.items()}
    shapes[op("Transpose", total, perm=[0, 2, 1])] = (1, queries, HEADS * DEPTH)
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
    graph = helper.make_graph(nodes, "deformable", ports[:3], ports[3:])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def fuse(path: Path) -> Path:
    out = path.with_suffix(".fused.onnx")
    flags = ["--only", "deformable-attention", "--keep-all", "--runs", 1, "--warmup", 0]
    if not ortscope("optimize", path, out, "--ort", "1.32.0", *flags)["result"]["ops_library"]:
        raise RuntimeError(f"nothing in {path} was fused")
    return out


def runner(path: Path, feeds: Feeds, isa: str | None, threads: int = 1) -> Callable[[], object]:
    loaded = session(path, isa, threads)
    return lambda: loaded.run(None, feeds)


def minima(
    rounds: int, *calls: Callable[[], object], clock: Callable[[], float] = time.thread_time
) -> list[float]:
    """Interleaved, so that each call finds the caches as some other work left them."""
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            start = clock()
            call()
            best[i] = min(best[i], clock() - start)
    return best


def one_thread(name: str, path: Path, feeds: Feeds, rounds: int, target: float) -> Iterator[Result]:
    fused = fuse(path)
    stock, wide, body, narrow = minima(
        rounds,
        runner(path, feeds, None),
        runner(fused, feeds, "avx512"),
        runner(fused, feeds, None),
        runner(fused, feeds, "avx2"),
    )
    figure = f"{stock / wide:.2f}x ({stock * 1e3:.1f} to {wide * 1e3:.1f} ms)"
    yield Result(
        name, f"{figure}; AVX2 {stock / narrow:.2f}x", f"{target}x", stock >= target * wide
    )
    ratio = stock / body
    yield Result(f"{name}, without the library", f"{ratio:.2f}x", f"{FALLBACK}x", ratio >= FALLBACK)


def layer(name: str, sides: list[int], queries: int | None, target: float) -> Iterator[Result]:
    feeds, path = inputs(sides, queries), WORK / "deformable.onnx"
    rounds = 100 if queries else 10
    export(path, sides, feeds)
    yield from one_thread(name, path, feeds, rounds, target)
    fused = path.with_suffix(".fused.onnx")
    pair = runner(path, feeds, None, 2), runner(fused, feeds, "avx512", 2)
    stock, ours = minima(rounds, *pair, clock=time.perf_counter)
    yield Result(f"{name}, two threads", f"{stock / ours:.1f}x", "faster", ours < stock)

    out = np.empty((feeds["weights"].shape[1], HEADS * DEPTH), np.float32)

    def memory_pass() -> None:
        for array in feeds.values():
            array.view(np.int32).max()
        out.fill(1)

    plain, ours = minima(rounds, memory_pass, runner(fused, feeds, "avx512"))
    yield Result(f"{name}, share of a memory pass's speed", f"{plain / ours:.0%}", "none", True)


def speed_ups() -> Iterator[Result]:
    yield from layer("RT-DETR decoder", [80, 40, 20], 300, 7)
    yield from layer("encoder at 640", [80, 40, 20, 10], None, 10)
    spread = inputs([80, 40, 20, 10], None, is_spread=True)
    yield from one_thread("the same with spread points", WORK / "deformable.onnx", spread, 10, 10)
    pixels = np.random.default_rng(0).standard_normal((1, 3, 640, 640), np.float32)
    yield from one_thread(
        "Deformable-DETR", model("deformable_detr"), {"pixel_values": pixels}, 4, 1.8
    )
