"""What `optimize` gains on SmolLM2 as Optimum exports it, by a stopwatch that is not ours."""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

from bench.common import ROOT, WORK, Result, ortscope, wheel_folder
from bench.llama_cpp import LlamaCpp
from bench.pipelines import exported
from bench.sessions import session

LAYERS, HEADS, KV_HEADS, HEAD_SIZE = 30, 9, 3, 64
STEPS = 48
DECODE_TARGETS = {128: 2.5, 1024: 2.8}
Tokens = NDArray[np.int64]


def instruction_sets() -> list[str]:
    """The widest first."""
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"avx512": "avx512vl", "avx2": "avx2", "neon": "asimd"}
    return [isa for isa, flag in needs.items() if flag in flags]


def prompt_of(length: int, batch: int = 1) -> Tokens:
    return np.random.default_rng(0).integers(100, 40000, (batch, length))


class Generation:
    """A greedy loop. Each row of the prompt has some padding on its left."""

    def __init__(self, model: ort.InferenceSession, prompt: Tokens, padding: Sequence[int] = (0,)):
        self.model, self.ids = model, prompt
        self.mask = 1 * (np.arange(prompt.shape[1]) >= np.array(padding)[:, None])
        empty = np.zeros((len(prompt), KV_HEADS, 0, HEAD_SIZE), np.float32)
        self.past = {port.name: empty for port in model.get_inputs() if "past" in port.name}
        self.made: list[list[int]] = []

    def step(self) -> NDArray[np.float32]:
        """Gives the logits."""
        positions = np.maximum(self.mask.cumsum(1) - 1, 0)[:, -self.ids.shape[1] :].copy()
        feeds = {"input_ids": self.ids, "attention_mask": self.mask, "position_ids": positions}
        logits, *present = self.model.run(None, feeds | self.past)
        self.past = dict(zip(self.past, present, strict=True))
        self.ids = logits[:, -1:].argmax(-1)
        self.mask = np.pad(self.mask, [(0, 0), (0, 1)], constant_values=1)
        self.made.append(self.ids.ravel().tolist())
        return np.asarray(logits)


def in_turns(
    actions: Sequence[Callable[[], object]], rounds: int, pause_s: float = 0
) -> list[list[float]]:
    """The seconds of each action in each round, after one round that is left out."""
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(1 + rounds):
        for action, own in zip(actions, seconds, strict=True):
            time.sleep(pause_s)
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [own[1:] for own in seconds]


def gain(before: Sequence[float], after: Sequence[float]) -> float:
    return statistics.median(old / new for old, new in zip(before, after, strict=True))


@functools.cache
def bytes_a_second(threads: int) -> float:
    """What this machine reads from beyond its caches, as `profile` measures it."""
    flags = ["--ort", wheel_folder(), "--threads", threads, "--runs", 1]
    report = ortscope("profile", ROOT / "tests/models/exports/torchscript_prelu.onnx", *flags)
    return float(report["machine"]["gb_s"]) * 1e9


def decoding(stock: Path, fast: Path, isa: str, threads: int, has_target: bool) -> Iterator[Result]:
    models = [session(stock, None, threads), session(fast, isa, threads)]
    bandwidth = bytes_a_second(threads)
    cases = [(128, [0]), (1024, [0]), (128, [0, 37, 5, 90])]
    for context, padding in cases if has_target else cases[:2]:
        loops = [Generation(model, prompt_of(context, len(padding)), padding) for model in models]
        old, new = in_turns([loop.step for loop in loops], STEPS)
        ratio, seconds, same = (
            gain(old, new),
            statistics.median(new),
            loops[0].made == loops[1].made,
        )
        read = fast.stat().st_size + sum(cache.nbytes for cache in loops[1].past.values())
        figure = (
            f"{ratio:.2f}x, {statistics.median(old) * 1e3:.1f} to {seconds * 1e3:.1f} ms, "
            f"{read / seconds / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s, "
            f"tokens {'equal' if same else 'differ'}"
        )
        least = DECODE_TARGETS[context] if has_target and len(padding) == 1 else 1
        name = f"decode at context {context}, batch {len(padding)}, {isa}, {threads} thread(s)"
        yield Result(name, figure, f"{least}x, equal", same and ratio >= least)


