"""How soon the Linux wheel gives a new user an optimized model."""

from __future__ import annotations

import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.common import ROOT, Result
from bench.everyday import trained

LIMIT_S = 10


def first_use() -> Iterator[Result]:
    subprocess.run(["make", "wheels", "ONLY=linux"], cwd=ROOT, check=True, stdout=sys.stderr)
    (wheel,) = (ROOT / "build/wheels").glob("*manylinux*.whl")
    model = trained("mobilenetv3")
    with tempfile.TemporaryDirectory() as folder:
        # The user has pip and onnxruntime already, so the new environment borrows them.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        packages = next(Path(folder).glob("lib/python*/site-packages"))
        (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        steps: dict[str, list[str | Path]] = {
            "install": ["bin/python", "-m", "pip", "install", "--no-index", wheel],
            "profile": ["bin/ortscope", "profile", model],
            "optimize": ["bin/ortscope", "optimize", model, "fast.onnx"],
        }
        seconds = {}
        for name, command in steps.items():
            start = time.monotonic()
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            seconds[name] = time.monotonic() - start
    total = sum(seconds.values())
    parts = ", ".join(f"{name} {value:.1f}" for name, value in seconds.items())
    figure = f"{total:.1f} s ({parts})"
    yield Result("mobilenetv3, from the wheel's install", figure, f"{LIMIT_S} s", total <= LIMIT_S)
