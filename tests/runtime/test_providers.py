"""Execution providers. WebGPU runs for real on SwiftShader; tests/cuda has CUDA and TensorRT."""

from pathlib import Path

import onnxruntime
import onnxruntime_ep_webgpu
import pytest

from harness import (
    BUILD,
    NEWEST_ON_NPM,
    PINNED,
    SWIFTSHADER,
    WEBGPU,
    by,
    data,
    fails,
    finding,
    library,
    profile,
)
from models import small_models

needs_device = pytest.mark.skipif(not SWIFTSHADER, reason="Chromium's SwiftShader is not installed")


@pytest.mark.parametrize("provider", ["cuda", "tensorrt", "rocm", "qnn", "nonsense"])
def test_a_provider_that_cannot_load_is_an_error(provider, mlp):
    flags = ["--ort", library(PINNED), "--ep", provider]
    fails("profile", mlp, *flags, saying=[provider, PINNED, "cannot load"])


def test_webgpu_without_a_driver_is_an_error(mlp):
    env = {"VK_ICD_FILENAMES": "/nonexistent.json"}
    fails(
        "profile",
        mlp,
        "--ort",
        NEWEST_ON_NPM,
        "--ep",
        "webgpu",
        env=env,
        saying=["webgpu", "cannot load"],
    )


def test_a_wheel_lacks_webgpu_and_the_error_names_a_build_that_has_it(mlp):
    wheel = Path(onnxruntime.__file__).parent
    fails("profile", mlp, "--ort", wheel, "--ep", "webgpu", saying=[f"--ort {NEWEST_ON_NPM}"])


@needs_device
@pytest.mark.parametrize("release", ["1.24.3", NEWEST_ON_NPM])
def test_webgpu(release, save):
    result = profile(save(small_models.device_chain("Softmax")), "--ep", "webgpu", ort=release)
    assert result["trace"]["providers"] == ["WebGpuExecutionProvider"]
    assert result["runtime"]["io_binding"] == "inputs"
    assert by(result["kernels"], "kernel")["Softmax"]["calls"] == result["trace"]["selected_runs"]
    assert all(row["device_us"] > 0 and row["estimated_run_us"] is None for row in result["nodes"])
    assert (
        "WebGpuExecutionProvider" in data("runtimes", "--ort", release)["runtimes"][0]["providers"]
    )


@needs_device
def test_a_device_run_includes_the_devices_work(save):
    result = profile(save(small_models.mlp(rows=128, width=256)), *WEBGPU)
    for row in result["runs"]:
        assert row["dur_us"] > 0.3 * result["trace"]["device_us"] / result["trace"]["selected_runs"]


@needs_device
def test_provider_options(save):
    model = save(small_models.device_chain("Softmax"))
    result = profile(
        model,
        "--ep",
        "WebGpuExecutionProvider",
        "--ep-option",
        "forceCpuNodeNames=middle",
        ort=NEWEST_ON_NPM,
    )
    assert by(result["nodes"], "name")["middle"]["provider"] == "CPUExecutionProvider"


@needs_device
def test_a_plugin_provider(save):
    model, plugin = (
        save(small_models.device_chain("Softmax")),
        onnxruntime_ep_webgpu.get_library_path(),
    )
    env = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": 1}
    result = profile(model, "--ep-library", plugin, ort="1.28.0", env=env)
    assert result["trace"]["providers"] == ["WebGpuExecutionProvider"]
    fails("profile", model, "--ort", "1.17.3", "--ep", plugin, saying=["1.22"])


def test_a_snippet_spells_the_provider_as_python_does(mlp):
    flags = ["--ort", Path(onnxruntime.__file__).parent, "--ep", "azure", "--threads", 1]
    names = {"onnxruntime": onnxruntime}
    exec(data("tune", mlp, *flags, "--time", 0.01, "--runs", 2)["tune"]["python"], names)
    assert names["session"].get_providers()[0] == "AzureExecutionProvider"


def test_migraphx_before_it_was_known_by_name(mlp, tmp_path):
    env = {"FAULTY_MODE": "plain", "FAULTY_REAL": library(PINNED), "FAULTY_VERSION": "1.22.0"}
    env["FAULTY_LOG"] = tmp_path / "log"
    flags = ["--ort", BUILD / "tests/libfaulty_ort.so", "--ep", "migraphx", "--ep-option"]
    profile(mlp, *flags, "device_id=1", env=env)
    assert set((tmp_path / "log").read_text().splitlines()) == {"migraphx device_id=1"}
    fails("profile", mlp, *flags, "migraphx_fp16_enable=1", env=env, status=2, saying=["1.23"])


@needs_device
@pytest.mark.parametrize("middle", ["Hardmax", "Softmax"])
def test_a_live_fallback_is_named_with_its_reason(middle, save):
    found = finding(profile(save(small_models.device_chain(middle)), *WEBGPU), "cpu-fallback")
    assert bool(found) == (middle == "Hardmax")
    assert not found or (found["ops"] == ["Hardmax"] and "no kernel" in found["message"])
