"""Turn Anthropic, OpenAI and Gemini messages into events. Most runtimes keep one of these in a wrapper."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.adapters import records
from pointgit.adapters.interface import Bookmark, Entry, Record, Spent, Transcript
from pointgit.model.events import MAX_EVENT_BYTES, encode

Found = Iterator[Entry | Spent]

SKILL = "[skill instructions]"
"""Stands for the body of a skill that came back as a tool's result."""

OPENAI_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
OPENAI_OUTPUTS = ("function_call_output", "custom_tool_call_output")

_TEXTS = ("text", "input_text", "output_text", "refusal")
_REASONING = ("thinking", "redacted_thinking", "reasoning", "think")
_MEDIA = ("image", "document", "file", "audio", "video")
_SPACE = " \t\r\n"
_ROOM_FOR_OTHER_FIELDS = 100_000
_TOKENS = ("input", "cached", "output")


class Stamp(NamedTuple):
    """Make events that have this key and time."""

    key: str
    timestamp: str

    def part(self, name: object) -> "Stamp":
        """Return the stamp for one of several events in a record."""
        return Stamp(f"{self.key}:{name}", self.timestamp)

    def entry(self, kind: str, **fields: Any) -> Entry:
        if not isinstance(self.key, str) or not isinstance(self.timestamp, str):
            raise TypeError("the id or the time is not text")
        when = {"timestamp": self.timestamp} if self.timestamp else {}
        return Entry(self.key, {"type": kind, "id": self.key, **when, **fields})

    def text(self, kind: str, content: str, *, failed: bool = False, **fields: Any) -> Entry:
        if not isinstance(content, str):
            raise TypeError("content is not text")
        return self.entry(kind, **fields, content=content, **({"is_error": True} if failed else {}))

    def message(self, role: str, content: str) -> Entry:
        return self.text("message", content, role=role)

    def call(self, call_id: str, name: str, arguments: object) -> Entry:
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        return self.entry("tool_call", call_id=call_id, name=name, arguments=arguments)

    def result(self, call_id: str, name: str, content: str, *, failed: bool = False) -> Entry:
        return self.text("tool_result", content, failed=failed, call_id=call_id, name=name)

    def attachment(self, media_type: object) -> Entry:
        return self.text("attachment", placeholder(media_type))


