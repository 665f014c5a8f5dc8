"""Encode and decode events, and tell who speaks in one, whatever its shape."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from pointgit.model.errors import PointError

Event = dict[str, Any]

MAX_EVENT_BYTES = 32_000_000
MAX_EVENT_DEPTH = 200
MAX_SEGMENT_BYTES = 48_000_000
MAX_OBJECT_BYTES = 100_000_000
"""Limits anything that is fetched or pushed, since hosts refuse more."""

_SHRINK = "shorten that event or leave it out, then save again"
# How runtimes pass on the words that a person typed when declining a call. Stored results hold them so.
_DECLINING = (
    r"(?:Error: )?(?:The user doesn't want to|Permission for this tool use was denied|The user rejected"
    r"|Plan rejected)"
)
_DECLINED = re.compile(
    f"(?s){_DECLINING}.{{0,300}}?(?:the user said|feedback):(?!.The user wants to clarify)"
)
_AFTER_DECLINING = r"\n(?:Note: The user's next message|The plan is stored at: )"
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
    """Return a user's message for words typed after a slash command or on declining a call.

    Any other event comes back as it is.
    """
    kind, content, words = event.get("type"), event.get("content"), ""
    if kind == "command" and isinstance(content, str) and len(content.split(None, 1)) > 1:
        words = content
    elif kind == "tool_result" and isinstance(content, str) and (found := _DECLINED.match(content)):
        words = re.split(_AFTER_DECLINING, content[found.end() :])[0]
    return {"type": "message", "role": "user", "content": words.strip()} if words.strip() else event


def is_declined(result: Event) -> bool:
    """Tell whether a tool's result says that the user declined the call."""
    return isinstance(content := result.get("content"), str) and bool(re.match(_DECLINING, content))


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
