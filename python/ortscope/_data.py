"""Streams the requests that `data=` is given into the files that --data reads."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_KINDS = "`data` is a path, or an iterable of texts, or one of feeds such as {'input_ids': array}"


def _write_texts(texts: Iterable[object], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise TypeError(f"{_KINDS}; item {number} is of type {type(text).__name__}")
            file.write(text.replace("\r", " ").replace("\n", " ") + "\n")


def _as_array(numpy: Any, value: object) -> Any:
    is_ort_value = type(value).__name__ == "OrtValue"
    array = numpy.asarray(value.numpy() if is_ort_value else value)  # type: ignore[attr-defined]
    is_text = array.dtype == object and all(isinstance(item, str) for item in array.flat)
    return array.astype(str) if is_text else array


def _write_feeds(feeds: Iterable[object], folder: Path) -> None:
    numpy = importlib.import_module("numpy")
    folder.mkdir()
    for number, feed in enumerate(feeds, 1):
        if not isinstance(feed, Mapping):
            raise TypeError(f"{_KINDS}; item {number} is of type {type(feed).__name__}")
        # numpy.savez would take an input named "file" for its own argument.
        with zipfile.ZipFile(folder / f"{number}.npz", "w") as archive:
            for name, value in feed.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, _as_array(numpy, value))


@contextlib.contextmanager
def as_path(data: object) -> Iterator[object]:
    """Gives a path as it is. Other data is in a private folder for as long as this lasts."""
    if data is None or isinstance(data, (str, bytes, os.PathLike)):
        yield data
        return
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise TypeError(f"{_KINDS}, and not one {type(data).__name__}")
    rest = iter(data)
    first = list(itertools.islice(rest, 1))
    if not first:
        raise ValueError("`data` is empty; a generator can be used only once")
    is_text = isinstance(first[0], str)
    with tempfile.TemporaryDirectory(prefix="ortscope-") as folder:
        path = Path(folder, "data.txt" if is_text else "data")
        (_write_texts if is_text else _write_feeds)(itertools.chain(first, rest), path)
        yield path
