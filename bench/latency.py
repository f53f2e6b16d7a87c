"""Whether `profile` measures what a stopwatch does, and apportions it rightly."""

from __future__ import annotations

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from bench.common import ROOT, WORK, Result, model, ortscope, wheel_folder

ROUNDS, SECONDS = 5, 2.0


def stopwatch_us(path: Path, inputs: Path, threads: int) -> float:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session, feeds = ort.InferenceSession(path, options), dict(np.load(inputs))
    samples: list[float] = []
    while sum(samples[10:]) < SECONDS:
        start = time.perf_counter()
        session.run(None, feeds)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[10:]) * 1e6


def against_a_stopwatch() -> Iterator[Result]:
    rng, ones = np.random.default_rng(0), np.ones((1, 128), np.int64)
    np.savez(WORK / "resnet50.npz", data=rng.uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32))
    ids = rng.integers(0, 30000, (1, 128))
    np.savez(WORK / "minilm.npz", input_ids=ids, attention_mask=ones, token_type_ids=0 * ones)
    for name in ("resnet50", "minilm"):
        for threads in (1, 2):
            flags = ["--ort", wheel_folder(), "--threads", threads, "--time", SECONDS]
            ratio = statistics.median(
                ortscope("profile", model(name), *flags)["latency"]["median_us"]
                / stopwatch_us(model(name), WORK / f"{name}.npz", threads)
                for _ in range(ROUNDS)
            )
            label = f"{name}, {threads} thread(s), median against Python's"
            yield Result(label, f"{ratio:.3f}", "0.95 to 1.05", abs(ratio - 1) <= 0.05)


def save_chains(name: str, width: int, large: int, tiny: int) -> Path:
    """`large` MatMuls on x, beside a chain of `tiny` operators on one number."""
    nodes, weights, ports = [], [], []
    matrix = np.random.default_rng(0).standard_normal((width, width)) / width**0.5
    for i in range(large):
        weights.append(numpy_helper.from_array(matrix.astype(np.float32) + i * 1e-6, f"w{i}"))
        nodes.append(helper.make_node("MatMul", [f"m{i}", f"w{i}"], [f"m{i + 1}"]))
    steps = ["x", *(f"t{i}" for i in range(1, tiny)), "y"]
    nodes += [helper.make_node("Neg", [steps[i]], [steps[i + 1]]) for i in range(tiny)]
    if large:
        ports.append(("m0", f"m{large}", [32, width]))
    if tiny:
        ports.append(("x", "y", [1]))
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info(a, TensorProto.FLOAT, shape) for a, _, shape in ports],
        [helper.make_tensor_value_info(b, TensorProto.FLOAT, shape) for _, b, shape in ports],
        weights,
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), WORK / f"{name}.onnx")
    return WORK / f"{name}.onnx"


def harness_cost() -> Iterator[Result]:
    path, runs = save_chains("one_node", 1, 0, 1), 1_000_000
    added = []
    for _ in range(ROUNDS):
        ours = ortscope("profile", path, "--ort", wheel_folder(), "--threads", 1, "--runs", runs)
        bare = [ROOT / "build/tests/bare_loop", ours["runtime"]["path"], path, str(runs)]
        added.append(1e9 / ours["latency"]["runs_per_s"] - float(subprocess.check_output(bare)))
    cost = statistics.median(added)
    yield Result(
        "harness, added to each run of a bare C loop", f"{cost:.0f} ns", "under 1 us", cost < 1000
    )


def correction() -> Iterator[Result]:
    """The true share of the MatMuls is known here, because they can be timed alone."""
    both, alone = save_chains("both", 256, 20, 2000), save_chains("alone", 256, 20, 0)
    for release in ("1.19.2", "1.24.3", "1.32.0"):
        flags = ["--ort", release, "--threads", 1, "--time", SECONDS]
        rounds = []
        for _ in range(3):
            whole, part = (ortscope("profile", path, *flags) for path in (both, alone))
            row = next(row for row in whole["ops"] if row["op"] == "MatMul")
            true = part["latency"]["median_us"] / whole["latency"]["median_us"]
            rounds.append((row["estimated_share"], true, row["share"]))
        estimated, true, recorded = map(statistics.median, zip(*rounds, strict=True))
        figure = f"{estimated:.0%}, truly {true:.0%}, recorded as {recorded:.0%}"
        met = abs(estimated - true) <= 0.1
        yield Result(
            f"MatMul's share among tiny nodes on {release}", figure, "within 10 points", met
        )


def no_false_alarm() -> Iterator[Result]:
    for release in ("1.13.1", "1.24.3", "1.32.0"):
        result = ortscope("profile", model("resnet50"), "--ort", release, "--threads", 1)
        alarms = [found["rule"] for found in result["findings"] if found["severity"] != "info"]
        name = f"findings above info for resnet50 on one thread, {release}"
        yield Result(name, ", ".join(alarms) or "none", "none", not alarms)