class Reader:
    """Make one pass over a transcript. A runtime's subclass unwraps each record and hands it to a dialect."""

    opening = '{"type"'
    """How a record begins, to find the next one after damage."""
    injected: tuple[str, ...] = ("system-reminder",)
    """The tags around what the runtime adds to a prompt."""
    skill_tools: tuple[str, ...] = ()
    """The tools whose result is the whole text of a skill."""
    delegated = False
    """The prompts come from another agent."""

    def __init__(self, transcript: Transcript, bookmark: Bookmark) -> None:
        self.transcript = transcript
        self.bookmark = bookmark

    def __iter__(self) -> Found:
        return self.each(records.read(self.transcript.path, self.bookmark, self.opening), self.entries)

    def latest(self) -> Found:
        """Give the last few events, in order, to find the calls that are still running."""
        return self.each(reversed(list(records.latest(self.transcript.path))), self.entries)

    def entries(self, record: Record) -> Found:
        """Give a record's visible events and tokens. Call `skip` for a kind that is not known."""
        raise NotImplementedError

    def each(self, found: Iterable[Record], entries: Callable[[Record], Found]) -> Found:
        """Convert each record. A misshapen one is counted, so that it cannot stop every later save."""
        for record in found:
            try:
                yield from entries(record)
            except records.MISSHAPEN:
                self.skip(records.DAMAGED)

    def skip(self, kind: object) -> None:
        """Count a record that is left out because its kind is unknown."""
        self.bookmark.unknown[str(kind)] += 1

    # The four steps that every dialect ends in, and that a runtime may override.

    def said(self, stamp: Stamp, text: str) -> Found:
        """Give text from the user's side."""
        if (text := without(text, self.injected)).strip():
            yield stamp.text("task", text) if self.delegated else stamp.message("user", text)

    def replied(self, stamp: Stamp, text: str) -> Found:
        """Give text from the model's side."""
        if text.strip():
            yield stamp.message("assistant", text)

    def called(self, stamp: Stamp, call_id: str, name: str, arguments: object) -> Entry:
        """Make a call, and note its tool: a result seldom names it, and may come a save later."""
        self.bookmark.cursor.setdefault("calls", {})[call_id] = name
        return stamp.call(call_id, name, arguments)

    def returned(self, stamp: Stamp, call_id: str, text: str, failed: bool = False) -> Entry:
        """Make the result of an earlier call."""
        name = self.bookmark.cursor.get("calls", {}).pop(call_id, "unknown")
        text, refused = (SKILL, False) if name in self.skill_tools and not failed else self.output(name, text)
        return stamp.result(call_id, name, text, failed=failed or refused)

    def output(self, tool: str, text: str) -> tuple[str, bool]:
        """Return a tool's output without the runtime's wrapping, and whether that shows a failure."""
        return text, False

    # Anthropic. OpenAI's content blocks differ only in their names.

    def anthropic(self, first: Stamp, role: str, content: Any) -> Found:
        """Give the events in a message's content: a string or a list of blocks."""
        for index, block in enumerate(as_blocks(content)):
            stamp, kind = first.part(index) if index else first, block["type"]
            if kind in _TEXTS:
                text = block["refusal" if kind == "refusal" else "text"]
                yield from self.replied(stamp, text) if role == "assistant" else self.said(stamp, text)
            elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
                yield self.called(stamp, block["id"], block["name"], block.get("input", {}))
            elif kind.endswith("tool_result"):
                text = self.text(block.get("content") or "")
                yield self.returned(stamp, block["tool_use_id"], text, bool(block.get("is_error")))
            elif _medium(kind):
                yield stamp.attachment(_media_type(block))
            elif kind not in _REASONING:
                self.skip(f"block/{kind}")

    def text(self, content: Any) -> str:
        """Return the blocks of a tool's result as one text."""
        parts = []
        for block in as_blocks(content):
            kind = block.get("type", "") if isinstance(block, dict) else None
            if not isinstance(kind, str):  # A Python tool's own value.
                parts.append(as_text(block))
            elif kind in _TEXTS:
                parts.append(without(block["text"], ["system-reminder"]))
            elif kind == "tool_reference":
                parts.append(block["tool_name"])
            elif _medium(kind):
                parts.append(placeholder(_media_type(block)))
            elif not kind or kind.endswith(("_result", "_error")):  # From a tool that the provider ran.
                parts.append(as_text({k: v for k, v in block.items() if not k.startswith("encrypted")}))
            else:
                self.skip(f"block/{kind}")
        return "\n".join(filter(None, parts))

    # OpenAI

    def openai(self, stamp: Stamp, item: Record) -> Found:
        """Give the events in a Chat Completions message or a Responses item."""
        kind, role = item.get("type") or "message", item.get("role")
        if kind in OPENAI_CALLS:
            yield self.called(stamp, item["call_id"], item.get("name", "local_shell"), openai_arguments(item))
        elif kind.endswith("_call_output"):
            yield self.returned(stamp, item.get("call_id") or item["id"], self._value(item["output"]))
        elif kind.endswith("_call"):  # A tool that the provider ran. Its result, if any, is in the same item.
            call_id = item.get("call_id") or item.get("id") or stamp.key
            name = item.get("name") or kind.removesuffix("_call")
            yield self.called(stamp, call_id, name, openai_arguments(item))
            if output := item.get("output") or item.get("error"):
                yield self.returned(stamp.part("result"), call_id, as_text(output), bool(item.get("error")))
        elif kind != "message":
            if kind not in (*_REASONING, "compaction", "item_reference", "mcp_list_tools"):
                self.skip(kind)
        elif role in ("tool", "function"):
            call_id = item.get("tool_call_id") or item["name"]
            yield self.returned(stamp, call_id, self._value(item["content"]), item.get("status") == "error")
        elif role in ("user", "assistant"):
            yield from self.anthropic(stamp, role, item.get("content") or item.get("refusal") or [])
            legacy = [{"function": item["function_call"]}] if item.get("function_call") else []
            for index, call in enumerate(item.get("tool_calls") or legacy):
                body = call.get("function") or call["custom"]
                call_id = call.get("id") or body["name"]
                yield self.called(stamp.part(f"call{index}"), call_id, body["name"], openai_arguments(body))
        elif role not in ("system", "developer"):
            self.skip(f"role/{role}")

    def _value(self, output: Any) -> str:
        """Return a tool's output as text. A Python tool's own value may have a `type` that is no block's."""
        kind = str(output.get("type")) if isinstance(output, dict) else None
        is_own = kind and kind not in (*_TEXTS, "computer_screenshot") and not _medium(kind)
        return as_text(output) if is_own else self.text("" if output is None else output)

    # Gemini

    def gemini(self, first: Stamp, role: str, parts: Any) -> Found:
        """Give the events in a message's parts."""
        for index, part in enumerate(as_parts(parts)):
            stamp = first.part(index) if index else first
            if call := part.get("functionCall"):
                yield self.called(stamp, call.get("id") or call["name"], call["name"], call.get("args", {}))
            elif result := part.get("functionResponse"):
                failed = "error" in result["response"]
                yield self.returned(stamp, result.get("id") or result["name"], part_text(part), failed)
            elif media := part.get("inlineData") or part.get("fileData"):
                yield stamp.attachment(media.get("mimeType"))
            else:
                yield from (self.replied if role == "model" else self.said)(stamp, part_text(part))


