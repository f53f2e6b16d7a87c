"""Saves arrays in the files that --inputs and --data read. NumPy is imported only to do so."""

from __future__ import annotations

import importlib
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_KINDS = "`inputs` is a path, an array, a dict such as {'input_ids': array}, or a list of those"
_LARGEST_NUMBER_BYTES = 8


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _is_ort_value(value: object) -> bool:
    return type(value).__name__ == "OrtValue"


def as_array(value: Any) -> Any:
    numpy = importlib.import_module("numpy")
    array = numpy.asarray(value.numpy() if _is_ort_value(value) else value)
    for kind in (str, bytes):
        if array.dtype == object and all(isinstance(item, kind) for item in array.flat):
            return array.astype(kind)
    return array


def save(arrays: Mapping[Any, Any], path: Path) -> None:
    """As numpy.savez, which would take an input named "file" for its own argument."""
    numpy = importlib.import_module("numpy")
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.save(member, array)


def _as_tensor(value: object, where: str) -> Any:
    kind = type(value).__name__
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"{where}: this {kind} cannot be made a tensor ({error}); pass a NumPy array"
        ) from error
    dtype = array.dtype
    if dtype.kind in "US" or (dtype.kind in "biuf" and dtype.itemsize <= _LARGEST_NUMBER_BYTES):
        return array
    if dtype.kind == "O" and not array.ndim:
        raise TypeError(
            f"{where}: a {kind} is not a tensor; pass a NumPy array, or leave the input out to "
            "have it generated"
        )
    raise TypeError(
        f"{where}: a tensor cannot hold elements of type {dtype}; use astype() to make them "
        "floats, integers, booleans or text"
    )


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or _is_ort_value(value)


def _save_named(values: Mapping[Any, Any], path: Path) -> list[str]:
    files = [f"{name}={os.fsdecode(value)}" for name, value in values.items() if is_path(value)]
    arrays = {
        name: _as_tensor(value, f"inputs[{name!r}]")
        for name, value in values.items()
        if not is_path(value)
    }
    if not arrays:
        return files
    save(arrays, path)
    return [*files, str(path)]


def as_input_files(inputs: Any, stem: Path) -> list[str]:
    """The values of --inputs, in order. Arrays are saved in files whose paths start with `stem`."""
    if inputs is None or inputs is False:
        return []
    is_one = is_path(inputs) or _is_array(inputs) or isinstance(inputs, Mapping)
    items = inputs if isinstance(inputs, Iterable) and not is_one else [inputs]
    files: list[str] = []
    for number, item in enumerate(items, 1):
        own = str(stem) if is_one else f"{stem}-{number}"
        if is_path(item):
            files.append(os.fsdecode(item))
        elif isinstance(item, Mapping):
            files += _save_named(item, Path(f"{own}.npz"))
        elif _is_array(item):
            array = _as_tensor(item, "`inputs`" if is_one else f"inputs[{number - 1}]")
            importlib.import_module("numpy").save(f"{own}.npy", array)
            files.append(f"{own}.npy")
        else:
            raise TypeError(f"{_KINDS}, and not {type(item).__name__}")
    return files
