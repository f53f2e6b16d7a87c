"""Starts the program, with this interpreter's ONNX Runtime as its default."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
from pathlib import Path

from ._paths import IS_WINDOWS, library_name, program

_SECONDS_TO_CLEAN_UP = 10


def _library(package: str, pattern: str) -> str | None:
    """A file of the package that `import` would find. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module without a spec stands in for it
        return None
    folders = (spec and spec.submodule_search_locations) or []
    return next((str(path) for folder in folders for path in Path(folder).glob(pattern)), None)


def invocation(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment. The user's own choices override what is added."""
    environment = dict(os.environ)
    command, rest = arguments[:1], arguments[1:]
    # A recorded program brings its own runtime, and would inherit the variable.
    if command != ["record"] and not environment.get("ORTSCOPE_ORT"):
        ort = _library("onnxruntime", f"capi/{library_name('onnxruntime')}*")
        environment.update({"ORTSCOPE_ORT": ort} if ort else {})
    if command in (["generate"], ["compare"]):
        genai = _library("onnxruntime_genai", library_name("onnxruntime-genai"))
        command += [f"--genai={genai}"] if genai else []
    return [str(program()), *command, *rest], environment


def launch(arguments: list[str], capture: bool) -> subprocess.CompletedProcess[str]:
    argv, environment = invocation(arguments)
    pipe = subprocess.PIPE if capture else None
    with subprocess.Popen(
        argv, env=environment, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
    ) as process:
        try:
            out, err = process.communicate()
        except BaseException:
            # Not killed, as subprocess.run would: it has workers and temporary files to remove.
            # On Windows `terminate` does kill it, but the console's Ctrl-C has reached it too.
            if IS_WINDOWS:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_SECONDS_TO_CLEAN_UP)
            process.terminate()
            process.communicate()
            raise
    return subprocess.CompletedProcess(argv, process.returncode, out or "", err or "")
