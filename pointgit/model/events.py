"""Encode, decode and validate events and manifests, and tell who speaks in an event, whatever its shape.

jsonschema is slow to load, so that waits for the first input from outside.
"""

from __future__ import annotations

import json
import marshal
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn, cast

from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


Event = dict[str, Any]

MAX_EVENT_BYTES = 32_000_000
MAX_EVENT_DEPTH = 200
MAX_SEGMENT_BYTES = 48_000_000
MAX_OBJECT_BYTES = 100_000_000
"""Limits anything that is fetched or pushed, since hosts refuse more."""

USUAL_ARGUMENTS = {
    "path": ("filepath", "path", "file"),
    "old": ("oldstring", "oldstr", "oldtext", "old"),
    "new": ("newstring", "newstr", "newtext", "newsource", "new"),
    "whole": ("content", "contents", "filetext"),
    "parts": ("edits",),
    "command": ("command", "cmd"),
}
"""What most agents call the arguments of a tool that edits, in lower case and without underscores."""
EDITING_TOOL = r"(?i)write|create|edit|replace|patch|delete"
_ROLES = (*USUAL_ARGUMENTS, "patch")

# Of `change.files[].path`. The manifest's schema looks no deeper.
_SCHEMA_DEPTH = 4
_SHORTEST_EXAMPLE = "2000-01-01T00:00:00Z"
_SHRINK = "shorten that event or leave it out, then save again"
# How the results that release 0.1.0 stored say that a person declined a call, and with what words. Add no
# runtime's wording here: its adapter marks the result `declined`, and makes the words a message.
_DECLINING = (
    r"(?:Error: )?(?:The user doesn't want to|Permission for this tool use was denied|The user rejected"
    r"|Plan rejected)"
)
_DECLINED = f"(?s){_DECLINING}.{{0,300}}?(?:the user said|feedback):(?!.The user wants to clarify)"
_AFTER_DECLINING = r"\n(?:Note: The user's next message|The plan is stored at: )"
# A result that holds the user's answers, as `"question"="answer"`, is stored as the runtime wrote it.
_ASKING_TOOLS = ("AskUserQuestion", "question")
_ANSWERED = (
    r"(?s)(?:User has answered your questions|Your questions have been answered|The user answered): "
    r"(.*?)(?:\. (?:You can now continue with|Read the answers carefully).*)?$"
)
# What follows these commands is a value for the runtime, and nothing that the agent was asked.
_SETTINGS = frozenset(
    """/add-dir /cd /color /config /effort /export /fast /login /mcp /model /output-style /permissions /plugin
    /rename /resume /sandbox /theme""".split()  # noqa: SIM905
)
_AGREEING = frozenset(
    """yes yeah yep yup y no nope nah n ok okay k sure lgtm agreed correct right fine good great nice perfect
    cool option both neither ja nein oui non si sí sim да нет はい 好 好的 是 继续""".split()  # noqa: SIM905
)
_EMPTY_WORDS = _AGREEING.union(
    """a address again ahead all also and any apply approach approved are b but c can carry change changes
    check commit continue could d did do don't done everything finish first fix for from get go going i
    implement is it it's item items just keep last let's lets like looks make me more next not now of on one
    ones only open or other plan please pls point points pr proceed push rest resume retry run same second
    see ship skip so sounds start step steps still stop sense makes suggested suggestion suggestions thank
    thanks that that's the them then these third this those thx to too try two undo up us use wait want we
    what why with work works would you your""".split()  # noqa: SIM905
)


