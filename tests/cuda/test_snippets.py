"""The code that `tune` prints makes the session that it measured."""

import json
import subprocess

import pytest

import harness
import provider
from models import language_models, small_models

HEADER = next((harness.ROOT / "build/ort-header/include").rglob("onnxruntime_c_api.h"))
QUICK = ["--time", 0.01, "--runs", 2, "--warmup", 1, "--threads", 1]


@pytest.fixture
def model(save):
    return save(small_models.mlp(rows=2))


def compile_c(snippet):
    program = f"void set_up(const OrtApi *ort) {{\nOrtSessionOptions *options;\n{snippet}\n}}"
    flags = ["-std=c11", "-pedantic", "-Wall", "-Werror", "-Wno-unused-result", "-fsyntax-only"]
    command = ["cc", *flags, "-isystem", HEADER.parent, "-xc", "-"]
    subprocess.run(command, input=f"#include <{HEADER.name}>\n{program}", text=True, check=True)


def test_the_session_is_on_cuda(model):
    tuned = provider.data("tune", model, *QUICK)["tune"]
    code = f"import onnxruntime\n{tuned['python']}\nprint(session.get_providers()[0])"
    assert provider.python(code).split()[-1] == "CUDAExecutionProvider"
    assert "AppendExecutionProvider_CUDA_V2" in tuned["c"]
    compile_c(tuned["c"])


THREE_REQUESTS = """
import numpy
plain = onnxruntime.InferenceSession(session._model_path, providers=["CPUExecutionProvider"])
for seed in range(3):
    feeds = {"x": numpy.random.default_rng(seed).standard_normal((2, 64), dtype="float32")}
    print(numpy.allclose(run(feeds)[0], plain.run(None, feeds)[0], rtol=1e-2, atol=1e-2))
"""


def test_a_cuda_graph_comes_with_its_binding(model, tmp_path):
    tuned = provider.data("tune", model, *QUICK, "--ep-option", "enable_cuda_graph=1")["tune"]
    code = f"import onnxruntime\n{tuned['python']}{THREE_REQUESTS}"
    printed = provider.python(code, env={"STAND_IN_LOG": tmp_path / "log"}).split()
    if provider.HAS_GPU:
        assert printed == ["True"] * 3
    else:
        assert sum(event.kind == "replay" for event in provider.events(tmp_path / "log")) >= 3
    assert "RunWithBinding" in tuned["c"]
    compile_c(tuned["c"])


def test_cuda_is_listed_behind_tensorrt(model, tmp_path):
    flags = ["--ort", provider.faulty_build(tmp_path / "build", "tensorrt"), "--ep", "trt"]
    tuned = harness.data("tune", model, *QUICK, *flags, env=provider.environment())["tune"]
    python, c = tuned["python"], tuned["c"]
    assert python.index("TensorrtExecutionProvider") < python.index("CUDAExecutionProvider")
    assert c.index("Provider_TensorRT_V2") < c.index("Provider_CUDA_V2")
    assert "_cache" not in python + c
    compile_c(c)


def test_genai_accepts_its_entries(tmp_path):
    folder = language_models.genai_folder(tmp_path)
    flags = ["--opt-level", "layout", "--new-tokens", 2, "--prompt-tokens", 4]
    entries = provider.data("tune", folder, *QUICK, *flags)["tune"]["genai_config"]
    config = json.loads((folder / "genai_config.json").read_text())
    config["model"]["decoder"] |= json.loads(entries)["model"]["decoder"]
    (folder / "genai_config.json").write_text(json.dumps(config))
    code = "import sys, onnxruntime, onnxruntime_genai as genai; onnxruntime.preload_dlls()\n"
    code += "print(genai.Model(sys.argv[1]).device_type)"
    assert provider.python(code, folder).split()[-1] == "CUDA"
