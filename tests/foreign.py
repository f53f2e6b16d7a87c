"""Runs a model with our operators on another system, by that system's build of helpers/run_model.

`command` starts that program with its runtime and our library, under Wine or qemu."""

import json
import re
import subprocess

import numpy as np
import onnx
import onnxruntime as ort

from harness import PINNED, ROOT
from models import fused
from rewriting import assert_close

LINUX = ROOT / "build"


def with_feeds(path, feeds, out):
    """An initializer that is an input too is only a default, so ORT does not fold it."""
    model = onnx.load(path)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in feeds.items())
    onnx.save(model, out)


def profile_events(folder):
    (profile,) = folder.glob("p_*.json")
    return json.loads(profile.read_text())


def run_model(command, path, feeds, like, folder, threads=2, env=None):
    """Gives the outputs, in the types and shapes of those in `like`, and the operators that ran."""
    folder.mkdir()
    with_feeds(path, feeds, folder / "model.onnx")
    argv = [*map(str, command), "model.onnx", str(threads)]
    done = subprocess.run(argv, input=b"\n", capture_output=True, cwd=folder, env=env, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    got = [
        np.fromfile(folder / f"output{i}", array.dtype).reshape(array.shape)
        for i, array in enumerate(like)
    ]
    names = (event.get("args", {}).get("op_name", "") for event in profile_events(folder))
    return got, {re.sub(r"_\d+$", "", name) for name in names}


def optimized_here(case, folder):
    path, out = folder / "original.onnx", folder / "optimized.onnx"
    onnx.save(case.model, path)
    if case.quality:
        flags = ["--ort", PINNED, "--threads", 1, "--warmup", 1, "--runs", 1, "--keep-all"]
        command = [LINUX / "ortscope", "optimize", path, out, *flags]
        command += fused.quality_flags(case, folder)
    else:
        command = [LINUX / "tests/rewrite_model"]
    request = f"{path}\t{out}\n".encode()
    subprocess.run(list(map(str, command)), input=request, stdout=subprocess.DEVNULL, check=True)
    return out


def outputs_here(path, feeds):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(str(LINUX / "lib/ortscope/libortscope_ops.so"))
    return ort.InferenceSession(path, options).run(None, feeds)


def check_deployment(command, case, folder, env=None):
    """Optimizes one of `fused.CASES` here, and compares its outputs there with those here."""
    out = optimized_here(case, folder)
    expected = outputs_here(out, case.feeds)
    got, operators = run_model(command, out, case.feeds, expected, folder / "run", env=env)
    assert operators >= set(case.operators.split())
    # A last bit that differs can tip the rounding of a value to 8 or 16 bits.
    is_coarse = case.quality or expected[0].dtype == np.float16
    assert_close(got, expected, 1e-2 if is_coarse else 1e-5)