def encode(event: Event) -> bytes:
    """Return the line for an event, without its line end."""
    text = json.dumps(event, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    # A lone surrogate has no UTF-8 form, and its backslash form is also its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def decode(line: bytes, where: str) -> Any:
    """Parse the JSON value on a line. `where` names the line in errors: "events.jsonl, line 3"."""
    if len(line) > MAX_EVENT_BYTES:
        raise too_large(where)
    try:
        value = _DECODER.decode(line.decode("utf-8"))
    except UnicodeDecodeError as error:
        raise PointError(
            "input", f"{where}: byte {error.start + 1} is not UTF-8", "save the file as UTF-8"
        ) from None
    except RecursionError:
        raise too_deep(where) from None
    except ValueError as error:
        cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
        raise PointError("input", f"{where}: invalid JSON: {cause}", "write one JSON object a line") from None
    check_depth(value, line, where)
    return value


def check_depth(value: object, line: bytes, where: str) -> None:
    """Refuse a value, whose encoding is `line`, that is nested too deeply."""
    if line.count(b"[") + line.count(b"{") <= MAX_EVENT_DEPTH:
        return
    level = [value]
    for _ in range(MAX_EVENT_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise too_deep(where)


def too_large(where: str) -> PointError:
    return PointError("input", f"{where}: the event is over {MAX_EVENT_BYTES // 10**6} MB", _SHRINK)


def too_deep(where: str) -> PointError:
    return PointError("input", f"{where}: the event is over {MAX_EVENT_DEPTH} levels deep", _SHRINK)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def as_spoken(event: Event) -> Event:
    """Return a user's message for words given after a slash command, on declining a call or to a question.

    Any other event comes back as it is.
    """
    kind, content, words = event.get("type"), event.get("content"), ""
    if kind == "command" and isinstance(content, str) and len(parts := content.split(None, 1)) > 1:
        words = "" if parts[0] in _SETTINGS else content
    elif kind == "tool_result" and isinstance(content, str):
        if found := re.match(_DECLINED, content):
            words = re.split(_AFTER_DECLINING, content[found.end() :])[0]
        elif event.get("name") in _ASKING_TOOLS and (found := re.match(_ANSWERED, content)):
            words = found[1]
    return {"type": "message", "role": "user", "content": words.strip()} if words.strip() else event


def is_declined(result: Event) -> bool:
    """Tell whether a tool's result says that the user declined the call."""
    content = result.get("content")
    return result.get("declined") is True or (
        isinstance(content, str) and bool(re.match(_DECLINING, content))
    )


def saved_roles(event: Event) -> Mapping[str, str]:
    """Return the `links.edits.Roles` that a call was saved with. Other `roles` are the agent's own data."""
    roles = event.get("roles")
    if not isinstance(roles, dict) or event.get("type") != "tool_call":
        return {}
    return roles if all(role in _ROLES and isinstance(name, str) for role, name in roles.items()) else {}


def without_roles(event: Event) -> Event:
    """Return an event as it is shown and searched."""
    return {key: value for key, value in event.items() if key != "roles"} if saved_roles(event) else event


def has_usual_names(tool: str, roles: Mapping[str, str]) -> bool:
    """Tell whether the names of a tool and of its arguments already show these `links.edits.Roles`."""
    if "patch" in roles:
        return "patch" in tool.lower()
    if ("path" in roles and not re.search(EDITING_TOOL, tool)) or ("new" in roles and "old" not in roles):
        return False
    return all(name.lower().replace("_", "") in USUAL_ARGUMENTS.get(role, ()) for role, name in roles.items())


def is_request(event: Event) -> bool:
    """Tell whether an event holds the user's words, or a sub-agent's task."""
    return _role(as_spoken(event)) in ("user", "task")


def is_reply(event: Event) -> bool:
    return _role(event) == "assistant"


def stands_alone(prompt: str) -> bool:
    """Tell whether a prompt makes sense without what came before it, as "yes" and "do 1 and 3" do not."""
    words = re.findall(r"[^\W_]+(?:'[a-z]+)?", prompt[:400].lower().replace("’", "'"))
    own = [word for word in words if word not in _EMPTY_WORDS and not re.fullmatch(r"\d\d?", word)]
    picks = re.match(r"(?i)[^.]{0,24}?\b(?:do|fix|address|go with|option) #?\d\d?\b", prompt)
    is_answer = bool(picks or (words and (words[0] in _AGREEING or words[0].isdigit())))
    # A script without spaces says much in what counts as one word.
    return sum(1 if word.isascii() else 1 + len(word) // 4 for word in own) > (3 if is_answer else 0)


def strings(value: object) -> Iterator[str]:
    """Yield the strings and numbers in a JSON value, as text."""
    pending = [value]
    while pending:
        value = pending.pop()
        if type(value) is str:
            yield value
        elif isinstance(value, (dict, list)):
            pending.extend(reversed(value.values() if isinstance(value, dict) else value))
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def repeats(title: str, text: str) -> bool:
    """Tell whether a title is only the start of the text, as it is when a save was given no message."""
    return " ".join(text[:1000].split()).startswith(title.removesuffix("…"))


def _role(event: Event) -> object:
    """Return an event's role or type, or None for a message that only carries tool calls or results."""
    content = event.get("content")
    if isinstance(content, list):
        content = [b for b in content if not (isinstance(b, dict) and str(b.get("type")).startswith("tool_"))]
    silent = "content" in event and not content
    return None if silent else event.get("role") or event.get("type")


def parse_event(line: bytes, where: str) -> Event:
    """Return the event on a line, or raise an error that starts with `where`."""
    return as_event(decode(line, where), where)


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
    """Say how a manifest breaks the schema, if it does. jsonschema is slow, so it judges each form once."""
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
