"""Drives the real binary on Microsoft's real CUDA provider: on the GPU if there is one, and
otherwise over the stand-in, whose header lists its settings. `make test-cuda` installs both."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple

import pytest

import harness

FOLDER = harness.ROOT / "build/cuda"
SITE = FOLDER / "site"  # the wheels, as pip installed them
HAS_GPU = not (SITE / "stand-in.sha256").exists()
LIBRARY = SITE / f"onnxruntime/capi/libonnxruntime.so.{harness.PINNED}"
CUDA = ["--ort", LIBRARY, "--ep", "cuda"]


def on_gpu(test):
    """Marks a test of values or times, which mean nothing over the stand-in."""
    return test if HAS_GPU else pytest.mark.gpu(pytest.mark.skip("needs a GPU")(test))


def on_stand_in(test):
    """Marks a test that needs the stand-in's log or its settings."""
    return pytest.mark.gpu(pytest.mark.skip("needs the stand-in")(test)) if HAS_GPU else test


def environment(**extra):
    """The variables of a user who installed the wheels, for the `env` of the harness."""
    libraries = [] if HAS_GPU else [FOLDER / "driver"]
    libraries += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    variables = {"PYTHONPATH": SITE, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    return variables | ({} if HAS_GPU else harness.SCRIPTED_CLOCK) | extra


def run(*args, env=None, **options):
    return harness.run(*args, *CUDA, env=environment(**(env or {})), **options)


def data(*args, env=None, **options):
    return harness.data(*args, *CUDA, env=environment(**(env or {})), **options)


def fails(*args, env=None, **options):
    return harness.fails(*args, *CUDA, env=environment(**(env or {})), **options)


def profile(model, *args, runs=3, **options):
    """A quick measurement."""
    return data("profile", model, "--runs", runs, "--warmup", 1, "--threads", 1, *args, **options)


def python(code, *args, env=None, **popen):
    """Runs a program that imports onnxruntime-gpu, and gives what it printed."""
    variables = harness.environment(**environment(**(env or {})))
    command = [sys.executable, "-c", code, *map(str, args)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, **popen)
    assert done.returncode == 0, done.stderr
    return done.stdout


def add_providers(folder):
    for path in LIBRARY.parent.glob("libonnxruntime_providers_*"):
        (folder / path.name).symlink_to(path.resolve())


def faulty_build(folder, mode="plain", **settings):
    """The real provider under a library that changes what tests/helpers/faulty_ort.c lists."""
    folder.mkdir(parents=True)
    shutil.copy(harness.BUILD / "tests/libfaulty_ort.so", folder / "libonnxruntime.so")
    add_providers(folder)
    for name, value in {"mode": mode, "real": LIBRARY, **settings}.items():
        (folder / f"FAULTY_{name.upper()}").write_text(str(value))
    return folder


Event = namedtuple("Event", "process kind detail")


def events(log):
    """What the stand-in wrote into the file that STAND_IN_LOG named."""
    return [Event(*line.split(" ", 2)) for line in log.read_text().splitlines()]


def launched(log):
    """The mangled name of each kernel that was launched, in order."""
    return [event.detail.split()[1] for event in events(log) if event.kind == "launch"]
