"""The wheels of `make wheels`, each installed by pip outside the checkout. Wine runs Windows'."""

import json
import os
import re
import site
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import wine
from harness import ROOT, environment
from models import fused
from rewriting import assert_close, outputs

LINUX, WINDOWS = "manylinux_2_28_x86_64", "win_amd64"
QUICK = ["--runs", 3, "--warmup", 1, "--threads", 1, "--format", "json"]

RUN_OPTIMIZED = """
import numpy, onnxruntime, ortscope
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(ortscope.ops_library())
session = onnxruntime.InferenceSession("fast.onnx", options)
for _ in range(4):
    (y,) = session.run(None, dict(numpy.load("feeds.npz")))
numpy.save("y.npy", y)
"""


def wheel(platform):
    (path,) = (ROOT / "build/wheels").glob(f"ortscope-*-py3-none-{platform}.whl")
    return path


def call(command, folder, settings):
    env = environment(**settings)
    env.pop("ORTSCOPE_BUILD", None)
    argv = list(map(str, command))
    done = subprocess.run(argv, input="", capture_output=True, text=True, cwd=folder, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_on_linux(folder):
    """A new environment borrows pip and onnxruntime from this one. No compiler is on its PATH."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python, settings = folder / "bin/python", {"PATH": folder / "bin", "PYTHONPATH": ""}
    call([python, "-m", "pip", "install", "--no-index", wheel(LINUX)], folder, settings)
    return [folder / "bin/ortscope"], python, settings


def install_on_windows(folder):
    wine.start()
    python = ROOT / "build/windows-python/python.exe"
    (pip,) = python.parent.glob("Lib/ensurepip/_bundled/pip-*.whl")
    packages = wine.windows_path(folder / "Lib/site-packages")
    settings = wine.ENVIRONMENT | {"PYTHONPATH": f"{packages};{wine.windows_path(pip)}"}
    install = ["-m", "pip", "install", "--no-index", "--prefix", wine.windows_path(folder)]
    call([wine.WINE, python, *install, wine.windows_path(wheel(WINDOWS))], folder, settings)
    return [wine.WINE, folder / "Scripts/ortscope.exe"], wine.windows_path(python), settings


@pytest.mark.parametrize("install", [install_on_linux, install_on_windows])
def test_the_command_profiles_optimizes_and_records(install, save, tmp_path, tmp_path_factory):
    command, python, settings = install(tmp_path_factory.mktemp("installed"))

    def ortscope(*arguments):
        return call([*command, *arguments], tmp_path, settings)

    case = fused.CASES["encoder"]()
    model = save(case.model)
    np.savez(tmp_path / "feeds.npz", **case.feeds)
    flags = ["--inputs", "feeds.npz", *QUICK]

    profiled = json.loads(ortscope("profile", model.name, *flags))
    assert "Softmax" in {row["op"] for row in profiled["ops"]}
    assert re.search(r"site-packages.onnxruntime.capi", profiled["runtime"]["path"])

    ortscope("optimize", model.name, "fast.onnx", "--keep-all", *flags)
    (tmp_path / "app.py").write_text(RUN_OPTIMIZED)
    ortscope("record", "--window", "2-4", "-o", "recorded.json", "--", python, "app.py")
    recorded = json.loads((tmp_path / "recorded.json").read_text())
    assert any(row["op"].startswith("TokenAttention") for row in recorded["ops"])
    assert_close([np.load(tmp_path / "y.npy")], outputs(model, case.feeds))


def test_auditwheel_accepts_the_linux_wheel():
    said = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel(LINUX)])
    glibc = re.search(rb'platform\s+tag:\s+"manylinux_2_(\d+)_x86_64"', said)
    assert int(glibc[1]) <= 28


@pytest.mark.parametrize("platform", [LINUX, WINDOWS])
def test_no_file_names_the_folder_that_it_was_built_in(platform):
    with zipfile.ZipFile(wheel(platform)) as files:
        assert [name for name in files.namelist() if os.fsencode(ROOT) in files.read(name)] == []
