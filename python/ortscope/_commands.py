"""The commands as functions. Keywords are flags: `opt_level="basic"` is `--opt-level basic`."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Union

from ._arrays import as_input_files
from ._data import as_path
from ._flags import spell, word
from ._launch import launch
from ._result import Forms, Result, parse

StrPath = Union[str, os.PathLike[str]]

_GATE_FAILED = 1
_FORMS = ("screen.txt", "page.html")
_INPUTS_STEM = "inputs"


class Error(Exception):
    """A command failed. `status` is 2 for wrong usage, 3 for bad input or a runtime failure."""

    status: int


class GateError(Error):
    """A gate such as `fail_on` failed. `output` is what the function would have returned."""

    output: Result | str


def _failure(done: subprocess.CompletedProcess[str], otherwise: str) -> Error:
    if done.returncode < 0:
        otherwise = f"ortscope was ended by signal {-done.returncode}"
    # Lines of progress come before the message.
    error = Error(f"\n{done.stderr}".rpartition("\nortscope: ")[2].strip() or otherwise)
    error.status = done.returncode
    return error


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ortscope-") as folder:
        yield Path(folder)


def _name_inputs(text: str, folder: Path) -> str:
    """The files of the arrays are gone when the call returns, so only their names are shown."""
    path = str(folder / _INPUTS_STEM)
    as_json = path.replace("\\", "\\\\")
    return text.replace(as_json, _INPUTS_STEM).replace(path, _INPUTS_STEM)


def _call(
    command: str,
    operands: Sequence[object],
    flags: Mapping[str, object],
    folder: Path,
    also: Sequence[str] = (),
    capture: bool = True,
) -> subprocess.CompletedProcess[str]:
    """`also` names further forms of the report, which are left in `folder`."""
    files = {
        "inputs": as_input_files(flags.get("inputs"), folder / _INPUTS_STEM),
        "data": as_path(flags.get("data"), folder),
    }
    words = [*spell({**flags, **files}), *spell({"also": [folder / name for name in also]})]
    done = launch([command, *words, "--", *map(word, operands)], capture)
    done.stdout, done.stderr = _name_inputs(done.stdout, folder), _name_inputs(done.stderr, folder)
    return done


def _read_result(json: str, folder: Path) -> Result:
    screen, page = (
        _name_inputs((folder / name).read_text(encoding="utf-8", errors="replace"), folder)
        for name in _FORMS
    )
    return parse(json, Forms(screen=screen.rstrip("\n"), page=page))


def _check(done: subprocess.CompletedProcess[str], output: Result | str) -> None:
    if done.returncode == _GATE_FAILED:
        error = GateError("the gate failed; this exception's `output` has the report")
        error.status, error.output = done.returncode, output
        raise error
    if done.returncode:
        raise _failure(done, f"ortscope ended with status {done.returncode}")


def _as_json(flags: Mapping[str, object]) -> dict[str, object]:
    if "format" in flags or "output" in flags:
        raise TypeError("this returns objects; for `format` and `output`, use ortscope.text()")
    return {"format": "json", **flags}


def _result_of(command: str, operands: Sequence[object], flags: Mapping[str, object]) -> Result:
    with _private_folder() as folder:
        done = _call(command, operands, flags, folder, also=_FORMS)
        has_report = done.returncode in (0, _GATE_FAILED)
        result = _read_result(done.stdout, folder) if has_report else Result()
    _check(done, result)
    return result


def text(command: str, *operands: StrPath, **flags: object) -> str:
    """Runs any command, and returns what it prints, in whichever `format`."""
    with _private_folder() as folder:
        done = _call(command, operands, flags, folder)
    _check(done, done.stdout)
    return done.stdout


def run(command: str, *operands: StrPath, **flags: object) -> Result:
    """Runs any command but `record`, and returns its JSON."""
    return _result_of(command, operands, _as_json(flags))


def profile(model: StrPath, **flags: object) -> Result:
    """Measures a model, and shows where its time goes."""
    return run("profile", model, **flags)


def report(*files: StrPath, **flags: object) -> Result:
    """The same, from profiles and logs that exist."""
    return run("report", *files, **flags)


def generate(model: StrPath, **flags: object) -> Result:
    """Time to first token and tokens a second, of a file or of an Optimum or genai folder."""
    return run("generate", model, **flags)


def compare(*files: StrPath, **flags: object) -> Result:
    """Races models and options: `compare(model, vary={"threads": [1, 2]})`. Takes traces too."""
    return run("compare", *files, **flags)


def bisect(model: StrPath, **flags: object) -> Result:
    """Finds the release that made it slower, and why: `bisect(model, good=..., bad=...)`."""
    return run("bisect", model, **flags)


def tune(model: StrPath, **flags: object) -> Result:
    """Finds the session options that are fastest here."""
    return run("tune", model, **flags)


def optimize(model: StrPath, out: StrPath, **flags: object) -> Result:
    """Rewrites a file or a folder, and keeps what is equal and faster. `deadline` is in seconds."""
    return run("optimize", model, out, **flags)


def export(*files: StrPath, output: StrPath, **flags: object) -> Result:
    """Writes the events to `output` for Perfetto, speedscope, DuckDB or Spark, as `to` says."""
    return _result_of("export", files, {**_as_json(flags), "output": output})


def runtimes(*operands: str, **flags: object) -> Result:
    """Lists ONNX Runtime builds, or fetches some: `runtimes("install", "1.24.3")`."""
    return run("runtimes", *operands, **flags)


def explain(rule: str = "all") -> Result:
    """Says what a finding means."""
    return run("explain", rule)


def record(command: Sequence[StrPath], **flags: object) -> Result:
    """Profiles a program, whose output passes through.

    Neither a program that fails nor a gate raises an exception: the result has `exit_status`.
    """
    if isinstance(command, (str, bytes, os.PathLike)):
        raise TypeError('the command is a list of words, such as ["python", "serve.py"]')
    sys.stdout.flush()
    with _private_folder() as folder:
        path = folder / "report.json"
        flags = {**_as_json(flags), "output": path}
        done = _call("record", command, flags, folder, also=_FORMS, capture=False)
        if not all((folder / name).exists() for name in _FORMS):
            raise _failure(done, f"record made no report (status {done.returncode}); see stderr")
        result = _read_result(path.read_text(encoding="utf-8"), folder)
    result.exit_status = done.returncode
    return result
