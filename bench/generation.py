"""Whether `generate` makes the tokens that Python does, and measures what a stopwatch does."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as og

from bench.common import ROOT, TRAINED, WORK, Result, model, ortscope, wheel_folder

ROUNDS, REPEATS, NEW_TOKENS = 7, 3, 32
PROMPT = np.random.default_rng(0).integers(100, 40000, 64).tolist()

# Starts a generation, and gives its tokens one by one.
Loop = Callable[[], Iterator[int]]


def genai_folder() -> Path:
    path, draft = WORK / "smollm2_genai", WORK / "draft"
    if not path.exists():
        print(f"building {TRAINED} for genai", file=sys.stderr)
        builder = [
            ROOT / "build/genai-builder/bin/python",
            "-m",
            "onnxruntime_genai.models.builder",
        ]
        flags = f"-m {TRAINED} -p fp32 -e cpu --extra_options hf_token=false".split()
        subprocess.run(
            [*map(str, builder), "-o", str(draft), "-c", str(WORK / "hub"), *flags],
            env=os.environ | {"LD_LIBRARY_PATH": str(ROOT / "build/torch/lib")},
            stdout=sys.stderr,
            check=True,
        )
        draft.rename(path)
    return path


def bare_loop(path: Path) -> Loop:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    caches = session.get_inputs()[3:]

    def tokens() -> Iterator[int]:
        past = {c.name: np.zeros((1, c.shape[1], 0, c.shape[3]), np.float32) for c in caches}
        ids, total = PROMPT, len(PROMPT)
        while True:
            feeds = {
                "input_ids": np.array([ids]),
                "attention_mask": np.ones((1, total), np.int64),
                "position_ids": np.arange(total - len(ids), total)[None],
            }
            logits, *present = session.run(None, feeds | past)
            past = dict(zip(past, present, strict=True))
            ids, total = [int(logits[0, -1].argmax())], total + 1
            yield ids[0]

    return tokens


def genai_loop(path: Path) -> Loop:
    config = og.Config(str(path))
    config.overlay('{"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}')
    loaded = og.Model(config)

    def steps(generator: og.Generator) -> Iterator[int]:
        generator.append_tokens(PROMPT)
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    def tokens() -> Iterator[int]:
        params, length = og.GeneratorParams(loaded), len(PROMPT) + NEW_TOKENS
        params.set_search_options(do_sample=False, min_length=length, max_length=length)
        return steps(og.Generator(loaded, params))

    return tokens


def stopwatch(loop: Loop) -> tuple[float, float, list[int]]:
    """Microseconds to the first token, tokens a second after it, and the tokens."""
    firsts, rates = [], []
    for _ in range(1 + REPEATS):
        tokens = loop()
        start = time.perf_counter()
        made = [next(tokens)]
        first = time.perf_counter()
        made += [next(tokens) for _ in range(NEW_TOKENS - 1)]
        rates.append((NEW_TOKENS - 1) / (time.perf_counter() - first))
        firsts.append((first - start) * 1e6)
    return statistics.median(firsts[1:]), statistics.median(rates[1:]), made


def compare(label: str, path: Path, loop: Loop) -> Iterator[Result]:
    flags = ["--ort", wheel_folder(), "--threads", 1, "--runs", REPEATS, "--new-tokens", NEW_TOKENS]
    ratios: dict[str, list[float]] = {"TTFT": [], "tokens a second": []}
    for _ in range(ROUNDS):
        report = ortscope("generate", path, "--prompt-ids", ",".join(map(str, PROMPT)), *flags)
        row = report["generation"][0]
        ttft_us, rate, tokens = stopwatch(loop)
        ratios["TTFT"].append(row["ttft_us"] / ttft_us)
        ratios["tokens a second"].append(row["decode_tok_s"] / rate)
    same = row["tokens"] == tokens
    yield Result(f"{label}, tokens against Python's", "equal" if same else "differ", "equal", same)
    for name, values in ratios.items():
        ratio = statistics.median(values)
        met = abs(ratio - 1) <= 0.05
        yield Result(f"{label}, {name} against Python's", f"{ratio:.3f}", "0.95 to 1.05", met)
    if row["loop_us"] is not None:
        share = row["loop_us"] / row["token_median_us"]
        yield Result(f"{label}, our loop in a step", f"{share:.2%}", "under 1%", share < 0.01)


def against_a_stopwatch() -> Iterator[Result]:
    yield from compare("SmolLM2, bare", model("smollm2"), bare_loop(model("smollm2")))
    yield from compare("SmolLM2, genai", genai_folder(), genai_loop(genai_folder()))


def late_window() -> Iterator[Result]:
    flags = ["--ort", wheel_folder(), "--prompt-tokens", 8, "--runs", 1, "--window", "1000-1016"]
    phases = ortscope("generate", model("llama135m"), *flags)["phases"]
    steps = {phase["phase"]: phase["runs"] for phase in phases}
    yield Result(
        "llama135m, tokens 1,000 to 1,016", str(steps), "17 steps", steps == {"decode": 17}
    )
