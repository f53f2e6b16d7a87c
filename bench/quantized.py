"""What `optimize --quality` gains, beside quantize_dynamic and llama.cpp, and whether its quality
holds on data that it has not seen."""

from __future__ import annotations

import functools
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.quantization import quantize_dynamic

from bench.common import BINARY, ROOT, WORK, Result, ortscope, usage, wheel_folder
from bench.everyday import Feeds, trained
from bench.language import STEPS, Generation, gain, in_turns
from bench.llama_cpp import LlamaCpp, quantized_gguf_file
from bench.pipelines import ENVIRONMENT, exported
from bench.sessions import paired_speedups, session

# Each model's kind of data, metric and limit.
ENCODERS = {
    "minilm": ("texts", "cosine", 0.995),
    "e5": ("texts", "cosine", 0.995),
    "dinov2": ("images", "cosine", 0.995),
    "whisper": ("audio", "cosine", 0.995),
    "distilbert": ("texts", "top1", 0.98),
}
CONVOLUTIONAL = dict.fromkeys(("resnet50", "mobilenetv3"), ("images", "top1", 0.98))
RIVALS: dict[str, dict[str, Any]] = {
    "quantize_dynamic": {},
    "quantize_dynamic by channel": {
        "per_channel": True,
        "reduce_range": True,
        "op_types_to_quantize": ["MatMul"],
    },
}
MEAN_TARGET, DECODE_TARGET, Q8_TARGET, MOST_MEGABYTES = 1.55, 4.3, 1.5, 120
FINE_KL, COARSE_KL = 0.005, 0.06
MOST_SECONDS = {"minilm": 180, "smollm2": 600}
NO_SLOWER = 0.97  # Two sessions of one model differ by about this much.
ISA = os.environ.get("ORTSCOPE_ISA", "avx512vnni")  # a cap on our kernels: by default, none
CONTEXT, CHECKED_TEXTS = 128, 100
REAL_DATA = [str(ROOT / "build/optimum/bin/python"), "-m", "bench.real_data"]


def real_data(kind: str) -> tuple[Path, Path]:
    """The requests that `optimize` gets, and those that check it. They are made once."""
    folder, draft = WORK / f"real_{kind}", WORK / "real_draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        whisper = [str(trained("whisper").parent)] if kind == "audio" else []
        command = [*REAL_DATA, kind, str(draft), *whisper]
        subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, check=True)
        draft.rename(folder)
    suffix = ".txt" if kind == "texts" else ""
    return folder / f"{kind}{suffix}", folder / f"{kind}_other{suffix}"


def token_ids(texts: Path, model: Path) -> list[list[int]]:
    command = [*REAL_DATA, "ids", str(texts), str(model.with_name("tokenizer.json"))]
    return list(json.loads(subprocess.check_output(command, cwd=ROOT, env=ENVIRONMENT)))


def requests_in(data: Path, model: Path, ports: Sequence[Any]) -> list[Feeds]:
    if data.is_dir():
        return [dict(np.load(path)) for path in sorted(data.iterdir())]
    requests = []
    for ids in map(np.atleast_2d, token_ids(data, model)):
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        requests.append({port.name: known[port.name] for port in ports})
    return requests


@dataclass
class Optimized:
    path: Path
    seconds: float
    reported: float | None  # the figure that its report gives for the limit

    @property
    def megabytes(self) -> float:
        return sum(file.stat().st_size for file in self.path.parent.glob("model.onnx*")) / 1e6

    def summary(self) -> str:
        figure = "not quantized" if self.reported is None else f"{self.reported:.5f}"
        return f"its report has {figure}"


def empty_folder(label: str) -> Path:
    folder = WORK / f"quantized_{label}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def conditions(data: Path) -> list[object]:
    return ["--ort", wheel_folder(), "--threads", 1, "--data", data]


def optimized(path: Path, data: Path, limit: str | None) -> Optimized:
    """With no limit, the exact result."""
    out = empty_folder(limit or "exact") / "model.onnx"
    start = time.monotonic()
    flags = ["--quality", limit] if limit else []
    os.environ["ORTSCOPE_ISA"] = ISA
    report = ortscope("optimize", path, out, *conditions(data), *flags)
    bound = [row["value"] for row in report.get("quality", []) if row["limit"] is not None]
    return Optimized(out, time.monotonic() - start, bound[0] if bound else None)


def rival(path: Path, options: dict[str, Any]) -> ort.InferenceSession:
    out = empty_folder("rival") / "model.onnx"
    quantize_dynamic(path, out, **options)
    return session(out, None)


def search_time(name: str, ours: Optimized) -> Result:
    most = MOST_SECONDS.get(name)
    figure = f"{ours.seconds:.0f} s, and {ours.megabytes:.0f} MB"
    return Result(
        "  optimize", figure, f"{most} s" if most else "none", not most or ours.seconds < most
    )


