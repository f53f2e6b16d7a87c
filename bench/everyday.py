"""Encoders, vision and speech models: what `optimize` makes of each, against stock ONNX Runtime and
OpenVINO."""

from __future__ import annotations

import importlib
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.common import ROOT, WORK, Result, ortscope, wheel_folder
from bench.gated import FALLBACK
from bench.sessions import paired_speedups, session

TARGETS = {
    "minilm": 1.12,
    "e5": 1.33,
    "distilbert": 1.17,
    "dinov2": 1.37,
    "whisper": 1.22,
    "resnet50": 1.15,
    "mobilenetv3": 1.05,
    "piper": 1.45,
    "kokoro": 1.7,
}
MEAN_TARGET, STOCK_MEAN_TARGET, MOST_SECONDS = 1.28, 1.10, 120
Feeds = dict[str, Any]


def trained(name: str) -> Path:
    """From the folder ORTSCOPE_ZOO, which has a folder for each model; or else exported once."""
    folder = Path(os.environ.get("ORTSCOPE_ZOO", WORK / "trained")) / name
    if not folder.exists():
        draft = WORK / "trained_draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        command = [str(ROOT / "build/optimum/bin/python"), "-m", "bench.trained", name, str(draft)]
        subprocess.run(command, cwd=ROOT, check=True, stdout=sys.stderr)
        folder.parent.mkdir(exist_ok=True)
        shutil.move(draft, folder)
    return folder / ("encoder_model.onnx" if name == "whisper" else "model.onnx")


def kokoro_voice(tokens: int) -> Any:
    """A random style would make noise of an unreal length. The npm package has real ones."""
    if not list(WORK.glob("kokoro-js*.tgz")):
        subprocess.run(
            ["npm", "pack", "--silent", "kokoro-js"], cwd=WORK, check=True, stdout=sys.stderr
        )
    with tarfile.open(next(WORK.glob("kokoro-js*.tgz"))) as package:
        voice = package.extractfile("package/voices/af_heart.bin")
        assert voice
        return np.frombuffer(voice.read(), np.float32).reshape(-1, 1, 256)[tokens]


def feeds_of(name: str, path: Path) -> Feeds:
    """One sequence of 128 tokens, one picture, 30 s of sound, or a few words without noise."""
    rng = np.random.default_rng(0)
    if name == "piper":
        scales = np.array([0, 1, 0], np.float32)
        return {
            "input": rng.integers(1, 100, (1, 32)),
            "input_lengths": np.array([32]),
            "scales": scales,
        }
    if name == "kokoro":
        phonemes = np.array([[0, *rng.integers(43, 69, 22), 0]])
        return {"input_ids": phonemes, "style": kokoro_voice(24), "speed": np.ones(1, np.float32)}
    known: Feeds = {
        "pixel_values": rng.standard_normal((1, 3, 224, 224), np.float32),
        "input_features": rng.uniform(-1, 1, (1, 80, 3000)).astype(np.float32),
        "input_ids": rng.integers(1000, 20000, (1, 128)),
        "attention_mask": np.ones((1, 128), np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    }
    return {
        port.name: known[port.name]
        for port in onnx.load(path, load_external_data=False).graph.input
    }


def optimized(path: Path, feeds: Feeds, label: str, *flags: str) -> tuple[Path, float]:
    """With the command's defaults, on one thread. Gives the file, and the seconds that it took."""
    folder = WORK / f"everyday_{label}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    np.savez(folder / "inputs.npz", **feeds)
    conditions = ["--ort", wheel_folder(), "--threads", 1, "--inputs", folder / "inputs.npz"]
    start = time.monotonic()
    ortscope("optimize", path, folder / "model.onnx", *conditions, *flags)
    return folder / "model.onnx", time.monotonic() - start


def runner(path: Path, feeds: Feeds, isa: str | None = None, threads: int = 1) -> Callable[[], Any]:
    loaded = session(path, isa, threads)
    return lambda: loaded.run(None, feeds)


def openvino_runner(path: Path, feeds: Feeds) -> Callable[[], Any]:
    """In float32: on some processors it would choose bfloat16 by itself."""
    sys.path.append(str(ROOT / "build/openvino"))
    options = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    compiled = importlib.import_module("openvino").Core().compile_model(path, "CPU", options)
    request = compiled.create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True)


