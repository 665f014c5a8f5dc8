"""Check what comes from outside against the schemas. jsonschema is slow, so it loads on first use."""

from __future__ import annotations

import json
import marshal
import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.events import Event

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

# Of `change.files[].path`. The manifest's schema looks no deeper.
_SCHEMA_DEPTH = 4
_SHORTEST_EXAMPLE = "2000-01-01T00:00:00Z"


def parse_event(line: bytes, where: str) -> Event:
    """Return the event on a line, or raise an error that starts with `where`."""
    return as_event(events.decode(line, where), where)


def as_event(value: object, where: str) -> Event:
    kind = value.get("type") if isinstance(value, dict) else None
    if not (isinstance(kind, str) and _is_valid_type(kind)) and (problem := _problem("event", value)):
        raise PointError(
            "input",
            f"{where}: not an event: {problem}",
            'each line is a JSON object with a non-empty "type", such as {"type":"message","content":"Hi"}',
        )
    return cast(Event, value)


def manifest_problem(manifest: object) -> str | None:
    """jsonschema takes as long as all the other checks of a small Point, so it judges each form once."""
    form = marshal.dumps(_form(manifest), 2)  # a key for the cache, made in a quarter of JSON's time
    return None if _is_valid_form(form) else _problem("manifest", manifest)


@lru_cache(maxsize=256)
def _is_valid_type(kind: str) -> bool:
    """Check an event's type. The schema constrains no other key, so one verdict serves all of a type."""
    return _problem("event", {"type": kind}) is None


@lru_cache(maxsize=256)
def _is_valid_form(form: bytes) -> bool:
    return _problem("manifest", marshal.loads(form)) is None


def _form(value: object, depth: int = 0) -> Any:
    """Strip a manifest of what the schema ignores. If the rest is valid, so is the manifest."""
    if type(value) is str:
        if len(value) >= len(_SHORTEST_EXAMPLE):
            for matches, example in _examples():
                if matches(value):
                    return example
        return value if value in ("stash", "commit") else ""
    if depth > _SCHEMA_DEPTH:
        return None
    if type(value) is int:
        return value if value < 2 else 2
    if type(value) is dict:
        return {key: _form(item, depth + 1) for key, item in value.items()}
    return [_form(item, depth + 1) for item in value] if type(value) is list else value


@cache
def _examples() -> list[tuple[Callable[[str], object], str]]:
    """Pair each pattern of the schema with a string that stands for all that match it."""
    properties = _schema("manifest")["properties"]
    examples = {"replaces": "0" * 40, "created": _SHORTEST_EXAMPLE}
    return [(re.compile(properties[key]["pattern"]).search, text) for key, text in examples.items()]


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

    return Draft202012Validator(_schema(schema))


def _schema(name: str) -> Any:
    with open(os.path.join(os.path.dirname(__file__), "schemas", f"{name}.json"), "rb") as file:
        return json.load(file)
