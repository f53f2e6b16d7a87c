"""Our CUDA kernels on a GPU: against a copy of as many bytes, and against the stock nodes.

The sessions need onnxruntime-gpu in place of onnxruntime, so they run in a process of their own.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, numpy_helper

from bench import deformable, gated
from bench.common import BINARY, ROOT, WORK, Result

LIBRARY = BINARY.parent / "lib/ortscope/libortscope_cuda_ops.so"
SHARE_OF_COPY = 80
ROUNDS, RUNS = 9, 10
EXPORTS = ["torchscript_gated", "torchscript_deformable_detr", "torchscript_rt_detr"]


def has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).returncode == 0


def against_a_copy() -> Iterator[Result]:
    said = subprocess.check_output([BINARY.parent / "tests/cuda_kernels_on_gpu"], text=True)
    rows = re.findall(r"^(.+?) +(fp\d\d) +([\d.]+) +(\d+) +\d+ +(\d+)%$", said, re.MULTILINE)
    for name, kind, us, speed, share in rows:
        target = SHARE_OF_COPY if name.endswith("76x54x1368") else 0
        figure = f"{us} us, {speed} GB/s, {share}% of a copy"
        wanted = f"{target}%" if target else "none"
        yield Result(f"CUDA kernel: {name}, {kind}", figure, wanted, int(share) >= target)


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    constants = [a.t for node in graph.node for a in node.attribute if a.name == "value"]
    for tensor in [*graph.initializer, *constants]:
        if tensor.data_type == TensorProto.FLOAT:
            array = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for port in [*graph.input, *graph.output]:
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def runner(path: Path, values: dict[str, Any], as_graph: bool) -> Callable[[], None]:
    """Its inputs and outputs stay on the device. A run returns when the GPU has finished."""
    options = ort.SessionOptions()
    options.register_custom_ops_library(str(LIBRARY))
    provider = ("CUDAExecutionProvider", {"enable_cuda_graph": int(as_graph)})
    session = ort.InferenceSession(path, options, providers=[provider], enable_fallback=0)
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for port in session.get_outputs():
        binding.bind_output(port.name, "cuda")
    return lambda: session.run_with_iobinding(binding)


def medians_us(runners: list[Callable[[], None]]) -> list[float]:
    """They take turns."""
    times: list[list[float]] = [[] for _ in runners]
    for _ in range(ROUNDS):
        for run, own in zip(runners, times, strict=True):
            for _ in range(RUNS):
                start = time.perf_counter()
                run()
                own.append(1e6 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def compare(name: str, model: onnx.ModelProto, feeds: dict[str, Any]) -> Result:
    stock, fused = WORK / "cuda_stock.onnx", WORK / "cuda_fused.onnx"
    onnx.save(model, stock)
    subprocess.run(
        [BINARY.parent / "tests/rewrite_model"],
        input=f"{stock}\t{fused}\n".encode(),
        env=os.environ | {"ONLY_REWRITES": "gated-activation deformable-attention"},
        capture_output=True,
        check=True,
    )
    values = {key: ort.OrtValue.ortvalue_from_numpy(a, "cuda", 0) for key, a in feeds.items()}
    before, after = medians_us([runner(path, values, False) for path in (stock, fused)])
    figure = f"{before / after:.2f}x ({before:.1f} to {after:.1f} us)"
    is_faster = after < before
    try:
        before, after = medians_us([runner(path, values, True) for path in (stock, fused)])
        figure += f"; as CUDA graphs {before / after:.2f}x ({before:.1f} to {after:.1f} us)"
    except ort.capi.onnxruntime_pybind11_state.Fail:
        figure += "; ONNX Runtime cannot capture it"
    return Result(f"On CUDA: {name}", figure, "faster", is_faster)


def uniform_feeds(model: onnx.ModelProto) -> dict[str, Any]:
    """A size that is not fixed is 8."""
    rng = np.random.default_rng(0)
    return {
        port.name: rng.random([d.dim_value or 8 for d in port.type.tensor_type.shape.dim], "f")
        for port in model.graph.input
    }


def gated_activations() -> Iterator[Result]:
    cases = [("Split, QuickGelu, Mul", (76, 54, 1368))]
    shapes = [(1, 1, 14336), (76, 54, 684), (1, 512, 14336)]
    cases += [(kind, shape) for kind in ("SwiGLU", "GeGLU") for shape in shapes]
    for kind, shape in cases:
        model = gated.stock_model(kind, shape)
        name = f"{kind} at {'x'.join(map(str, shape))}"
        feeds = uniform_feeds(model)
        yield compare(f"{name}, fp32", model, feeds)
        halves = {key: array.astype(np.float16) for key, array in feeds.items()}
        yield compare(f"{name}, fp16", in_float16(model), halves)


def deformable_attention() -> Iterator[Result]:
    """In float16, ONNX Runtime runs these GridSample nodes on the CPU, which is no fair rival."""
    path = WORK / "cuda_deformable.onnx"
    for name, sides, queries in [
        ("RT-DETR's decoder", [80, 40, 20], 300),
        ("an encoder at 640x640", [80, 40, 20, 10], None),
        ("an encoder at 1040x1040", [130, 65, 33, 17], None),
    ]:
        feeds = deformable.inputs(sides, queries)
        deformable.export(path, sides, feeds)
        yield compare(f"{name}, fp32", onnx.load(path), feeds)


def exports() -> Iterator[Result]:
    for name in EXPORTS:
        model = onnx.load(ROOT / f"tests/models/exports/{name}.onnx")
        yield compare(name, model, uniform_feeds(model))


def on_the_gpu() -> Iterator[Result]:
    if not (has_gpu() and LIBRARY.exists()):
        print("cuda: left out, since it needs an NVIDIA GPU and nvcc", file=sys.stderr)
        return
    yield from against_a_copy()
    variables = os.environ | {"PYTHONPATH": str(ROOT / "build/cuda/site")}
    said = subprocess.check_output([sys.executable, "-m", "bench.cuda"], cwd=ROOT, env=variables)
    for line in said.splitlines():
        yield Result(**json.loads(line))


if __name__ == "__main__":
    ort.preload_dlls()
    WORK.mkdir(parents=True, exist_ok=True)
    ort.set_default_logger_severity(4)
    for group in (gated_activations, deformable_attention, exports):
        for result in group():
            print(json.dumps(dataclasses.asdict(result)), flush=True)
