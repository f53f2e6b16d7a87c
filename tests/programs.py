"""The commands of programs to record."""

import fcntl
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


def node_path(release):
    """Two test files may ask at once, so they take turns."""
    folder = PACKAGES / f"node-{release}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "node_modules/onnxruntime-node").exists():
            install = ["install", "--prefix", folder, "--ignore-scripts"]
            package = f"onnxruntime-node@{release}"
            subprocess.run(["npm", *install, package], check=True, capture_output=True)
    return {"NODE_PATH": folder / "node_modules"}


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
