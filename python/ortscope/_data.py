"""Streams the requests that `data=` is given into the files that --data reads."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

from ._arrays import as_array, is_path, save

_KINDS = "`data` is a path, or an iterable of texts, or one of feeds such as {'input_ids': array}"


def _write_texts(texts: Iterable[object], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise TypeError(f"{_KINDS}; item {number} is of type {type(text).__name__}")
            file.write(text.replace("\r", " ").replace("\n", " ") + "\n")


def _write_feeds(feeds: Iterable[object], folder: Path) -> None:
    folder.mkdir()
    for number, feed in enumerate(feeds, 1):
        if not isinstance(feed, Mapping):
            raise TypeError(f"{_KINDS}; item {number} is of type {type(feed).__name__}")
        arrays = {name: as_array(value) for name, value in feed.items()}
        save(arrays, folder / f"{number}.npz")


def as_path(data: object, folder: Path) -> object:
    """Gives a path as it is. Other data is saved in `folder`."""
    if data is None or is_path(data):
        return data
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise TypeError(f"{_KINDS}, and not one {type(data).__name__}")
    rest = iter(data)
    first = list(itertools.islice(rest, 1))
    if not first:
        raise ValueError("`data` is empty; a generator can be used only once")
    is_text = isinstance(first[0], str)
    path = folder / ("data.txt" if is_text else "data")
    (_write_texts if is_text else _write_feeds)(itertools.chain(first, rest), path)
    return path
