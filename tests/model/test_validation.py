"""A manifest is judged by its form, which must give the same verdict as the manifest itself."""

import copy
import json

from jsonschema import Draft202012Validator

from pointgit.model.events import manifest_problem
from support import ROOT

SCHEMA = json.loads((ROOT / "pointgit/model/schemas/manifest.json").read_text())
ID, OTHER = "1a" * 20, "2b" * 32
MANIFEST = {
    "version": 1,
    "type": "commit",
    "created": "2027-01-02T09:06:05Z",
    "parents": [ID],
    "generation": 7,
    "branch": "master",
    "source": {"agent": "a", "session": "s", "resumed": True, "range": [], "budget": 9, "unknown": {"x": 3}},
    "events": 4,
    "redactions": 0,
    "replaces": ID,
    "git": {"branch": "main", "head": ID, "dirty": False, "commit": OTHER},
    "change": {
        "author": "A",
        "title": "t",
        "parents": [ID],
        "truncated": False,
        "files": [{"path": "p", "old": ID, "new": None, "patch": "h", "sample": "s"}],
    },
}
VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3, 10**30, 1.0, 2.5),
    *(
        "",
        "x",
        "stash",
        "commit",
        "2027-01-02T09:06:05.5Z",
        "2027-01-02",
        ID,
        OTHER,
        ID[1:],
        ID.upper(),
        ID + "0",
    ),
    *([], [ID, ID], [ID, OTHER], [1, 2, 3], [[[[[[]]]]]], {}, {"path": 1}),
]


def variants(value):
    """The value with one part of it replaced or left out."""
    yield from VALUES
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for part in variants(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed
        changed = copy.copy(value)
        del changed[key]
        yield changed


def test_the_verdict_is_the_schemas_whatever_is_changed():
    is_valid = Draft202012Validator(SCHEMA).is_valid
    assert is_valid(MANIFEST)
    assert not [each for each in variants(MANIFEST) if (manifest_problem(each) is None) != is_valid(each)]


def constraints(schema, depth=0):
    for word, value in schema.items():
        if word == "properties":
            yield from (each for inner in value.values() for each in constraints(inner, depth + 1))
        elif isinstance(value, dict):
            yield from constraints(value, depth + (word not in ("if", "then", "else")))
        else:
            yield word, json.dumps(value), depth


def test_the_schema_asks_nothing_that_a_form_leaves_out():
    found = list(constraints(SCHEMA))
    kept = {"$schema", "title", "description", "type", "required", "uniqueItems", "maxItems"}
    assert {(word, value) for word, value, _ in found if word not in kept} == {
        ("const", "1"),
        ("const", "true"),
        ("const", '"commit"'),
        ("enum", '["stash", "commit"]'),
        ("minimum", "0"),
        ("minimum", "1"),
        *(("pattern", json.dumps(SCHEMA["properties"][key]["pattern"])) for key in ("created", "replaces")),
    }
    assert max(depth for _, _, depth in found) == 4


def test_an_unknown_key_may_nest_deeply():
    assert manifest_problem({**MANIFEST, "later": json.loads("[" * 700 + "]" * 700)}) is None