def cosines(x: Any, y: Any) -> Any:
    x, y = x.astype(float), y.astype(float)
    return (x * y).sum(-1) / np.linalg.norm(x, axis=-1) / np.linalg.norm(y, axis=-1)


def quality_of(
    model: ort.InferenceSession, metric: str, requests: list[Feeds], expected: list[Any]
) -> tuple[float, str]:
    """The figure, and words for it. No request has padding."""
    pairs = [(x, model.run(None, feeds)[0]) for x, feeds in zip(expected, requests, strict=True)]
    if metric == "top1":
        share = float(np.mean([x.argmax(-1) == y.argmax(-1) for x, y in pairs]))
        return share, f"top1 {share:.4f}"
    pooled = [cosines(x.mean(1), y.mean(1)).mean() for x, y in pairs]
    tokens = np.concatenate([cosines(x, y).ravel() for x, y in pairs])
    words = (
        f"cosine {np.mean(pooled):.5f} (worst {min(pooled):.4f}; "
        f"for each token {tokens.mean():.4f}, worst {tokens.min():.3f})"
    )
    return float(np.mean(pooled)), words


def run_all(model: ort.InferenceSession, requests: list[Feeds]) -> None:
    for feeds in requests:
        model.run(None, feeds)


def plain_model(name: str, speedups: list[float]) -> Iterator[Result]:
    kind, metric, limit = (ENCODERS | CONVOLUTIONAL)[name]
    path, (data, other) = trained(name), real_data(kind)
    ours, exact = optimized(path, data, f"{metric}={limit}"), optimized(path, data, None)
    stock, fast = session(path, None), session(ours.path, ISA)
    rivals = {label: rival(path, options) for label, options in RIVALS.items()}
    requests = requests_in(other, path, stock.get_inputs())
    expected = [stock.run(None, feeds)[0] for feeds in requests]

    models = [stock, fast, session(exact.path, ISA), *rivals.values()]
    timed = requests[: 16 if kind == "texts" else 1]
    runners = [functools.partial(run_all, model, timed) for model in models]
    _, speedup, exact_speedup, *theirs = paired_speedups(runners, 20, least=15)
    if name in ENCODERS:
        speedups.append(speedup)
    figure = f"{speedup:.2f}x, and the exact result {exact_speedup:.2f}x"
    yield Result(name, figure, "no slower than exact", speedup >= NO_SLOWER * exact_speedup)
    value, words = quality_of(fast, metric, requests, expected)
    yield Result("  on other data", f"{words}; {ours.summary()}", str(limit), value >= limit)
    for (label, model), ratio in zip(rivals.items(), theirs, strict=True):
        value, words = quality_of(model, metric, requests, expected)
        is_ahead = value >= limit and NO_SLOWER * ratio > speedup
        yield Result(f"  {label}", f"{ratio:.2f}x, {words}", "slower, or misses", not is_ahead)
    yield search_time(name, ours)


def forced_logits(model: ort.InferenceSession, ids: list[int], steps: int) -> Any:
    """Of each position: a prefill, and then the last tokens one by one."""
    loop = Generation(model, np.array([ids[: len(ids) - steps]]))
    rows = [loop.step()[0]]
    for token in ids[len(ids) - steps :]:
        loop.ids = np.array([[token]])
        rows.append(loop.step()[0])
    return np.concatenate(rows)


