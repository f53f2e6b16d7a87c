"""A command's JSON as objects."""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any


class Result(SimpleNamespace):
    """A JSON object: `result.ops[0].self_us` or `result["ops"][0]["self_us"]`.

    It is not a dict, whose methods would hide the fields `keys` and `values`.
    """

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists."""
        plain: dict[str, Any] = json.loads(json.dumps(self, default=vars))
        return plain


def parse(text: str) -> Result:
    result: Result = json.loads(text, object_hook=lambda fields: Result(**fields))
    return result
