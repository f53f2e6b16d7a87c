"""The build for aarch64, under qemu-user, on Microsoft's arm64 runtime. `make test-arm` runs it."""

import json
import subprocess

import pytest

import foreign
import schema
from harness import NEWEST_ON_NPM, ROOT, by
from models import fused, quantizable, small_models
from rewriting import assert_close, outputs

ARM = ROOT / "build/arm-test"
QEMU = ROOT / "scripts/run_on_arm.sh"
QUICK = ["--ort", NEWEST_ON_NPM, "--threads", 1, "--warmup", 1]


def data(*args):
    argv = [QEMU, ARM / "ortscope", *map(str, args), "--format", "json"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return schema.check(json.loads(done.stdout))


@pytest.fixture(scope="module")
def run_model():
    """The command of that helper. The program for Arm fetches its own runtime."""
    runtime = data("runtimes", "install", NEWEST_ON_NPM)["runtimes"][0]["path"]
    return [QEMU, ARM / "tests/run_model", runtime, ARM / "lib/ortscope/libortscope_ops.so"]


def test_neon_matches_the_reference():
    done = subprocess.run([QEMU, ARM / "tests/kernel_checks"], capture_output=True)
    assert (done.stdout.split(), done.returncode) == ([b"scalar", b"neon", b"neondot"], 0)


def test_profile(save):
    result = data("profile", save(small_models.mlp(rows=8)), *QUICK, "--runs", 3)
    assert result["machine"]["cpu"] == "Arm Neoverse N1"
    assert result["runtime"]["version"] == NEWEST_ON_NPM
    assert result["latency"]["samples"] == 3 and result["latency"]["median_us"] > 0
    ops = by(result["ops"], "op")
    assert {op: row["calls"] for op, row in ops.items()} == {"MatMul": 9, "Tanh": 9}
    assert 0 < sum(row["share"] for row in ops.values()) <= 1


def optimized_on_arm(case, run_model, save, tmp_path, *flags):
    """Gives the outputs of the original on x86-64, and those of the result on Arm."""
    path, out = save(case.model), tmp_path / "fast.onnx"
    result = data("optimize", path, out, *QUICK, "--keep-all", "--runs", 1, *flags)
    assert result["result"]["ops_library"] == str(run_model[-1].resolve())
    expected = outputs(path, case.feeds)
    got, ran = foreign.run_model(run_model, out, case.feeds, expected, tmp_path / "run")
    assert ran >= set(case.operators.split())
    return expected, got


def test_optimize_keeps_the_results(run_model, save, tmp_path):
    expected, got = optimized_on_arm(fused.encoder(), run_model, save, tmp_path)
    assert_close(got, expected)


def test_optimize_quantizes(run_model, save, tmp_path):
    feeds = {"x": fused.normal(9, 96)}
    case = fused.Case(quantizable.one_layer(96, 50), feeds, "QuantizedLinear8", "snr=20")
    flags = fused.quality_flags(case, tmp_path)
    expected, got = optimized_on_arm(case, run_model, save, tmp_path, *flags)
    assert quantizable.snr(expected[0], got[0]) > 30


def test_a_model_from_x86_gives_the_same_outputs(run_model, tmp_path):
    foreign.check_deployment(run_model, fused.quantized_convolutions(), tmp_path)
