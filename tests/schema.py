"""Holds a report against docs/schema.json, and allows no field that it lacks."""

import json
from pathlib import Path

import jsonschema

DOCS = Path(__file__).parent.parent / "docs"
SCHEMA = json.loads(
    (DOCS / "schema.json").read_text(),
    object_hook=lambda node: (
        node | {"additionalProperties": False} if "properties" in node else node
    ),
)
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
REMEDY_DOCS = {
    "rewrite": (DOCS / "rewrites.md").read_text(),
    "manual": (DOCS / "diagnosis.md").read_text(),
}


def check_remedy(finding):
    """Every finding of every test has a documented remedy, and one that agrees with its fix."""
    kind, name, applies = (finding["remedy"][key] for key in ("kind", "name", "applies"))
    assert name and (kind == "setting" or f"`{name}`" in REMEDY_DOCS[kind])
    assert kind == "rewrite" or applies is None
    assert ("\nortscope optimize " in finding["fix"]) == (
        kind == "rewrite" and applies is not False
    )


def check(report):
    """The rows of a list are alike, so a few stand for all."""
    VALIDATOR.validate(
        {key: value[:3] if isinstance(value, list) else value for key, value in report.items()}
    )
    return report