def half_in_steps(model: ort.InferenceSession, ids: list[int]) -> Any:
    return forced_logits(model, ids, len(ids) // 2)


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype(float) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def language_quality(
    stock: ort.InferenceSession, logits_of: Callable[[list[int]], Any], texts: list[list[int]]
) -> tuple[float, str]:
    """The mean KL divergence, and words for it."""
    divergences, agreements, gaps = [], [], []
    for ids in texts:
        p, q = log_softmax(forced_logits(stock, ids, 0)), log_softmax(logits_of(ids))
        divergences += (np.exp(p) * (p - q)).sum(-1).tolist()
        agreements += (p.argmax(-1) == q.argmax(-1)).tolist()
        gaps += (p - q)[np.arange(len(ids) - 1), ids[1:]].tolist()
    kl = statistics.fmean(divergences)
    return (
        kl,
        f"kl {kl:.5f}, top1 {np.mean(agreements):.3f}, perplexity {np.exp(np.mean(gaps)):.3f}x",
    )


def first_step(model: ort.InferenceSession, prompt: list[int]) -> None:
    Generation(model, np.array([prompt])).step()


def speedups_of(models: list[ort.InferenceSession], prompt: list[int]) -> list[tuple[float, float]]:
    """Each one's speed-up over the first, in decode steps and in the prefill."""
    steps = in_turns([Generation(model, np.array([prompt])).step for model in models], STEPS)
    prefills = in_turns([functools.partial(first_step, model, prompt) for model in models], 9)
    return [
        (gain(steps[0], step), gain(prefills[0], prefill))
        for step, prefill in zip(steps, prefills, strict=True)
    ]


def against_llama_cpp(
    model: ort.InferenceSession, weights: Path, prompt: list[int]
) -> tuple[float, float]:
    """Our speed-ups over the better of llama.cpp with flash attention and without."""
    decode, prefill = [], []
    for flash_attention in (True, False):
        with LlamaCpp(1, flash_attention, CONTEXT + STEPS + 2, weights) as other:
            starts = [functools.partial(other.prefill, prompt)]
            prefill.append(gain(*in_turns([*starts, lambda: first_step(model, prompt)], 5)))
            ours = Generation(model, np.array([prompt]))
            ours.step()
            theirs = functools.partial(other.step, int(ours.ids[0, 0]))
            decode.append(gain(*in_turns([theirs, ours.step], STEPS)))
    return min(decode), min(prefill)


def language_model() -> Iterator[Result]:
    folder = Path(os.environ.get("ORTSCOPE_ZOO", WORK)) / "smollm2"
    path = (folder if folder.exists() else exported("smollm2")) / "model.onnx"
    data, other = real_data("texts")
    texts = [ids[:CONTEXT] for ids in token_ids(other, path)[:CHECKED_TEXTS]]
    prompt = [token for ids in texts for token in ids][:CONTEXT]
    limits = {FINE_KL: "Q8_0", COARSE_KL: "Q4_0"}
    results = [optimized(path, data, f"kl={limit}") for limit in limits]
    stock, exact = session(path, None), session(optimized(path, data, None).path, ISA)
    fast = [session(ours.path, ISA) for ours in results]
    _, exact_ratios, *ratios = speedups_of([stock, exact, *fast], prompt)
    words = "decode {:.2f}x, prefill {:.2f}x"
    yield Result("smollm2, exact", words.format(*exact_ratios), "none", True)

    for (limit, form), ours, model, (decode, prefill) in zip(
        limits.items(), results, fast, ratios, strict=True
    ):
        target, met = f"{DECODE_TARGET}x and 1x", decode >= DECODE_TARGET and prefill >= NO_SLOWER
        if limit == COARSE_KL:
            target = f"faster still, in under {MOST_MEGABYTES} MB"
            met = decode > ratios[0][0] and ours.megabytes < MOST_MEGABYTES
        figure = f"{words.format(decode, prefill)}, {ours.megabytes:.0f} MB"
        yield Result(f"smollm2 at kl={limit}", figure, target, met)
        kl, quality = language_quality(stock, functools.partial(half_in_steps, model), texts)
        yield Result("  on other data", f"{quality}; {ours.summary()}", str(limit), kl <= limit)
        weights = quantized_gguf_file(form)
        lead = against_llama_cpp(model, weights, prompt)
        with LlamaCpp(1, True, CONTEXT, weights) as llama:
            _, quality = language_quality(stock, llama.logits_of_each, texts)
        least = Q8_TARGET if limit == FINE_KL else 0
        figure = f"{words.format(*lead)}; it has {quality}, {weights.stat().st_size / 1e6:.0f} MB"
        target = f"{least}x" if least else "none"
        yield Result(f"  against llama.cpp's {form}", figure, target, lead[0] >= least)
        yield search_time("smollm2", ours)

    for label, options in RIVALS.items():
        model = rival(path, options)
        theirs = speedups_of([stock, model], prompt)[1]
        _, quality = language_quality(stock, functools.partial(half_in_steps, model), texts)
        yield Result(f"smollm2, {label}", f"{words.format(*theirs)}, {quality}", "none", True)


def memory() -> Iterator[Result]:
    """The largest of the command's processes. Each text has a number, so that none repeats."""
    lines, peaks = real_data("texts")[0].read_text().splitlines()[:200], []
    for count in (200, 20_000):
        folder = empty_folder("memory")
        data = folder / "texts.txt"
        data.write_text("".join(f"{i}. {lines[i % len(lines)]}\n" for i in range(count)))
        flags = [*conditions(data), "--quality", "cosine=0.995"]
        used = usage(BINARY, "optimize", trained("minilm"), folder / "model.onnx", *flags)
        peaks.append(used.peak_mib)
    figure = f"{peaks[0]:.0f} MiB for 200 requests, and {peaks[1]:.0f} MiB for 20,000"
    yield Result("peak memory on minilm", figure, "within 10%", peaks[1] <= 1.1 * peaks[0])


def against_stock() -> Iterator[Result]:
    """MODELS picks among the models, and "memory"."""
    everything = [*ENCODERS, *CONVOLUTIONAL, "smollm2", "memory"]
    speedups: list[float] = []
    for name in os.environ.get("MODELS", " ".join(everything)).split():
        if name == "memory":
            yield from memory()
        elif name == "smollm2":
            yield from language_model()
        else:
            yield from plain_model(name, speedups)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        name = f"geometric mean of {len(speedups)} encoder(s)"
        yield Result(name, f"{mean:.2f}x", f"{MEAN_TARGET}x", mean >= MEAN_TARGET)
