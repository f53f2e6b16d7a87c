"""Finding and fetching ONNX Runtime."""

import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from harness import PINNED, by, data, fails, library, profile


def used(mlp, **env):
    return data("profile", mlp, "--runs", 1, "--warmup", 1, env=env)["runtime"]


@pytest.fixture
def bare(tmp_path):
    """An environment with an empty cache, no Python, and only the tools that tar needs."""
    (tmp_path / "bin").mkdir()
    for tool in ("tar", "gzip", "cp"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    unset = dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH"], "")
    return unset | {"PATH": tmp_path / "bin", "ORTSCOPE_CACHE": tmp_path / "cache"}


def test_a_file_or_its_folder(mlp):
    for place in (library("1.17.3"), library("1.17.3").parent):
        assert profile(mlp, ort=place)["runtime"]["version"] == "1.17.3"


def test_the_order_of_defaults(mlp, bare):
    python = {"PATH": Path(sys.executable).parent}
    system = {"LD_LIBRARY_PATH": library("1.17.3").parent}
    assert used(mlp, **bare | system)["origin"] == "system"
    assert used(mlp, **bare | system | python)["origin"] == "python"
    assert used(mlp, **bare | system | {"VIRTUAL_ENV": sys.prefix})["origin"] == "python"
    assert used(mlp, **bare | python | {"ORTSCOPE_ORT": library("1.13.1")})["version"] == "1.13.1"


def test_a_default_that_does_not_load_is_passed_over(mlp, bare, tmp_path):
    (tmp_path / "libonnxruntime.so").write_text("not a library")
    env = bare | {"LD_LIBRARY_PATH": f"{tmp_path}:{library(PINNED).parent}"}
    result = data("profile", mlp, "--runs", 1, env=env)
    assert result["runtime"]["version"] == PINNED and "Passed over" in result["notes"][0]
    assert [row["preferred"] for row in data("runtimes", env=env)["runtimes"]][:2] == [False, True]


def test_what_is_no_runtime(mlp, bare, tmp_path):
    fails("profile", mlp, env=bare, saying=["runtimes install"])
    fails("profile", mlp, "--ort", "1.24", saying=["1.24.3"])
    fails("profile", mlp, "--ort", "1.10.0", saying=["1.13.1"])
    fails("profile", mlp, "--ort", tmp_path, saying=["no libonnxruntime"])
    fails("profile", mlp, "--ort", mlp, saying=["cannot be loaded"])
    fails("profile", mlp, "--ort", "1.99.0", env=bare, saying=["1.99.0", "npm: not installed"])
    assert not list((tmp_path / "cache/runtimes").iterdir())


def test_a_release_is_fetched_once(mlp, bare, tmp_path):
    with tarfile.open(tmp_path / "packed.tgz", "w:gz", compresslevel=1) as archive:
        for arch in ("x64", "arm64"):
            archive.add(library("1.13.1"), f"package/bin/napi-v3/linux/{arch}/libonnxruntime.so.1")
    npm = tmp_path / "bin/npm"
    npm.write_text(
        f'#!/bin/sh\necho "$2" >> {tmp_path}/calls\nfor last; do :; done\n'
        f'cp {tmp_path}/packed.tgz "$last/onnxruntime-node-1.13.1.tgz"\n'
    )
    npm.chmod(0o755)
    for _ in range(2):
        assert profile(mlp, ort="1.13.1", env=bare)["runtime"]["version"] == "1.13.1"
    assert (tmp_path / "calls").read_text() == "onnxruntime-node@1.13.1\n"
    assert [p.name for p in (tmp_path / "cache/runtimes").rglob("*")] == [
        "1.13.1",
        "libonnxruntime.so.1",
    ]
    assert used(mlp, **bare)["origin"] == "cache"


def test_a_release_that_only_pip_has(mlp):
    assert profile(mlp, ort="1.28.0")["runtime"]["version"] == "1.28.0"


def test_only_providers_that_load_are_listed():
    row = by(data("runtimes", "--ort", "1.17.3")["runtimes"], "version")["1.17.3"]
    assert row["providers"] == ["CPUExecutionProvider"]
    assert "CUDAExecutionProvider" in row["failed_providers"]
