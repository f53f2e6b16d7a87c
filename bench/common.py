"""Models, timers and the form of a result."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "build/ortscope"
WORK = ROOT / "build/bench"
TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Result:
    name: str
    figure: str
    target: str
    met: bool


@dataclass
class Usage:
    cpu_s: float
    peak_mib: float


def model(name: str) -> Path:
    """An export of a real architecture, made once."""
    path = WORK / f"{name}.onnx"
    if not path.exists():
        print(f"exporting {name}", file=sys.stderr)
        draft = WORK / "draft.onnx"
        python = ROOT / "build/torch/bin/python"
        subprocess.run([python, "-m", "bench.architectures", name, draft], cwd=ROOT, check=True)
        draft.rename(path)
    return path


def ortscope(*args: object) -> Any:
    return json.loads(subprocess.check_output([BINARY, *map(str, args), "--format", "json"]))


def wheel_folder() -> str:
    """Where Python's onnxruntime keeps the C library of the same build."""
    import onnxruntime

    return str(Path(onnxruntime.__file__).parent)


def usage(*command: object) -> Usage:
    """Peak memory survives exec, so the command is started from a small shell of its own."""
    script = '"$@" >/dev/null & echo $!'
    launcher = subprocess.run(
        ["sh", "-c", script, "sh", *map(str, command)], stdout=subprocess.PIPE
    )
    _, status, used = os.wait4(int(launcher.stdout), 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def adopt_orphans() -> None:
    """Lets `usage` wait for a process whose shell has exited."""
    import ctypes

    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)
