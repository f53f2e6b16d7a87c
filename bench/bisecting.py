"""`bisect` on real regressions, and on a real slowdown that an option causes."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.common import ROOT, Result, model, ortscope

SAVE_MODELS = """
import sys, onnx
from models import slow_models, small_models
onnx.save(slow_models.layer_norm(), sys.argv[1] + "/layernorm.onnx")
onnx.save(slow_models.prelu(False), sys.argv[1] + "/prelu.onnx")
onnx.save(small_models.mlp(rows=4, width=1024), sys.argv[1] + "/mlp.onnx")
"""


def bisect(path: Path, folder: Path, *flags: object) -> tuple[Any, str]:
    start = time.monotonic()
    repro = folder / path.stem
    found = ortscope("bisect", path, "--threads", 1, "--save-repro", repro, *flags)["bisect"]
    if not found["first_bad"]:
        return found, "nothing found"
    figure = f"{found['last_good']} to {found['first_bad']}, {found['ratio']:.2f}x in {found['op']}"
    if found["minimal_ratio"]:
        figure += f", minimal model {found['minimal_ratio']:.2f}x"
    return found, f"{figure}, {time.monotonic() - start:.0f} s"


def without_prepacking(folder: Path, release: str) -> Path:
    """A wrapper around the release, whose only difference is that default."""
    target = ["cmake", "--build", "build", "--target", "faulty_ort"]
    subprocess.run(target, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    folder.mkdir()
    shutil.copy(ROOT / "build/tests/libfaulty_ort.so", folder / "libonnxruntime.so")
    real = ortscope("runtimes", "install", release)["runtimes"][0]["path"]
    settings = {"MODE": "plain", "REAL": real, "DEFAULT": "session.disable_prepacking=1"}
    for name, value in settings.items():
        (folder / f"FAULTY_{name}").write_text(value)
    return folder


def real_regressions() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-c", SAVE_MODELS, folder], cwd=ROOT / "tests", check=True)
        bad = without_prepacking(folder / "unpacked", "1.32.0")
        found, figure = bisect(folder / "mlp.onnx", folder, "--good", "1.32.0", "--bad", bad)
        cure = "config.session.disable_prepacking=0"
        met = found["workaround"] == cure and found["cause"] is not None
        figure += f"; {found['workaround']} gives {found['workaround_ratio']}"
        yield Result("the cause of a build without prepacking", figure, cure, met)
        for path, op in [
            (folder / "layernorm.onnx", "LayerNormalization"),
            (folder / "prelu.onnx", "PRelu"),
            (model("minilm"), "LayerNormalization"),
        ]:
            found, figure = bisect(path, folder, "--good", "1.24.3", "--bad", "1.27.0")
            met = found["op"] == op and found["reproduces"] is True
            yield Result(f"bisect {path.stem}", figure, f"{op}, and it reproduces", met)
