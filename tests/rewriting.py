"""Runs `optimize`, and the models that it writes."""

import json
import re
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

from harness import BUILD, PINNED, by, data, environment

OPS_LIBRARY = BUILD / "lib/ortscope/libortscope_ops.so"
OUR_DOMAIN = "ai.ortscope"


def optimize(path, *flags, out=None, keep_all=True, ort=PINNED, **options):
    """The report, with `rewrites` by name and `out` for the written file."""
    out = out or path.with_name("optimized.onnx")
    quick = ["--ort", ort, "--threads", 1, "--warmup", 1, *["--keep-all", "--runs", 1] * keep_all]
    result = data("optimize", path, out, *quick, *flags, **options)
    return result | {"rewrites": by(result["rewrites"], "name"), "out": out}


def rewrite_unchecked(
    path, out=None, data_name=None, only=None, target="", release=None, cuda_kernels=False
):
    """Applies every exact rewrite, or `only` some, with no check to fall back on.

    `target` may be "cuda", "cuda-fp16" or "device". Gives the file and the matches."""
    settings = {"ONLY_REWRITES": only, "REWRITE_TARGET": target, "REWRITE_RELEASE": release}
    settings["WITH_CUDA_KERNELS"] = "1" if cuda_kernels else None
    out = out or path.with_name("rewritten.onnx")
    answer = subprocess.check_output(
        [BUILD / "tests/rewrite_model", *([data_name] if data_name else [])],
        input=f"{path}\t{out}\n",
        env=environment(**{name: v for name, v in settings.items() if v is not None}),
        text=True,
    )
    matches = json.loads(answer)
    assert "error" not in matches, matches["error"]
    return out, matches


def normalized(path, **options):
    """The file that normalization alone makes."""
    return rewrite_unchecked(path, only="", **options)[0]


def session(path, library=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(str(OPS_LIBRARY))
    return ort.InferenceSession(path, options)


def kernel_session(model, threads=1):
    """For a model in memory whose operators have no bodies, so that only the kernels can run it."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.enable_cpu_mem_arena = False  # so that AddressSanitizer knows where a tensor ends
    options.register_custom_ops_library(str(OPS_LIBRARY))
    return ort.InferenceSession(model.SerializeToString(), options)


def with_cache_type(model_session, feeds):
    """The same feeds, with the KV cache in float16 if the model takes it so."""
    halves = {port.name for port in model_session.get_inputs() if port.type == "tensor(float16)"}
    return {
        name: array.astype(np.float16) if name in halves and name.startswith("past") else array
        for name, array in feeds.items()
    }


def outputs(path, feeds, library=False):
    return session(path, library).run(None, feeds)


def assert_close(got, expected, tolerance=1e-4):
    """Relative to each output's scale."""
    for a, b in zip(got, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale)


def ops(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def all_nodes(nodes):
    """With the nodes of their subgraphs, at any depth."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def operator_counts(path):
    """In the main graph, its subgraphs and the model's functions, but not our operators' bodies."""
    model = onnx.load(path, load_external_data=False)
    bodies = [model.graph, *(f for f in model.functions if f.domain != OUR_DOMAIN)]
    return Counter(node.op_type for body in bodies for node in all_nodes(body.node))


def stems(path):
    """The same, but without the numbers that some of our operators have."""
    return Counter(re.sub(r"_\d+$", "", op) for op in operator_counts(path).elements())


def assert_same_outputs(out, original, feeds, tolerance=1e-4):
    """With our library and without it."""
    expected = outputs(original, feeds)
    for library in (False, True):
        assert_close(outputs(out, feeds, library), expected, tolerance)