def with_usage(found: Iterable[Entry | Spent], bookmark: Bookmark) -> Iterator[Entry]:
    """Give each entry once, with the tokens that were reported after it.

    Tokens belong to an entry so that they are stored exactly when it is: a fork's copy is dropped with its
    tokens. Those that are reported before a read's first entry go to that one, or wait in the cursor.
    """
    seen: set[str] = set()
    counted: dict[str, Sequence[int]] = {}
    held: Entry | None = None
    model, owed = "", [0, 0, 0]

    def billed(entry: Entry) -> Entry:
        if not model and not any(owed):
            return entry
        return entry._replace(model=model, usage=dict(zip(_TOKENS, owed, strict=True)) if any(owed) else None)

    for index, item in enumerate(found):
        if not index:  # Only now is it known whether the cursor still fits.
            counted.update(bookmark.cursor.get("counted", {}))
            model, owed = bookmark.cursor.pop("owed", (model, owed))
        if isinstance(item, Spent):
            request, before = str(item.request), counted.get(str(item.request))
            now = counted[request] = list(map(max, item[2:], before or (0, 0, 0)))
            if now != before:
                bookmark.cursor["counted"] = {request: now}
                model = item.model if item.model and isinstance(item.model, str) else model
                owed = [due + new - old for due, new, old in zip(owed, now, before or (0, 0, 0), strict=True)]
        elif item.key not in seen:
            seen.add(item.key)
            if held:
                yield billed(held)
                model, owed = "", [0, 0, 0]
            held = item
    if held:
        yield billed(held)
    elif any(owed):
        bookmark.cursor["owed"] = [model, owed]


def placeholder(media_type: object) -> str:
    """Return the text that stands for an image or another file."""
    return f"[{media_type or 'file'}]"


def digest(*parts: object) -> str:
    """Make a key for an event whose own id is missing, not unique, or changed by a fork."""
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


