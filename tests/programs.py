"""The commands of programs to record."""

import functools
import subprocess
import sys
import textwrap

from captures import NEW
from harness import BUILD, ROOT, library

PACKAGES = ROOT / "build/programs"


def app(release, model, runs, how=""):
    return ["--", BUILD / "tests/plain_app", library(release), model, runs, how]


@functools.cache
def python_path(release):
    """The pinned release is the tests' own."""
    folder = PACKAGES / f"python-{release}"
    if release != NEW and not folder.exists():
        install = ["install", "-q", "--no-deps", "--target", folder, f"onnxruntime=={release}"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return {"PYTHONPATH": f"{ROOT / 'python'}:{folder}", "ORTSCOPE_BUILD": BUILD}


def python(script):
    start = """
    import os, sys, time, numpy, onnxruntime as ort
    def load(path="m.onnx", **settings):
        options = ort.SessionOptions()
        for name, value in {"intra_op_num_threads": 1, **settings}.items():
            setattr(options, name, value)
        return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    def run(session, first, last):
        for n in range(first, last + 1):
            assert session.run(None, {"x": numpy.zeros(n, "f")})[0].tolist() == [1] * n
    """
    return [sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(script)]
