"""The code that `tune` prints makes the session that it measured."""

import json
import re
import subprocess

import pytest

import harness
import provider
from models import language_models, small_models
from models.builder import Graph

HEADER = next((harness.ROOT / "build/ort-header/include").rglob("onnxruntime_c_api.h"))
QUICK = ["--time", 0.01, "--runs", 2, "--warmup", 1, "--threads", 1]
C_FLAGS = ["-std=c11", "-pedantic", "-Wall", "-Werror", "-Wno-unused-result"]
INCLUDES = [f"-isystem{HEADER.parent}", f"-isystem{provider.FOLDER}/toolkit/nvidia/cu13/include"]


@pytest.fixture
def model(save):
    return save(small_models.mlp(rows=2))


def compile_c(snippet):
    """The code for a CUDA graph also uses the session, a request's inputs, and CUDA's runtime."""
    program = f"""
    #include <cuda_runtime_api.h>
    #include <{HEADER.name}>
    void set_up(const OrtApi *ort, OrtSession *session, const void **inputs) {{
        OrtSessionOptions *options;
        {snippet}
    }}"""
    command = ["cc", *C_FLAGS, *INCLUDES, "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=program, text=True, check=True)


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


C_PROGRAM = """
#include <cuda_runtime_api.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    const OrtApi *ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env);
    %s
    ort->CreateSession(env, argv[1], options, &session);
    %s
    for (int request = 0; request < 4; request++) {
        float x[2 * 64], scale = request, first;
        for (int i = 0; i < 2 * 64; i++)
            x[i] = 0.5f;
        const void *inputs[] = {x, &scale};
        %s
        OrtAllocator *host;
        OrtValue **outputs;
        size_t count;
        ort->GetAllocatorWithDefaultOptions(&host);
        ort->GetBoundOutputValues(binding, host, &outputs, &count);
        ort->GetTensorMutableData(outputs[0], &address);
        cudaMemcpy(&first, address, sizeof first, cudaMemcpyDeviceToHost);
        printf("%%g\\n", first);
    }
}
"""


def test_the_c_for_a_cuda_graph_replays_each_request(save, tmp_path):
    g = Graph()
    model = save(g.model(g.op("Mul", g.input("x", [2, 64]), g.input("scale", []))))
    c = provider.data("tune", model, *QUICK, "--ep-option", "enable_cuda_graph=1")["tune"]["c"]
    parts = re.split(r"(?=/\* A CUDA graph|/\* For each request)", c)
    (libraries,) = re.findall(r'LD_LIBRARY_PATH="(.*)"', c)
    (tmp_path / "libonnxruntime.so.1").symlink_to(provider.LIBRARY)
    provider.add_providers(tmp_path)
    linked = [provider.LIBRARY, *provider.SITE.glob("nvidia/*/lib/libcudart.so.*")]
    command = ["cc", *C_FLAGS, *INCLUDES, "-xc", "-", "-xnone"]
    program, log = tmp_path / "program", tmp_path / "log"
    source = C_PROGRAM % tuple(parts)
    subprocess.run([*command, *linked, "-o", program], input=source, text=True, check=True)
    env = harness.environment(**provider.environment(STAND_IN_LOG=log))
    env["LD_LIBRARY_PATH"] = f"{tmp_path}:{libraries}:{env['LD_LIBRARY_PATH']}"
    printed = subprocess.check_output([program, model], env=env, text=True).split()
    if provider.HAS_GPU:
        assert printed == ["0", "0.5", "1", "1.5"]
    else:
        events = [(event.kind, event.detail) for event in provider.events(log)]
        assert sum(kind == "replay" for kind, _ in events) >= 4
        for size in (2 * 64 * 4, 4):
            assert events.count(("copy", f"host-to-device {size}")) == 4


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
