"""Whether `compare` cries wolf, whether it sees a small loss, and whether `tune` cures a fault."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.common import WORK, Result, ortscope


def convolutions(count: int) -> Path:
    """They share one weight, so that 21 take 5% longer than 20."""
    weight = np.random.default_rng(0).standard_normal((64, 64, 3, 3)).astype(np.float32) / 24
    nodes = [
        helper.make_node("Conv", [f"x{i}", "w"], [f"x{i + 1}"], pads=[1] * 4) for i in range(count)
    ]
    x, y = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, 64, 14, 14])
        for i in (0, count)
    )
    graph = helper.make_graph(
        nodes, "convolutions", [x], [y], [numpy_helper.from_array(weight, "w")]
    )
    path = WORK / f"convolutions{count}.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def verdicts(a: Path, b: Path, tries: int, *flags: object) -> tuple[Counter[str], float]:
    counts: Counter[str] = Counter()
    longest = 0.0
    for _ in range(tries):
        start = time.perf_counter()
        counts[ortscope("compare", a, b, "--ort", "1.32.0", *flags)["variants"][1]["verdict"]] += 1
        longest = max(longest, time.perf_counter() - start)
    return counts, longest


def against_itself(name: str, *flags: object) -> Result:
    counts, _ = verdicts(convolutions(20), convolutions(20), 40, *flags)
    figure = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    return Result(
        name, figure, "at most 2 slower or faster", counts["slower"] + counts["faster"] <= 2
    )


def false_alarms() -> Iterator[Result]:
    yield against_itself("a model against itself", "--threads", 1, "--time", 5)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            yield against_itself("the same on all threads, with one core loaded", "--time", 5)
        finally:
            load.kill()


def small_loss() -> Iterator[Result]:
    counts, longest = verdicts(convolutions(20), convolutions(21), 10, "--threads", 1)
    figure = f"{counts['slower']} of 10, the longest in {longest:.0f} s"
    met = counts["slower"] >= 9 and longest <= 30
    yield Result("a loss of 5% is caught", figure, "9 of 10, within 30 s each", met)


def too_many_threads() -> Iterator[Result]:
    threads = 8 * len(os.sched_getaffinity(0))
    tune = ortscope("tune", convolutions(4), "--ort", "1.32.0", "--threads", threads)["tune"]
    figure = f"{' '.join(tune['settings'])}: {tune['speedup'] or 1:.1f}x"
    yield Result(f"tune, from {threads} threads", figure, "faster", tune["outcome"] == "faster")
