"""Time and memory at ten times the usual size."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import sync_playwright

from bench.common import BINARY, WORK, Result, ortscope, usage
from bench.reading import decode_trace

FLAGS = ["--ort", "1.32.0", "--threads", 1, "--runs", 3]


def save(
    name: str,
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    weights: list[TensorProto],
    output_count: int = 1,
) -> Path:
    """The last nodes make the outputs."""
    outputs = [
        helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None)
        for node in nodes[-output_count:]
    ]
    graph = helper.make_graph(nodes, name, inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, WORK / f"{name}.onnx")
    return WORK / f"{name}.onnx"


def long_graph() -> Iterator[Result]:
    """The trace is read with its graph, which leaves the runtime's own loading out."""
    used = []
    for count in (5_000, 50_000):
        ops = ["Tanh", "Neg", "Sin", "Abs"]
        nodes = [
            helper.make_node(ops[i % 4], [f"x{i}"], [f"x{i + 1}"], f"/layers.{i // 4}/n{i}")
            for i in range(count)
        ]
        path = save(
            "long", nodes, [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [64])], []
        )
        start = time.perf_counter()
        ortscope("profile", path, *FLAGS, "--save-trace", WORK / "long.json")
        whole_s = time.perf_counter() - start
        used.append(
            usage(BINARY, "report", WORK / "long.json", "--model", path, "--format", "json")
        )
    growth = used[1].cpu_s / used[0].cpu_s
    figure = f"{used[1].cpu_s:.2f} s and {used[1].peak_mib:.0f} MiB, "
    figure += f"{growth:.1f} times 5,000; profiled in {whole_s:.0f} s"
    yield Result("a report on 50,000 nodes", figure, "15 times", growth <= 15)


def own_cpu_s(*command: object) -> float:
    """The CPU time of a command's own process, without that of its workers."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*map(str, command)], stdout=quiet, stderr=quiet) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        used_ns = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return used_ns / 1e9


def activations(count: int, side_by_side: bool) -> Path:
    """A chain of nodes, or nodes that each make an output. `optimize` rewrites every tenth."""
    ops = ["PRelu", *["Add", "Mul", "Sub"] * 3]
    nodes = [
        helper.make_node(
            ops[i % 10], ["x0" if side_by_side else f"x{i}", f"w{i}"], [f"x{i + 1}"], f"n{i}"
        )
        for i in range(count)
    ]
    weights = [
        numpy_helper.from_array(np.full(4, 0.5 + i / count / 2, np.float32), f"w{i}")
        for i in range(count)
    ]
    data = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["rows", 4])
    return save("activations", nodes, [data], weights, count if side_by_side else 1)


def optimize_growth() -> Iterator[Result]:
    """The workers are left out, since ONNX Runtime's own loading is not linear."""
    flags = ["--ort", "1.32.0", "--threads", 1, "--runs", 1, "--keep-all", "--opt-level", "disable"]
    for noun in ("nodes", "outputs"):
        times = []
        for count in (1_000, 10_000):
            path = activations(count, side_by_side=noun == "outputs")
            command = [BINARY, "optimize", path, WORK / "activations_out.onnx", *flags]
            times.append(min(own_cpu_s(*command) for _ in range(3)))
        growth = times[1] / times[0]
        figure = f"{times[1]:.2f} s of CPU, {growth:.1f} times 1,000"
        yield Result(f"optimize with 10,000 {noun}", figure, "12 times", growth <= 12)


def heavy_model() -> Iterator[Result]:
    rows, width = 1_250_000, 1000
    with (WORK / "heavy.data").open("wb") as file:
        file.truncate(4 * rows * width)
    table = TensorProto(
        name="table",
        data_type=TensorProto.FLOAT,
        dims=[rows, width],
        data_location=TensorProto.EXTERNAL,
    )
    table.external_data.add(key="location", value="heavy.data")
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["x"]),
        helper.make_node("PRelu", ["x", "slope"], ["y"]),
    ]
    slope = numpy_helper.from_array(np.ones(width, np.float32), "slope")
    path = save(
        "heavy",
        nodes,
        [helper.make_tensor_value_info("ids", TensorProto.INT64, [8])],
        [table, slope],
    )
    (WORK / "elsewhere").mkdir(exist_ok=True)
    commands: dict[str, list[object]] = {
        "profile": [path, *FLAGS],
        "optimize": [path, WORK / "elsewhere/heavy.onnx", *FLAGS, "--keep-all"],
    }
    for name, arguments in commands.items():
        used = usage(BINARY, name, *arguments)
        figure = f"{used.cpu_s:.1f} s of CPU, {used.peak_mib:.0f} MiB"
        yield Result(
            f"{name} with 5 GB of external data",
            figure,
            "under twice the data",
            used.peak_mib < 9500,
        )
    shutil.rmtree(WORK / "elsewhere")
    (WORK / "heavy.data").unlink()


def large_page() -> Iterator[Result]:
    path = WORK / "decode.html"
    usage(BINARY, "report", decode_trace(), "-o", path)
    size = path.stat().st_size / 1e6
    yield Result("the HTML report of a 200 MB trace", f"{size:.2f} MB", "3 MB", size < 3)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-sandbox"]
        ).new_page()
        times = []
        for _ in range(3):
            page.goto(path.as_uri())
            times.append(
                page.evaluate(
                    "new Promise((done) => requestAnimationFrame(() => done(performance.now())))"
                )
            )
    yield Result("it opens in", f"{sorted(times)[1]:.0f} ms", "1 s", sorted(times)[1] < 1000)