def prefill(stock: Path, fast: Path, isa: str) -> Iterator[Result]:
    models = [session(stock, None), session(fast, isa), session(fast, None)]

    def first_step(model: ort.InferenceSession, length: int) -> None:
        Generation(model, prompt_of(length)).step()

    for length in (16, 128, 1024):
        actions = [functools.partial(first_step, model, length) for model in models]
        old, *others = in_turns(actions, 3 if length > 128 else 9)
        for how, new in zip(("with", "without"), others, strict=True):
            ratio = gain(old, new)
            yield Result(
                f"prefill of {length}, {how} our library", f"{ratio:.2f}x", "0.97x", ratio >= 0.97
            )
    loops = [Generation(model, prompt_of(128)) for model in (models[0], models[2])]
    ratio = gain(*in_turns([loop.step for loop in loops], STEPS))
    yield Result("decode without our library", f"{ratio:.2f}x", "0.97x", ratio >= 0.97)


def against_llama_cpp(fast: Path, isa: str, threads: int, has_target: bool) -> Iterator[Result]:
    """Against the better of llama.cpp with flash attention and without."""
    model = session(fast, isa, threads)
    for context in DECODE_TARGETS:
        prompt, ratios = prompt_of(context), []
        for flash_attention in (True, False):
            with LlamaCpp(threads, flash_attention, context + STEPS + 2) as rival:
                ours = Generation(model, prompt)
                ours.step()
                rival.prefill(prompt[0].tolist())
                theirs = functools.partial(rival.step, int(ours.ids[0, 0]))
                # Its other threads spin for a while after a step.
                ratios.append(gain(*in_turns([theirs, ours.step], STEPS, 0.03 * (threads > 1))))
        least = 1.2 if has_target else 0
        name = f"decode against llama.cpp at context {context}, {threads} thread(s)"
        yield Result(
            name, f"{min(ratios):.2f}x", f"{least}x" if least else "none", min(ratios) >= least
        )


def print_resident_mib(path: str, isa: str = "") -> None:
    """For a process of its own: what a session adds, after a short generation."""

    def resident() -> float:
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
        )

    before = resident()
    loop = Generation(session(Path(path), isa), prompt_of(16))
    for _ in range(16):
        loop.step()
    print(resident() - before)


def sizes(stock: Path, fast: Path, isa: str) -> Iterator[Result]:
    script = "import sys, bench.language as it; it.print_resident_mib(*sys.argv[1:])"
    files = [path.stat().st_size / 2**20 for path in (stock, fast)]
    memory = [
        float(subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=ROOT))
        for arguments in ([str(stock)], [str(fast), isa])
    ]
    for name, (old, new), most in [("file", files, 0.45), ("resident memory", memory, 0.55)]:
        yield Result(
            name, f"{new / old:.0%}, {old:.0f} to {new:.0f} MiB", f"{most:.0%}", new / old <= most
        )


def serialized(graph: onnx.GraphProto) -> bytes:
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("ai.ortscope", 1)]
    return bytes(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    )


