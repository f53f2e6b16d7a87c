"""Spells Python values as words of the command line."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real


def word(value: object) -> str:
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return repr(float(value))
    raise TypeError(
        f"expected text, a path or a number, not {type(value).__name__}; "
        "save a model to a file and pass its path, and pass arrays as `inputs`"
    )


def _items(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        return list(value)
    return [value]


def _values(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        if name == "shape":
            value = {key: "x".join(map(word, _items(dims))) for key, dims in value.items()}
        if name == "vary":
            value = {key: ",".join(map(word, _items(items))) for key, items in value.items()}
        return [f"{key}={word(item)}" for key, item in value.items()]
    words = [word(item) for item in _items(value)]
    # Repeating one of these would keep only the last number, with no complaint.
    return ["-".join(words)] if name in ("select", "window") else words


def spell(flags: Mapping[str, object]) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield from (f"{flag}={text}" for text in _values(name, value))
