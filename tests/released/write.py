"""usage: PYTHONPATH=tests ORTSCOPE_BUILD=BUILD python tests/released/write.py

Has the release that is built in BUILD write one file of each kind that users keep, into a folder
here that is named for its version. Never write one again: later versions must open it as it is.
"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import onnx

from harness import PINNED, data, run
from models import language_models, small_models
from models.deformable_models import Spec, attention
from models.gated_models import ANSWERS, Speller
from models.spelled_decoders import Decoder

QUICK = ["--ort", PINNED, "--threads", 1, "--warmup", 1, "--runs", 5]
APPLICATION = """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("mlp.onnx", options)
for _ in range(6):
    session.run(None, {"x": numpy.ones((2, 8), "f")})
"""


def gated(dtype):
    """Every activation in every layout."""
    g, results = Speller(1, 17, dtype), []
    for activation in ANSWERS:
        x, up = (g.input(activation + part, ["batch", "rows", 12], g.kind) for part in ("X", "Up"))
        for parts in [(x, up), g.split(x, [6, 6]), g.split(up, [6, 6])[::-1]]:
            results.append(g.gated(activation, *parts))
    return g.done(*results)


def write_models():
    """NAME.onnx is the original of NAME.optimized.onnx."""
    for name, model in {
        "gated": gated("float32"),
        "gated_float16": gated("float16"),
        "deformable": attention(Spec(reference=4)),
        "deformable_float16": attention(Spec(flat=True, dtype="float16")),
        "decoder": Decoder(layers=1, heads=2, kv_heads=1, size=8).built(),
    }.items():
        onnx.save(model, f"{name}.onnx")
        files = [f"{name}.onnx", f"{name}.optimized.onnx"]
        rewrites = data("optimize", *files, *QUICK, "--keep-all")["rewrites"]
        assert any(rewrite["kept"] for rewrite in rewrites)


def write_reports():
    onnx.save(small_models.mlp(width=8, depth=2), "mlp.onnx")
    onnx.save(language_models.gpt2(), "gpt2.onnx")
    run("profile", "mlp.onnx", *QUICK, "--save-trace", "profile.trace.json", "-o", "profile.json")
    run("report", "profile.trace.json", "-o", "report.json")
    tokens = ["--prompt-tokens", 4, "--new-tokens", 3]
    run("generate", "gpt2.onnx", *QUICK, *tokens, "-o", "generate.json")
    files = ["--save-trace", "record.trace.json", "-o", "record.json"]
    run("record", *files, "--", sys.executable, "-c", APPLICATION)
    os.remove("gpt2.onnx")
    os.remove("mlp.onnx")


def without_folder(match):
    """A node's name looks like a path too, and stays."""
    return "" if os.path.isdir(match[0]) else match[0]


def main():
    version = re.search(r"\d[\d.]+", run("--version").out)[0]
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            write_models()
            write_reports()
        for path in Path(folder).glob("*.json"):
            text = path.read_text().replace(f"{folder}/", "")
            path.write_text(re.sub(r'(?<=")/[^"]+/', without_folder, text))
        shutil.copytree(folder, Path(__file__).resolve().with_name(version))


if __name__ == "__main__":
    main()
