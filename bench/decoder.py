"""What GroupQueryAttention gains on a spelled-out Llama."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common import WORK, Result, model, ortscope

RUNTIME = ("--ort", "1.31.1", "--threads", 1)


def tokens(path: Path) -> list[int]:
    flags = ["--prompt-tokens", 256, "--new-tokens", 16, "--runs", 1, "--warmup", 0]
    return list(ortscope("generate", path, *RUNTIME, *flags)["generation"][0]["tokens"])


def fused_attention() -> Iterator[Result]:
    original = model("llama135m")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        fused = Path(folder) / "fused.onnx"
        flags = ["--only", "decoder-attention", "--time", 120]
        result = ortscope("optimize", original, fused, *RUNTIME, *flags)["result"]
        same = tokens(fused) == tokens(original)
    figure = (
        "{speedup:.2f}x ({speedup_low:.2f} to {speedup_high:.2f}); prefill {prefill_speedup:.2f}x; "
        "relative error {max_relative_error:.0e}"
    ).format(**result)
    yield Result("llama135m decode at context 256", figure, "1.2x", result["speedup"] >= 1.2)
    yield Result("its tokens", "equal" if same else "differ", "equal", same)
