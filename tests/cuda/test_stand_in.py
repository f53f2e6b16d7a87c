"""The other tests of this folder rely on these properties of the stand-in."""

import subprocess
import sys

import harness
import provider


def test_the_provider_takes_the_nodes(mlp):
    result = provider.profile(mlp)
    assert {row["provider"] for row in result["providers"]} == {"CUDAExecutionProvider"}


@provider.on_stand_in
def test_launches_are_logged_by_name(mlp, tmp_path):
    provider.profile(mlp, env={"STAND_IN_LOG": tmp_path / "log"})
    assert any("ElementWise" in name for name in provider.launched(tmp_path / "log"))


DEVICE_ARRAY = """
import ctypes, numpy, onnxruntime
onnxruntime.preload_dlls()
value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.arange(3.0), "cuda", 0)
print(value.numpy().tolist(), flush=True)
ctypes.string_at(value.data_ptr(), 8)
"""


def test_device_memory_holds_its_values_and_the_host_cannot_read_it():
    variables = harness.environment(**provider.environment())
    done = subprocess.run([sys.executable, "-c", DEVICE_ARRAY], env=variables, capture_output=True)
    assert done.stdout.decode().strip() == "[0.0, 1.0, 2.0]"
    assert done.returncode < 0