def iso(milliseconds: float) -> str:
    """Format a time since 1970 as an event's `timestamp`."""
    seconds, rest = divmod(int(milliseconds), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{rest:03}Z", time.gmtime(seconds))


def as_blocks(content: Any) -> list[Record]:
    """Return Anthropic or OpenAI content as a list of blocks."""
    blocks = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]


def as_parts(content: Any) -> list[Record]:
    """Return Gemini content as a list of parts."""
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def part_text(part: Record) -> str:
    """Return what is visible of a Gemini part, as text."""
    if media := part.get("inlineData") or part.get("fileData"):
        return placeholder(media.get("mimeType"))
    if "functionResponse" in part:
        response = part["functionResponse"]["response"]
        return as_text(response.get("output", response.get("error", response)))
    return "" if part.get("thought") else str(part.get("text") or "")


def openai_arguments(call: Record) -> object:
    """Return the arguments of an OpenAI call, which are mostly JSON inside a string."""
    arguments: object = next(
        (call[key] for key in ("arguments", "input", "action", "operation") if call.get(key) is not None), {}
    )
    if "arguments" in call and isinstance(arguments, str):
        found, rest = records.split(arguments)
        return arguments if rest or not found else found[0]
    return arguments


def counts(usage: Record | None, *names: str) -> list[int]:
    """Return the named numbers of tokens, with 0 for one that was not recorded."""
    return [int((usage or {}).get(name) or 0) for name in names]


def between(text: str, opening: str, closing: str) -> str:
    """Return the text from the first `opening` to the last `closing`, or nothing."""
    return text.partition(opening)[2].rpartition(closing)[0]


def without(text: str, tags: Iterable[str]) -> str:
    """Remove the tagged spans that a runtime put before or after `text`.

    A span in the middle stays: that is a file or a person quoting the tag.
    """
    if not text.lstrip().startswith("<") and not text.rstrip().endswith(">"):
        return text
    pairs = [(f"<{tag}{after}", f"</{tag}>") for tag in tags for after in "> "]
    start, end = 0, len(text)
    while True:
        head = skip_over(_SPACE, text, start, end)
        tail = skip_over(_SPACE, text, end - 1, start - 1, -1) + 1
        for opening, closing in pairs:
            if text.startswith(opening, head, end) and (found := text.find(closing, head, end)) >= 0:
                start = skip_over("\r\n", text, found + len(closing), end)
                break
            if text.endswith(closing, start, tail) and (found := text.rfind(opening[:-1], start, tail)) >= 0:
                end = skip_over("\r\n", text, found - 1, start - 1, -1) + 1
                break
        else:
            return text[start:end]


def sidecar(directory: Path, named: str) -> str | None:
    """Return the whole output that a runtime moved to a file, if it is in `directory` and fits an event.

    The path comes from the transcript, where any command can print one, so only its last part is used.
    """
    path = directory / named.replace("\\", "/").rpartition("/")[2]
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_EVENT_BYTES:
            return None
        text = path.read_bytes().decode("utf-8", "replace")
    except OSError:
        return None  # The preview, which names the file, is saved instead.
    return text if len(encode({"": text})) <= MAX_EVENT_BYTES - _ROOM_FOR_OTHER_FIELDS else None


def skip_over(characters: str, text: str, position: int, stop: int, step: int = 1) -> int:
    """Return the first position, on the way to `stop`, that holds none of these characters."""
    while position != stop and text[position] in characters:
        position += step
    return position


def _medium(kind: str) -> str:
    """Return `image` for a block of the type `input_image` or `localImage`, and so on. Empty for no file."""
    name = kind.lower().removeprefix("input_").removeprefix("local").removesuffix("_url").lstrip("_")
    return name if name in _MEDIA else ""


def _media_type(block: Record) -> object:
    return block.get("mimeType") or block.get("source", {}).get("media_type", _medium(block["type"]))


def as_text(value: object) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
