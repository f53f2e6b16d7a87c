"""Runs `optimize`, and the models that it writes."""

import numpy as np
import onnx
import onnxruntime as ort

from harness import BUILD, PINNED, by, data

OPS_LIBRARY = BUILD / "lib/ortscope/libortscope_ops.so"


def optimize(path, *flags, out=None, keep_all=True, ort=PINNED, **options):
    """The report, with `rewrites` by name and `out` for the written file."""
    out = out or path.with_name("optimized.onnx")
    quick = ["--ort", ort, "--threads", 1, "--warmup", 1, *["--keep-all", "--runs", 1] * keep_all]
    result = data("optimize", path, out, *quick, *flags, **options)
    return result | {"rewrites": by(result["rewrites"], "name"), "out": out}


def outputs(path, feeds, library=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(str(OPS_LIBRARY))
    return ort.InferenceSession(path, options).run(None, feeds)


def assert_close(got, expected, tolerance=1e-4):
    """Relative to each output's scale."""
    for a, b in zip(got, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale)


def ops(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
