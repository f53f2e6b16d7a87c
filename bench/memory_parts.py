"""The parts of `profile`'s peak of memory add up, and a Python process has the same peak."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx

from bench.common import WORK, Result, ortscope, wheel_folder
from bench.everyday import feeds_of, trained

MODELS = ["minilm", "e5", "distilbert", "dinov2", "whisper", "resnet50", "mobilenetv3"]
TOLERANCE, RUNS = 0.10, 4
INPUTS = WORK / "memory_inputs.npz"

# How much freed memory malloc keeps differs from program to program. With this it keeps little.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "131072"}
PROGRAM = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
feeds = dict(numpy.load(sys.argv[2]))
for _ in range(int(sys.argv[3])):
    session.run(None, feeds)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def profile(path: Path) -> Any:
    flags = ["--ort", wheel_folder(), "--threads", 1, "--warmup", 1, "--runs", RUNS - 1]
    return ortscope("profile", path, "--inputs", INPUTS, *flags)


def peak_in_python(path: Path) -> float:
    kib = subprocess.check_output([sys.executable, "-c", PROGRAM, path, INPUTS, str(RUNS)])
    return 1024 * float(kib)


def pythons_own_bytes() -> float:
    """What Python and NumPy add to a process, as a model of one node shows."""
    path = WORK / "one_node.onnx"
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), path)
    np.savez(INPUTS, x=np.ones(1, np.float32))
    return peak_in_python(path) - float(profile(path)["latency"]["peak_memory_bytes"])


def near(name: str, size: float, peak: float, details: str) -> Result:
    figure = f"{size / peak:.1%} of {peak / 1e6:.0f} MB ({details})"
    return Result(name, figure, f"within {TOLERANCE:.0%}", abs(size / peak - 1) <= TOLERANCE)


def add_up() -> Iterator[Result]:
    own_bytes = pythons_own_bytes()
    for name in MODELS:
        path = trained(name)
        np.savez(INPUTS, **feeds_of(name, path))
        report = profile(path)
        peak = report["latency"]["peak_memory_bytes"]
        parts = {p["part"]: p["bytes"] for p in report["memory_parts"] if p["bytes"]}
        parts.pop("unexplained", None)
        listed = ", ".join(f"{part} {size / 1e6:.0f}" for part, size in parts.items())
        yield near(f"{name}, the parts of its memory", sum(parts.values()), peak, listed)

        usual = f"{(peak_in_python(path) - own_bytes) / peak:.1%} with malloc's defaults"
        with mock.patch.dict(os.environ, STEADY_MALLOC):
            in_python = peak_in_python(path) - own_bytes
            in_worker = profile(path)["latency"]["peak_memory_bytes"]
        yield near(f"{name}, its peak in Python", in_python, in_worker, usual)

        raised = {found["rule"] for found in report["findings"]} & {"slow-load", "high-memory"}
        yield Result(f"{name}, false alarms", ", ".join(raised) or "none", "none", not raised)
