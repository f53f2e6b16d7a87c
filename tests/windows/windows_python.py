"""The Windows Python that scripts/setup.sh installs, and the programs that the tests give it."""

import subprocess

import programs
import wine
from harness import BUILD, ROOT, environment

FOLDER = ROOT / "build/windows-python"
PYTHON = FOLDER / "python.exe"
ODD_NAME = "my données 模型"


def script(text):
    """It can use `load` and `run`, as in tests/programs.py."""
    return [PYTHON, *programs.python(text)[1:]]


def settings(release, package=ROOT / "python"):
    folders = map(wine.windows_path, [package, FOLDER / f"ort-{release}"])
    return {"PYTHONPATH": ";".join(folders), "PYTHONUTF8": 1}


def call(program, *arguments, status=0, cwd=None, **env):
    done = subprocess.run(
        [wine.WINE, program, *map(str, arguments)],
        env=environment(**wine.ENVIRONMENT | env),
        cwd=cwd,
        input="",
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def helper(name):
    return BUILD / f"tests/windows/{name}.exe"
