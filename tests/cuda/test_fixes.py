"""Every Python fix of a device rule runs, twice in a row, on the real provider."""

import json
import shlex
import shutil

import numpy as np

import fixes
import harness
import provider
from device_traces import ROUND_TRIP, device_trace, log_of, on
from models import launch_models

ENGINE = on("Tensorrt", "TRTKernel_0", dur=900)


def traced(steps, **options):
    return lambda model: harness.report(device_trace(model.with_name("t.json"), steps, **options))


def logged(*lines):
    def read(model):
        model.with_name("ort.log").write_text(log_of(*lines))
        return harness.report(model.with_name("ort.log"))

    return read


def with_copied_ends(model):
    path = device_trace(model.with_name("t.json"), [on("CUDA", "Conv", kernels=[("k", 9, {})])])
    events = json.loads(path.read_text())
    copies = [
        dict(e, cat="Kernel", name="MemcpyHostToDevice", ts=e["ts"] + 1, dur=50, tid=-1, args={})
        for e in events
        if e["name"] == "model_run"
    ]
    path.write_text(json.dumps(events + copies))
    return harness.report(path)


def on_pretended(device):
    """A CPU build that accepts the provider stands for what cannot run here."""

    def profile(model):
        folder = model.with_name("runtime")
        folder.mkdir(exist_ok=True)
        shutil.copy(harness.BUILD / "tests/libfaulty_ort.so", folder / "libonnxruntime.so")
        for batch in (1, 3):
            np.savez(folder / f"{batch}.npz", x=np.ones((batch, 8, 8), np.float32))
        env = {"FAULTY_REAL": harness.library(harness.PINNED), "FAULTY_MODE": "cuda"}
        env["FAULTY_LOG"] = folder / "log"
        return harness.profile(model, "--ep", device, "--data", folder, ort=folder, env=env)

    return profile


CASES = [
    ("underused-gpu", provider.profile),
    ("slow-convolutions", logged("OP Conv(c) running in Fallback mode. May be extremely slow.")),
    ("provider-not-used", logged("Failed to create CUDAExecutionProvider. Require cuDNN 9.*")),
    ("host-device-copies", traced(ROUND_TRIP)),
    ("host-device-copies", with_copied_ends),
    ("graph-partitions", traced([ENGINE, on("CPU", "Det"), on("Tensorrt", "TRTKernel_1")])),
    ("cold-start", traced([on("CUDA", "Conv")], first_us=200_000)),
    ("cold-start", traced([ENGINE], first_us=200_000)),
    ("changing-shapes", traced(lambda n: [on("CUDA", "Relu", [{"float": [3**n % 17]}])], runs=9)),
    ("changing-shapes", on_pretended("tensorrt")),
]


def test_every_python_fix_runs_twice(save, tmp_path):
    model = save(launch_models.launch_bound())
    codes = set()
    for rule, diagnose in CASES:
        findings = diagnose(model)["findings"]
        assert any(f["rule"] == rule and fixes.python_of(f["fix"]) for f in findings), rule
        codes |= {fixes.python_of(f["fix"]) for f in findings} - {""}
    fixes.run_twice(sorted(codes), model, tmp_path)


def test_fixed_sizes_clear_the_way_for_a_graph(save, tmp_path):
    result = provider.profile(save(launch_models.BLOCKED["copied-sizes"]()))
    *fixing, profiling = map(
        shlex.split, harness.finding(result, "underused-gpu")["fix"].splitlines()[1:]
    )
    for words in fixing:
        module = f"import runpy; runpy.run_module({words[2]!r}, run_name='__main__')"
        provider.python(module, *words[3:], cwd=tmp_path)
    result = provider.data(*profiling[1:], "--runs", 3, cwd=tmp_path)
    assert harness.finding(result, "underused-gpu")["remedy"]["name"].endswith("enable_cuda_graph")
