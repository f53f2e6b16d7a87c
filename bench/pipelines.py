"""Whisper and T5 from end to end, against a stopwatch on Optimum's own pipeline."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.common import ROOT, WORK, Result, ortscope, wheel_folder
from bench.optimum_pipeline import MODELS

ROUNDS, REPEATS, NEW_TOKENS = 9, 5, 32
OPTIMUM = [str(ROOT / "build/optimum/bin/python"), "-m", "bench.optimum_pipeline"]
ENVIRONMENT = os.environ | {"LD_LIBRARY_PATH": str(ROOT / "build/torch/lib")}
SENTENCE = "The old house at the end of the street was sold to a family with three children. "
SPEECH = SENTENCE + "They painted it blue, planted a garden, and asked the neighbours to dinner."

# Makes this many tokens, and gives the time in microseconds and the tokens.
Pipeline = Callable[[int], tuple[float, list[int]]]


def exported(name: str) -> Path:
    path, draft = WORK / name, WORK / "draft"
    if not path.exists():
        print(f"exporting {name} with Optimum", file=sys.stderr)
        shutil.rmtree(draft, ignore_errors=True)
        command = [*OPTIMUM, "export", name, str(draft)]
        subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, stdout=sys.stderr, check=True)
        draft.rename(path)
    return path


def make_request(name: str, folder: Path) -> tuple[Path, list[object]]:
    """The encoder's inputs in a file, and the flags that give ortscope the same."""
    path = WORK / f"{name}.npz"
    flags: list[object] = ["--ort", wheel_folder(), "--threads", 1]
    is_speech = "speech" in MODELS[name][1]
    text = SPEECH if is_speech else "translate English to German: " + SENTENCE * 20
    command = [*OPTIMUM, "speak" if is_speech else "tokenize", str(folder), text, str(path)]
    subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, check=True)
    return path, [*flags, *(["--inputs", path] if is_speech else ["--prompt", text])]


@contextmanager
def in_optimum(name: str, folder: Path, inputs: Path, library: str | None) -> Iterator[Pipeline]:
    command = [*OPTIMUM, "serve", name, str(folder), *([library] if library else [])]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, text=True, **pipes) as server:

        def generate(new_tokens: int) -> tuple[float, list[int]]:
            assert server.stdin and server.stdout
            request = {"inputs": str(inputs), "new_tokens": new_tokens}
            print(json.dumps(request), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
            return answer["us"], answer["tokens"]

        generate(2)
        yield generate


def same_tokens(name: str, expected: list[int], got: list[int]) -> Result:
    same = bool(expected) and expected == got
    return Result(name, f"{len(expected)} equal" if same else "differ", "equal", same)


def our_stopwatch(name: str, flags: list[object], original: Pipeline) -> Iterator[Result]:
    ratios = []
    for _ in range(2 * ROUNDS):
        # `generate` times first and profiles afterwards, so this order keeps the two close.
        theirs_us = statistics.median(original(1)[0] for _ in range(REPEATS))
        report = ortscope("generate", exported(name), *flags, "--runs", REPEATS, "--new-tokens", 1)
        ratios.append(report["generation"][0]["ttft_us"] / theirs_us)
    ratio = statistics.median(ratios)
    met = abs(ratio - 1) <= 0.05
    yield Result(f"{name}, TTFT against Optimum's", f"{ratio:.3f}", "0.95 to 1.05", met)
    # Optimum stops at the end of a text, and we do not.
    expected = original(NEW_TOKENS)[1]
    report = ortscope(
        "generate", exported(name), *flags, "--runs", 1, "--new-tokens", len(expected)
    )
    ours = report["generation"][0]["tokens"]
    yield same_tokens(f"{name}, our tokens against Optimum's", expected, ours)


def gain(name: str, original: Pipeline, optimized: Pipeline) -> Iterator[Result]:
    ratios = []
    for turn in range(2 * ROUNDS):
        order = [original, optimized] if turn % 2 else [optimized, original]
        answers = {pipeline: pipeline(NEW_TOKENS) for pipeline in order}
        ratios.append(answers[original][0] / answers[optimized][0])
    speedup = statistics.median(ratios)
    yield Result(f"{name}, optimized, in Optimum", f"{speedup:.2f}x", "above 1.03x", speedup > 1.03)
    yield same_tokens(f"{name}, optimized, its tokens", answers[original][1], answers[optimized][1])


def end_to_end() -> Iterator[Result]:
    for name in ("whisper-tiny", "t5-small"):
        folder, out = exported(name), WORK / f"{name}-optimized"
        inputs, flags = make_request(name, folder)
        shutil.rmtree(out, ignore_errors=True)
        library = ortscope("optimize", folder, out, *flags)["result"]["ops_library"]
        with in_optimum(name, folder, inputs, None) as original:
            yield from our_stopwatch(name, flags, original)
            with in_optimum(name, out, inputs, library) as optimized:
                yield from gain(name, original, optimized)
        shutil.rmtree(out)
