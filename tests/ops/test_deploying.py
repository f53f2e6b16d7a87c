"""The three programs of docs/deploying.md, read from that page."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness import NEWEST_ON_NPM, PINNED, ROOT, environment, library
from models import quantizable
from programs import node_path
from rewriting import OPS_LIBRARY, outputs, rewrite_unchecked

pytestmark = pytest.mark.unsanitized

PROGRAMS = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S))
ORT_HEADERS = ROOT / "build/ort-header/include/onnxruntime/core/session"


@pytest.fixture
def expected(save, tmp_path, monkeypatch):
    """Fills the current folder, and gives the number that the programs print."""
    monkeypatch.chdir(tmp_path)
    path = save(quantizable.one_layer(128, 128))
    model = onnx.load(rewrite_unchecked(path)[0])
    assert model.functions
    model.ClearField("functions")  # Now only the library can run it.
    save(model, "fast.onnx")
    shutil.copy(OPS_LIBRARY, tmp_path)
    return pytest.approx(outputs(path, {"x": np.ones((1, 128), np.float32)})[0][0, 0], rel=1e-4)


def printed(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**variables))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_python(expected):
    assert float(printed(sys.executable, "-c", PROGRAMS["python"])) == expected


@pytest.mark.skipif(not ORT_HEADERS.exists(), reason="fetching ORT's header needs a conda tool")
def test_c(expected, tmp_path):
    (tmp_path / "app.c").write_text(PROGRAMS["c"])
    (tmp_path / "libonnxruntime.so.1").symlink_to(library(PINNED))
    printed("cc", "-Wall", "-Werror", f"-I{ORT_HEADERS}", "app.c", library(PINNED), "-o", "app")
    assert "ready" in printed("./app", LD_LIBRARY_PATH=tmp_path)


@pytest.mark.parametrize("release", ["1.24.3", NEWEST_ON_NPM])
def test_node(release, expected):
    assert float(printed("node", "-e", PROGRAMS["js"], **node_path(release))) == expected


def test_node_may_load_the_library_again_in_a_worker(expected):
    again = f"new worker_threads.Worker({json.dumps(PROGRAMS['js'])}, {{ eval: true }});"
    script = PROGRAMS["js"].replace("\nmain();", f"\nmain().then(() => {{ {again} }});")
    numbers = printed("node", "-e", script, **node_path(NEWEST_ON_NPM)).split()
    assert [float(number) for number in numbers] == [expected, expected]


def test_node_is_told_to_load_the_runtime_first():
    script = f"process.dlopen({{ exports: {{}} }}, {json.dumps(str(OPS_LIBRARY))})"
    done = subprocess.run(["node", "-e", script], capture_output=True, text=True)
    assert done.returncode == 1 and "load onnxruntime-node before them" in done.stderr
