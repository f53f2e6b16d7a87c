"""The metrics of quality in NumPy and SciPy, and models that are a little off."""

import numpy as np
import onnx
import onnxruntime as ort
from scipy import special

from harness import PINNED, data

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--warmup", 0]


def compare(*args, **options):
    return data("compare", *args, *QUICK, **options)


def figures(result, output=None):
    return {row["metric"]: row for row in result["quality"] if output in (None, row["output"])}


def save_requests(folder, requests):
    folder.mkdir()
    for i, request in enumerate(requests):
        np.savez(folder / f"{i:03}.npz", **request)
    return folder


def outputs_of(model, requests):
    session = ort.InferenceSession(model)
    return [session.run(None, request)[0].astype(float) for request in requests]


def cosine(x, y):
    return np.vdot(x, y) / np.linalg.norm(x) / np.linalg.norm(y)


def snr(x, y):
    return 10 * np.log10(np.sum(x**2) / np.sum((x - y) ** 2))


def kl(x, y):
    """For each position of two arrays of logits."""
    return special.rel_entr(special.softmax(x, -1), special.softmax(y, -1)).sum(-1).ravel()


def agrees(x, y):
    return (x.argmax(-1) == y.argmax(-1)).ravel()


def disturb(source, target, size=0.05):
    """Adds noise to each matrix, by its values, so that all parts of a folder get the same."""
    model = onnx.load(source)
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight)
        if values.ndim == 2 and values.dtype.kind == "f":
            noisy = values * (1 + size * np.sin(1e4 * values))
            weight.CopyFrom(onnx.numpy_helper.from_array(noisy.astype(values.dtype), weight.name))
    onnx.save(model, target)
    return target


def add_strength(source, target, output, is_optional=False):
    """Multiplies an output by a new input, "strength"."""
    model = onnx.load(source)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name}.plain" if name == output else name for name in names]
    model.graph.node.append(onnx.helper.make_node("Mul", [f"{output}.plain", "strength"], [output]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("strength", 1, []))
    if is_optional:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1), "strength"))
    onnx.save(model, target)
    return target
