"""Where a runtime is looked for, and what is said when one is missing or lacks a provider."""

import shutil

import pytest

from harness import PINNED, data, fails, library
from models import small_models
from wine import host_path, windows_path


def test_the_order_of_places(tmp_path):
    home = tmp_path / "é a"
    places = [
        ("python", home / "venv/Lib/site-packages/onnxruntime/capi"),
        ("conda", home / "conda/Library/bin"),
        ("system", home / "tools"),
        ("cache", home / "cache/runtimes/1.20.0"),
    ]
    for _, folder in places:
        folder.mkdir(parents=True)
        (folder / "onnxruntime.dll").write_text("not a library")
    names = {"VIRTUAL_ENV": "venv", "CONDA_PREFIX": "conda", "WINEPATH": "tools"}
    env = {name: windows_path(home / folder) for name, folder in names.items()}
    env["ORTSCOPE_CACHE"] = windows_path(home / "cache")
    found = data("runtimes", env=env)["runtimes"]
    assert [(row["origin"], host_path(row["path"]).parent) for row in found] == places


@pytest.mark.parametrize("layout", ["lib", "bin/napi-v6/win32/x64", "runtimes/win-x64/native"])
def test_a_package_is_named_by_its_folder(layout, tmp_path):
    folder = tmp_path / "paquet é" / layout
    folder.mkdir(parents=True)
    shutil.copy(library(PINNED), folder)
    (row,) = data("runtimes", "--ort", windows_path(tmp_path / "paquet é"))["runtimes"]
    assert row["version"] == PINNED


def test_what_is_missing_is_named(mlp, tmp_path):
    fails("profile", mlp, "--ort", windows_path(tmp_path), saying=["no onnxruntime.dll"])
    env = {"ORTSCOPE_CACHE": windows_path(tmp_path)}
    fails("runtimes", "install", PINNED, env=env, saying=["npm: not inst", "pip: not inst"])


@pytest.mark.parametrize(("provider", "wheel"), [("dml", "directml"), ("qnn", "qnn")])
def test_a_provider_that_the_build_lacks(provider, wheel, mlp):
    flags = ["--ort", PINNED, "--ep", provider]
    fails("profile", mlp, *flags, saying=[f"pip install onnxruntime-{wheel}"])


def test_a_refusal_keeps_its_words_but_not_its_place_in_the_source(save):
    model = small_models.mlp()
    model.ir_version = 99
    said = fails("profile", save(model), "--ort", PINNED, saying=["too new", "IR version: 99"])
    assert ".cc:" not in said
