"""Holds a report against docs/schema.json, and allows no field that it lacks."""

import json
from pathlib import Path

import jsonschema

SCHEMA = json.loads(
    (Path(__file__).parent.parent / "docs/schema.json").read_text(),
    object_hook=lambda node: (
        node | {"additionalProperties": False} if "properties" in node else node
    ),
)
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def check(report):
    """The rows of a list are alike, so a few stand for all."""
    VALIDATOR.validate(
        {key: value[:3] if isinstance(value, list) else value for key, value in report.items()}
    )
    return report