def decibels(got: Any, expected: Any) -> float:
    if got.shape != expected.shape:
        return -np.inf
    noise = np.sum((got.astype(float) - expected) ** 2)
    return float(10 * np.log10(np.sum(expected.astype(float) ** 2) / noise)) if noise else np.inf


def measure(name: str, speedups: list[float], stock_speedups: list[float]) -> Iterator[Result]:
    path = trained(name)
    feeds = feeds_of(name, path)
    fast, seconds = optimized(path, feeds, "kernels")
    plain, _ = optimized(path, feeds, "stock", "--kernels", "off")
    original, ours = runner(path, feeds), runner(fast, feeds, "avx512")
    others = [
        runner(fast, feeds, "avx2"),
        runner(fast, feeds),
        runner(plain, feeds),
        openvino_runner(path, feeds),
    ]
    _, widest, avx2, fallback, stock, rival = paired_speedups(
        [original, ours, *others], 25, least=15
    )
    pair = [runner(path, feeds, None, 2), runner(fast, feeds, "avx512", 2)]
    threaded = paired_speedups(pair, 6, time.perf_counter)[1]
    speedups.append(widest)
    stock_speedups.append(stock)
    figure = (
        f"{widest:.2f}x at {decibels(ours()[0], original()[0]):.0f} dB; AVX2 {avx2:.2f}x; "
        f"on two threads {threaded:.2f}x; with --kernels off {stock:.2f}x"
    )
    yield Result(name, figure, f"{TARGETS[name]}x", widest >= TARGETS[name])
    yield Result("  OpenVINO", f"{rival:.2f}x", "no faster than ours", rival <= widest)
    yield Result("  without our library", f"{fallback:.2f}x", f"{FALLBACK}x", fallback >= FALLBACK)
    yield Result("  optimize", f"{seconds:.0f} s", f"{MOST_SECONDS} s", seconds < MOST_SECONDS)


def against_stock() -> Iterator[Result]:
    speedups: list[float] = []
    stock_speedups: list[float] = []
    for name in os.environ.get("MODELS", " ".join(TARGETS)).split():
        yield from measure(name, speedups, stock_speedups)
    for label, ratios, target in [
        ("geometric mean", speedups, MEAN_TARGET),
        ("  with --kernels off", stock_speedups, STOCK_MEAN_TARGET),
    ]:
        mean = statistics.geometric_mean(ratios)
        yield Result(label, f"{mean:.2f}x", f"{target}x", mean >= target)


def padded_batch() -> Iterator[Result]:
    """Eight sequences of up to 128 tokens, of which 40% are real."""
    path, lengths = trained("minilm"), np.array([128, 10, 64, 25, 40, 80, 18, 45])
    feeds = {key: value.repeat(len(lengths), 0) for key, value in feeds_of("minilm", path).items()}
    real = np.arange(128) < lengths[:, None]
    feeds["attention_mask"] = real.astype(np.int64)
    skipping, _ = optimized(path, feeds, "padding", "--allow", "skip-padding")
    whole, _ = optimized(path, feeds, "kernels")
    runners = [
        runner(path, feeds),
        runner(skipping, feeds, "avx512"),
        runner(whole, feeds, "avx512"),
    ]
    _, speedup, without = paired_speedups(runners, 10)
    agreement = decibels(runners[1]()[0][real], runners[0]()[0][real])
    figure = (
        f"{speedup:.2f}x, and {speedup / without:.2f}x over the exact rewrites; "
        f"{agreement:.0f} dB at the real tokens"
    )
    yield Result(
        "skip-padding on minilm", figure, "1.8x, and 95 dB", speedup >= 1.8 and agreement >= 95
    )
