"""What GroupQueryAttention gains on a spelled-out Llama, by a stopwatch that is not ours."""

from __future__ import annotations

import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort

from bench.common import BINARY, WORK, Result, model, ortscope

PROMPT = np.random.default_rng(0).integers(100, 40000, 256).tolist()
STEPS = 32
ONCE = ("--ort", "1.32.0", "--threads", 1, "--runs", 1, "--warmup", 0)


def steps(path: Path) -> Iterator[tuple[int, float]]:
    """Each greedy token and the CPU time of its run, which other work disturbs least."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    caches = session.get_inputs()[3:]
    past = {c.name: np.zeros((1, c.shape[1], 0, c.shape[3]), np.float32) for c in caches}
    ids = PROMPT
    for total in range(len(PROMPT), len(PROMPT) + STEPS + 1):
        feeds = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(ids), total)[None],
        }
        start = time.thread_time()
        logits, *present = session.run(None, feeds | past)
        seconds = time.thread_time() - start
        past, ids = dict(zip(past, present, strict=True)), [int(logits[0, -1].argmax())]
        yield ids[0], seconds


def fused_attention() -> Iterator[Result]:
    original = model("llama135m")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        fused = Path(folder) / "fused.onnx"
        flags = ["--only", "decoder-attention", "--keep-all", *ONCE]
        error = ortscope("optimize", original, fused, *flags)["result"]["max_relative_error"]
        pairs = list(zip(steps(original), steps(fused), strict=True))
        gain = statistics.median(old[1] / new[1] for old, new in pairs[1:])
        old_ms, new_ms = (statistics.median(p[i][1] for p in pairs[1:]) * 1e3 for i in (0, 1))
        figure = f"{gain:.2f}x, {old_ms:.1f} to {new_ms:.1f} ms, relative error {error:.0e}"
        yield Result("llama135m decode at context 256", figure, "1.2x", gain >= 1.2)
        flags = ["--prompt-ids", ",".join(map(str, PROMPT)), "--new-tokens", STEPS + 1, *ONCE]
        generated = ortscope("generate", fused, *flags)["generation"][0]["tokens"]
    same = generated == [old[0] for old, _ in pairs] == [new[0] for _, new in pairs]
    yield Result(
        "its tokens, with two buffers and one", "equal" if same else "differ", "equal", same
    )


def private_mib(pid: int) -> float:
    """Resident memory, less mapped files."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def whole_command() -> Iterator[Result]:
    """`optimize` with its defaults, on a trained model."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        report = Path(folder) / "report.json"
        command = [BINARY, "optimize", model("smollm2"), Path(folder) / "fast.onnx", "-o", report]
        start, peak_mib = time.monotonic(), 0.0
        with subprocess.Popen([*map(str, command), "--ort", "1.32.0", "--threads", "1"]) as process:
            while process.poll() is None:
                peak_mib = max(peak_mib, private_mib(process.pid))
                time.sleep(0.02)
        seconds = time.monotonic() - start
        result = json.loads(report.read_text())["result"]
    figure = f"{result['speedup']:.2f}x, proved in {seconds:.0f} s"
    yield Result("optimize on SmolLM2", figure, "120 s", result["changed"] and seconds < 120)
    yield Result("its own memory", f"{peak_mib:.0f} MiB", "200 MiB", peak_mib < 200)
