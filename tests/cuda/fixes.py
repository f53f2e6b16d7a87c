"""Runs the Python of findings' fixes on the real provider, as a user who pasted it would."""

import json

import provider

# A fix may use `onnxruntime`, `options`, `session` and `inputs`, and may define `run(inputs)`.
PROGRAM = """
import json, os, sys
import numpy as np
import onnxruntime

onnxruntime.preload_dlls()
model, has_gpu, fixes = sys.argv[1], sys.argv[2] == "True", json.loads(sys.argv[3])
CUDA = "CUDAExecutionProvider"
TYPES = {"float": "float32", "double": "float64"}
plain = onnxruntime.InferenceSession(model, providers=[CUDA])


def request(seed):
    rng, inputs = np.random.default_rng(seed), {}
    for port in plain.get_inputs():
        kind = np.dtype(TYPES.get(port.type[7:-1], port.type[7:-1]))
        shape = [size if isinstance(size, int) else 1 for size in port.shape]
        inputs[port.name] = (rng.random(shape) if kind.kind == "f" else np.ones(shape)).astype(kind)
    return inputs


def tokenizer(text, padding, pad_to_multiple_of):
    pass


for code in fixes:
    names = {"onnxruntime": onnxruntime, "os": os, "tokenizer": tokenizer, "text": ""}
    names |= {"options": onnxruntime.SessionOptions(), "session": plain, "inputs": request(0)}
    for _ in range(2):
        exec(code, names)
        if names["session"] is plain and "options." in code:
            names["session"] = onnxruntime.InferenceSession(model, names["options"], [CUDA])
        assert CUDA in names["session"].get_providers(), code
        run = names.get("run", lambda inputs: names["session"].run(None, inputs))
        for seed in (1, 2):
            for got, wanted in zip(run(request(seed)), plain.run(None, request(seed)), strict=True):
                assert got.shape == wanted.shape, code
                if has_gpu:
                    np.testing.assert_allclose(got, wanted, rtol=1e-2, atol=1e-2, err_msg=code)
"""


def python_of(fix):
    """A fix is a sentence, and then lines of Python or of commands."""
    commands = ("ortscope ", "python -m ", "pip ", "npm ")
    return "\n".join(line for line in fix.splitlines()[1:] if not line.startswith(commands))


def run_twice(codes, model, folder):
    """Runs each piece twice in a row, each time with two requests after it. On a GPU, their outputs
    must be those of a plain session."""
    printed = provider.python(PROGRAM, model, provider.HAS_GPU, json.dumps(codes), cwd=folder)
    # Python goes on without a provider whose options are wrong, as it does without TensorRT.
    for error in printed.split("EP Error")[1:]:
        assert "Invalid" not in error and "Unknown" not in error, error
    assert "EP Error" not in printed or any("Tensorrt" in code for code in codes), printed
