"""What TensorRT's provider is given. It cannot run over the stand-in, so a library of ours takes
its options, and leaves every node to the real CUDA provider behind it."""

import shutil

import pytest

import harness
import provider

QUICK = ["--runs", 2, "--warmup", 1, "--threads", 1]


@pytest.fixture
def tensorrt(tmp_path):
    """Runs a command, and gives its result and the options of each session, in order."""
    build, log = provider.faulty_build(tmp_path / "build", "tensorrt"), tmp_path / "log"

    def run(*args):
        log.write_text("")
        env = provider.environment(FAULTY_LOG=log, STAND_IN_DEVICES=2)
        result = harness.data(*args, "--ort", build, "--ep", "tensorrt", env=env)
        sessions = log.read_text().split("append provider=tensorrt\n")[:-1]
        lines = [[line for line in text.splitlines() if "tensorrt " in line] for text in sessions]
        return result, [dict(line.split(" ", 1)[1].split("=") for line in own) for own in lines]

    return run


@provider.on_stand_in
def test_cuda_stands_behind_it_on_the_same_device(tensorrt, mlp, tmp_path):
    options = ["--ep-option", "trt_fp16_enable=1", "--ep-option", "device_id=1"]
    result, sessions = tensorrt("profile", mlp, *QUICK, *options)
    assert all(s["trt_fp16_enable"] == s["device_id"] == "1" for s in sessions)
    assert "append provider=tensorrt\ncuda device_id=1\n" in (tmp_path / "log").read_text()
    assert result["trace"]["providers"] == ["CUDAExecutionProvider"]
    assert result["runtime"]["io_binding"] == "inputs and outputs"


def test_the_workers_of_a_profile_share_their_engines(tensorrt, mlp):
    result, sessions = tensorrt("profile", mlp, *QUICK)
    assert len(sessions) > 1 and all(session == sessions[0] for session in sessions)
    assert sessions[0]["trt_engine_cache_enable"] == sessions[0]["trt_timing_cache_enable"] == "1"
    assert result["latency"]["load_us"] > 0
    assert any("built each engine once" in note for note in result["notes"])


def test_models_of_one_name_share_no_engine_and_a_race_gives_no_load(tensorrt, mlp, tmp_path):
    result, sessions = tensorrt("compare", mlp, shutil.copy(mlp, tmp_path), "--time", 0.05)
    assert len({session["trt_engine_cache_path"] for session in sessions}) == 2 < len(sessions)
    assert len({session["trt_timing_cache_path"] for session in sessions}) == 1
    assert [row["load_us"] for row in result["variants"]] == [None, None]


def test_each_shape_has_its_own_engine(tensorrt, mlp, tmp_path):
    tensorrt("compare", mlp, "--vary", "dim.batch=1,8", "--time", 0.05)
    read = [line for line in (tmp_path / "log").read_text().splitlines() if "run engines" in line]
    assert len(set(read)) == 2 < len(read)


def test_fixed_dimensions_get_engines_of_their_own(tensorrt, mlp):
    _, sessions = tensorrt("compare", mlp, "--vary", "fix-dim.batch=1,8", "--time", 0.05)
    assert len({session["trt_engine_cache_path"] for session in sessions}) == 2


def test_a_race_of_loads_builds_every_time(tensorrt, mlp):
    result, sessions = tensorrt("tune", mlp, "--goal", "load", "--time", 0.01, "--threads", 1)
    assert result["tune"]["load_us"] > 0 and sessions[-1] == {}


def test_the_users_own_choice_of_cache_stands(tensorrt, mlp):
    result, sessions = tensorrt("profile", mlp, *QUICK, "--ep-option", "trt_engine_cache_enable=0")
    assert all(session == {"trt_engine_cache_enable": "0"} for session in sessions)
    assert not any("built each engine once" in note for note in result["notes"])


@provider.on_stand_in
def test_its_libraries_are_found_where_pip_puts_them(mlp, tmp_path):
    flags = ["profile", mlp, "--ort", provider.LIBRARY, "--ep", "tensorrt"]
    env = provider.environment(PYTHONPATH=tmp_path)
    harness.fails(*flags, env=env, saying=["TensorRT is missing", "tensorrt-cu13"])
    (tmp_path / "tensorrt_libs").mkdir()
    (tmp_path / "tensorrt_libs/libnvinfer.so.10").write_text("cut short")
    harness.fails(*flags, env=env, saying=["tensorrt_libs/libnvinfer.so.10: file too short"])