def attention_layers() -> bytes:
    """The attention of each of SmolLM2's layers, and nothing else."""
    kinds = {"queries": 1, "new": 1, "tokens": 7, "bias": 1, "table": 1}
    nodes, outputs = [], []
    for layer in range(LAYERS):
        pasts = [f"past.{layer}.{part}" for part in "kv"]
        made = [f"output.{layer}", *(name.replace("past", "present") for name in pasts)]
        inputs = ["queries", "new", "new", *pasts, "tokens", "bias", "table", "table"]
        nodes.append(
            onnx.helper.make_node(
                "RotaryCachedAttention",
                inputs,
                made,
                domain="ai.ortscope",
                num_heads=HEADS,
                kv_num_heads=KV_HEADS,
                head_size=HEAD_SIZE,
                rotary_size=HEAD_SIZE,
                scale=0.125,
                softcap=0.0,
            )
        )
        kinds |= dict.fromkeys(pasts, 1)
        outputs += [onnx.helper.make_tensor_value_info(name, 1, None) for name in made]
    ports = [onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    return serialized(onnx.helper.make_graph(nodes, "attention", ports, outputs))


def long_attention() -> Iterator[Result]:
    """Reading the cache takes the less of NumPy's time for it and what the bandwidth allows."""
    context, rng = 4096, np.random.default_rng(0)
    caches = rng.standard_normal((LAYERS, 2, 1, KV_HEADS, context + 64, HEAD_SIZE), np.float32)
    shapes = {
        "queries": (1, 1, HEADS * HEAD_SIZE),
        "new": (1, 1, KV_HEADS * HEAD_SIZE),
        "bias": (1, 1, 1, context),
        "table": (1, 1, 1, HEAD_SIZE),
    }
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for isa in instruction_sets():
        model = session(attention_layers(), isa)
        binding = model.io_binding()
        for name, array in (feeds | {"tokens": np.array(context - 1)}).items():
            binding.bind_cpu_input(name, array)
        for layer in range(LAYERS):
            binding.bind_output(f"output.{layer}")
            for part, cache in zip("kv", caches[layer], strict=True):
                buffer = ort.OrtValue.ortvalue_from_numpy(cache)
                binding.bind_ortvalue_input(f"past.{layer}.{part}", buffer)
                binding.bind_ortvalue_output(f"present.{layer}.{part}", buffer)
        ours, reads = in_turns(
            [functools.partial(model.run_with_iobinding, binding), caches.max], STEPS
        )
        used = context / caches.shape[-2]
        ratio = gain(ours, [used * min(s, caches.nbytes / bytes_a_second(1)) for s in reads])
        figure = f"{ratio:.2f} times a read of the cache, {statistics.median(ours) * 1e3:.1f} ms"
        name = f"attention at context 4,096, shared cache, {isa}"
        has_target = isa == instruction_sets()[0]
        yield Result(name, figure, "1.6" if has_target else "none", ratio <= 1.6 or not has_target)


def products(depth: int, columns: int, is_narrow: bool) -> bytes:
    """MatMuls of one input, with more weights than any cache holds."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    for i in range((1 << 25) // (depth * columns)):
        shape = (columns // 32, depth, 32) if is_narrow else (depth, columns)
        kind = onnx.TensorProto.BFLOAT16 if is_narrow else onnx.TensorProto.FLOAT
        values = rng.random(shape, np.float32).astype(onnx.helper.tensor_dtype_to_np_dtype(kind))
        weights.append(onnx.numpy_helper.from_array(values, f"w{i}"))
        ports = ["x", f"w{i}"], [f"y{i}"]
        nodes.append(
            onnx.helper.make_node("NarrowMatMulBf16", *ports, domain="ai.ortscope", columns=columns)
            if is_narrow
            else onnx.helper.make_node("MatMul", *ports)
        )
    x, *outputs = (
        onnx.helper.make_tensor_value_info(name, 1, None)
        for name in ["x", *(node.output[0] for node in nodes)]
    )
    return serialized(onnx.helper.make_graph(nodes, "products", [x], outputs, weights))


def many_rows() -> Iterator[Result]:
    for depth, columns in [(576, 1536), (1536, 576), (2048, 2048)]:
        models = [session(products(depth, columns, False), None)]
        models += [session(products(depth, columns, True), isa) for isa in instruction_sets()]
        for rows in (4, 32, 128, 512):
            feeds = {"x": np.ones((rows, depth), np.float32)}
            old, *news = in_turns(
                [functools.partial(model.run, None, feeds) for model in models], 9
            )
            ratios = [gain(old, new) for new in news]
            figure = ", ".join(
                f"{r:.2f}x with {isa}" for r, isa in zip(ratios, instruction_sets(), strict=True)
            )
            yield Result(
                f"{rows} x {depth} x {columns} against ORT's MatMul",
                figure,
                "0.97x",
                ratios[0] >= 0.97,
            )


def against_stock() -> Iterator[Result]:
    stock = exported("smollm2") / "model.onnx"
    widest, *narrower = instruction_sets()
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        fast = Path(folder) / "fast.onnx"
        flags = ["--ort", wheel_folder(), "--threads", 1, "--keep-all", "--runs", 1, "--warmup", 0]
        ortscope("optimize", stock, fast, *flags)
        yield from sizes(stock, fast, widest)
        yield from decoding(stock, fast, widest, threads=1, has_target=True)
        for isa in narrower:
            yield from decoding(stock, fast, isa, threads=1, has_target=False)
        yield from decoding(stock, fast, widest, threads=2, has_target=False)
        yield from prefill(stock, fast, widest)
        for threads in (1, 2):
            yield from against_llama_cpp(fast, widest, threads, has_target=threads == 1)
