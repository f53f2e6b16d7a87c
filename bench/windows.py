"""Our kernels under Wine against the same kernels on Linux.

Two processes on one core take turns, one run each. ORT's profiler gives the time of our nodes in
each run. That keeps out ORT's own kernels, which Microsoft builds with another compiler."""

from __future__ import annotations

import functools
import importlib
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from bench.common import ROOT, WORK, Result, ortscope
from bench.everyday import Feeds, feeds_of, trained
from bench.kernel_families import DOMAIN, families

wine = importlib.import_module("tests.wine")  # It has no types.

RELEASE = "1.32.0"
MOST_RATIO, LEAST_ROUNDS, MOST_ROUNDS, WARM_ROUNDS = 1.10, 10, 400, 3
PAIRS = 3
MODELS = ["minilm", "mobilenetv3", "dinov2"]


@functools.cache
def commands() -> list[list[Any]]:
    """Those of tests/helpers/run_model, for Linux and for Windows."""
    runtime = ortscope("runtimes", "install", RELEASE)["runtimes"][0]["path"]
    linux, windows = ROOT / "build", ROOT / "build/windows"
    return [
        [linux / "tests/run_model", runtime, linux / "lib/ortscope/libortscope_ops.so"],
        [
            wine.WINE,
            windows / "tests/windows/run_model.exe",
            wine.runtime(RELEASE),
            windows / "lib/ortscope/ortscope_ops.dll",
        ],
    ]


def times_us(folder: Path, model: onnx.ModelProto) -> tuple[list[float], list[float]]:
    """For each run in a profile, the time in our nodes, and the whole time."""
    ours = {node.op_type for node in model.graph.node if node.domain == DOMAIN}
    in_ours, whole = [0.0], []
    for event in json.loads(next(folder.glob("p_*.json")).read_text()):
        if event["name"] == "model_run":
            in_ours.append(0)
            whole.append(event["dur"])
        elif event["name"].endswith("_kernel_time") and event["args"]["op_name"] in ours:
            in_ours[-1] += event["dur"]
    return in_ours[WARM_ROUNDS:-1], whole[WARM_ROUNDS:]


def take_turns(programs: list[subprocess.Popen[bytes]], seconds: float) -> None:
    deadline = float("inf")
    for turn in range(MOST_ROUNDS):
        for program in programs[:: 1 if turn % 2 else -1]:
            assert program.stdin and program.stdout and program.stderr
            program.stdin.write(b"\n")
            if not program.stdout.readline():
                said = program.stderr.read().decode()
                raise RuntimeError(f"{program.args!r} ended with {program.wait()}: {said}")
        deadline = min(deadline, time.monotonic() + seconds)
        if turn >= WARM_ROUNDS + LEAST_ROUNDS and time.monotonic() > deadline:
            return


def ratios_of_a_pair(model: onnx.ModelProto, feeds: Feeds, isa: str, seconds: float) -> list[float]:
    """Windows' time over Linux's, as medians over the rounds: in our nodes, and in all."""
    work = WORK / "windows"
    shutil.rmtree(work, ignore_errors=True)
    folders = [work / "linux", work / "windows"]
    for folder in folders:
        folder.mkdir(parents=True)
    fed = onnx.ModelProto()
    fed.CopyFrom(model)
    fed.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feeds.items())
    onnx.save(fed, work / "model.onnx")
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    with ExitStack() as stack:
        programs = [
            stack.enter_context(
                subprocess.Popen(
                    [*one_core, *command, "../model.onnx"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    cwd=folder,
                    env=os.environ | wine.ENVIRONMENT | {"ORTSCOPE_ISA": isa},
                )
            )
            for command, folder in zip(commands(), folders, strict=True)
        ]
        take_turns(programs, seconds)
    on_linux, on_windows = (times_us(folder, model) for folder in folders)
    return [
        statistics.median(w / x for w, x in zip(windows, linux, strict=True))
        for windows, linux in zip(on_windows, on_linux, strict=True)
    ]


def ratios(model: onnx.ModelProto, feeds: Feeds, isa: str, seconds: float) -> list[float]:
    """The medians of several pairs, since the places of its buffers can slow a process."""
    pairs = [ratios_of_a_pair(model, feeds, isa, seconds / PAIRS) for _ in range(PAIRS)]
    return [statistics.median(column) for column in zip(*pairs, strict=True)]


def instruction_sets() -> list[str]:
    """The processor's best, and AVX2 too if that is not the best."""
    return (
        ["avx512vnni", "avx2"] if "avx512vl" in Path("/proc/cpuinfo").read_text() else ["avxvnni"]
    )


def against_linux() -> Iterator[Result]:
    target = f"at most {MOST_RATIO:.2f}"
    for name, (model, feeds) in families():
        by_set = {isa: ratios(model, feeds, isa, 0.4)[0] for isa in instruction_sets()}
        figure = ", ".join(f"{ratio:.2f} with {isa}" for isa, ratio in by_set.items())
        met = max(by_set.values()) <= MOST_RATIO
        yield Result(f"{name}, time under Wine over Linux's", figure, target, met)
    for name in MODELS:
        path, out = trained(name), WORK / "windows_optimized/model.onnx"
        shutil.rmtree(out.parent, ignore_errors=True)
        out.parent.mkdir()
        quick = ["--ort", RELEASE, "--threads", 1, "--keep-all", "--runs", 1, "--warmup", 1]
        ortscope("optimize", path, out, *quick)
        ours, whole = ratios(onnx.load(out), feeds_of(name, path), "", 2)
        figure = f"{ours:.2f} in our kernels, and {whole:.2f} with ORT's own"
        yield Result(f"{name}, time under Wine over Linux's", figure, target, ours <= MOST_RATIO)
