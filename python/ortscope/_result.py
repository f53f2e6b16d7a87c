"""A command's JSON as objects, which show themselves as its screen or its page."""

from __future__ import annotations

import html
import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

# The sandbox gives the page an origin of its own, so it can reach neither the notebook nor another
# report. A viewer that drops frames shows the text inside instead.
_FRAME = (
    '<div style="height: 720px; padding-bottom: 14px; overflow: hidden; resize: vertical">'
    '<iframe sandbox="allow-scripts" title="ortscope report" srcdoc="{page}" style="width: 100%; '
    'height: 100%; box-sizing: border-box; border: 1px solid #8884; border-radius: 6px">'
    "<pre>{screen}</pre></iframe></div>"
)


class Forms(NamedTuple):
    """The same report as people read it."""

    screen: str
    page: str


class Result(SimpleNamespace):
    """A JSON object: `result.ops[0].self_us` or `result["ops"][0]["self_us"]`.

    A command's whole result prints as its text screen, and a notebook shows its HTML report.
    It is not a dict, whose methods would hide the fields `keys` and `values`.
    """

    # A slot is not among `vars(self)`, which holds the JSON's fields and nothing else.
    __slots__ = ("_forms",)

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        forms = _forms_of(self)
        return forms.screen if forms else super().__repr__()

    def __reduce__(self) -> tuple[Any, ...]:
        forms = _forms_of(self)
        return type(self), (), (vars(self), {"_forms": forms}) if forms else vars(self)

    def _repr_html_(self) -> str | None:
        forms = _forms_of(self)
        if not forms:
            return None
        return _FRAME.format(page=html.escape(forms.page), screen=html.escape(forms.screen))

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists."""
        plain: dict[str, Any] = json.loads(json.dumps(self, default=vars))
        return plain

    def to_html(self) -> str:
        """The HTML report, as `-o report.html` writes it."""
        forms = _forms_of(self)
        if not forms:
            raise ValueError("this is a part of a result; only a whole result has an HTML report")
        return forms.page


def _forms_of(result: Result) -> Forms | None:
    return getattr(result, "_forms", None)


def parse(text: str, forms: Forms) -> Result:
    result: Result = json.loads(text, object_hook=lambda fields: Result(**fields))
    result._forms = forms
    return result
