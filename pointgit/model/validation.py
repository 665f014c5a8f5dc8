"""Holding what comes from outside to the schemas. jsonschema is slow to import, so it loads on first use."""

from __future__ import annotations

import json
import os
from functools import cache, lru_cache
from typing import TYPE_CHECKING, cast

from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.events import Event

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def parse_event(line: bytes, where: str) -> Event:
    """The event on a line, or an error that starts with `where`."""
    value = events.decode(line, where)
    kind = value.get("type") if isinstance(value, dict) else None
    if not (isinstance(kind, str) and _is_valid_type(kind)) and (problem := _problem("event", value)):
        raise PointError(
            "input",
            f"{where}: not an event: {problem}",
            'each line is a JSON object with a non-empty "type", such as {"type":"message","content":"Hi"}',
        )
    return cast(Event, value)


def manifest_problem(manifest: object) -> str | None:
    return _problem("manifest", manifest)


@lru_cache(maxsize=256)
def _is_valid_type(kind: str) -> bool:
    """The schema constrains no other key, so one verdict serves all events of a type."""
    return _problem("event", {"type": kind}) is None


def _problem(schema: str, value: object) -> str | None:
    error = next(_validator(schema).iter_errors(value), None)  # type: ignore[arg-type]
    if error is None:
        return None
    if error.validator == "required":
        return error.message
    # jsonschema's other messages quote the value, which may be huge or a secret.
    subject = f"'{'.'.join(map(str, error.absolute_path))}'" if error.absolute_path else "it"
    if error.validator == "minLength":
        return f"{subject} is empty"
    verb = "must be of type" if error.validator == "type" else f"must meet {error.validator}"
    return f"{subject} {verb} {json.dumps(error.validator_value)}"


@cache
def _validator(schema: str) -> Validator:
    from jsonschema import Draft202012Validator

    with open(os.path.join(os.path.dirname(__file__), "schemas", f"{schema}.json"), "rb") as file:
        return Draft202012Validator(json.load(file))
