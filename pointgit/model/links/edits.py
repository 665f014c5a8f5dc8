"""What tool calls did to files. Runtimes name their edit tools differently, but spell the arguments alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pointgit.model.events import Event, strings
from pointgit.model.point import Manifest

# Claude Code, Gemini CLI and OpenCode, then names that other agents commonly use.
_EDIT_TOOLS = {
    *("edit", "multiedit", "write", "notebookedit", "replace", "write_file"),
    *("edit_file", "create_file", "delete_file", "str_replace", "patch", "apply_patch"),
}
_PATHS = ("file_path", "filePath", "notebook_path", "path", "file")
_REPLACEMENTS = (("old_string", "new_string"), ("oldString", "newString"), ("old_str", "new_str"))
_CONTENTS = ("content", "file_text", "new_source")
_SCRIPTS = ("input", "patchText", "patch", "cmd", "command")
_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVED = "@Move to: "
# difflib's time grows faster than its input, so a longer replacement is shown as old, then new.
_MAX_MATCHED_LINES = 400


class Diff(NamedTuple):
    path: str
    lines: list[str]
    """Each starts with `+`, `-`, a space, or `@` for a line that is about the file and not in it."""


def changed_files(manifest: Manifest, events: Sequence[Event]) -> list[str]:
    """What a Point's commit changed, then what else its edit calls did."""
    committed = committed_files(manifest)
    endings = tuple(f"/{path}" for path in committed)
    edited = (path.replace("\\", "/") for at in calls_made(events) for path in _edited_paths(events[at]))
    return list(dict.fromkeys([*committed, *(path for path in edited if not path.endswith(endings))]))


def committed_files(manifest: Manifest) -> list[str]:
    """Plain git fetches a manifest unchecked, so `change` may have any shape."""
    change = manifest.get("change")
    files = change.get("files") if isinstance(change, dict) else None
    if not isinstance(files, list):
        return []
    return [str(file.get("path")) for file in files if isinstance(file, dict)]


def calls_made(events: Sequence[Event]) -> list[int]:
    """The indexes of the tool calls, less those whose results all failed."""
    failed, worked = set[str](), set[str]()
    for event in events:
        if event.get("type") == "tool_result" and event.get("call_id") is not None:
            # A result names its command when that is one step of a script, whose edits may have worked.
            is_refusal = event.get("is_error") and "command" not in event
            (failed if is_refusal else worked).add(str(event["call_id"]))
    refused = failed - worked
    return [
        at
        for at, event in enumerate(events)
        if event.get("type") == "tool_call" and str(event.get("call_id")) not in refused
    ]


def split_edits(name: str, arguments: Mapping[str, Any]) -> tuple[list[Diff], dict[str, Any]]:
    """A call's edits, and the arguments that those do not show."""
    rest = dict(arguments)
    if path_key := _path_key(arguments):
        edited = dict(rest)
        if lines := _edited_lines(edited):
            path = edited.pop(path_key)
            return [Diff(path, lines)], {key: value for key, value in edited.items() if value is not False}
    for key in _SCRIPTS:
        script = rest.get(key)
        script = " ".join(map(str, script)) if isinstance(script, list) else script
        if isinstance(script, str) and ("patch" in name or "apply_patch" in script):
            diffs, around = _patches(script)
            if diffs:
                rest[key] = "…".join(around)
                if not "".join(around).strip():
                    del rest[key]
                return diffs, rest
    return [], rest


def _path_key(arguments: Mapping[str, Any]) -> str | None:
    return next((key for key in _PATHS if isinstance(arguments.get(key), str)), None)


def _edited_paths(call: Event) -> Iterator[str]:
    """Found without comparing any lines, since an index wants them for every call."""
    arguments = call.get("arguments")
    is_edit = str(call.get("name")).lower() in _EDIT_TOOLS
    if is_edit and isinstance(arguments, dict) and (key := _path_key(arguments)):
        yield arguments[key]
        return
    for text in strings(arguments):
        for path, lines in _patches(text)[0]:
            yield path
            yield from (line.removeprefix(_MOVED) for line in lines[:1] if line.startswith(_MOVED))


def _edited_lines(arguments: dict[str, Any]) -> list[str]:
    """The diff of a replacement, a list of them or a whole new file. It takes the arguments that it shows."""
    for old, new in _REPLACEMENTS:
        if isinstance(arguments.get(old), str) and isinstance(arguments.get(new), str):
            return _compared(_lines(arguments.pop(old)), _lines(arguments.pop(new)))
    for key in _CONTENTS:
        if isinstance(arguments.get(key), str):
            return _compared([], _lines(arguments.pop(key)))
    edits = arguments.pop("edits", None)
    if not isinstance(edits, list):
        return []
    parts = [_edited_lines(dict(edit)) if isinstance(edit, dict) else [] for edit in edits]
    return [line for part in parts for line in ("@", *part)][1:] if all(parts) else []


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _compared(old: list[str], new: list[str]) -> list[str]:
    steps = [("replace", 0, len(old), 0, len(new))]
    if old and len(old) + len(new) <= _MAX_MATCHED_LINES:
        from difflib import SequenceMatcher

        steps = list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())
    lines = []
    for step, old_start, old_end, new_start, new_end in steps:
        lines += [(" " if step == "equal" else "-") + line for line in old[old_start:old_end]]
        if step != "equal":
            lines += ["+" + line for line in new[new_start:new_end]]
    return lines


def _patches(script: str) -> tuple[list[Diff], list[str]]:
    """The files of each patch in the format of `apply_patch`, and the text around the patches."""
    diffs: list[Diff] = []
    around = []
    position = 0
    while (start := script.find(_BEGIN, position)) >= 0:
        # In a script, a patch may be a string literal.
        literal = script.startswith("\\", start + len(_BEGIN))
        closing = ("\\n" if literal else "\n") + _END
        end = script.find(closing, start)
        if end < 0:
            break
        patch = script[start:end]
        diffs += _files(_lines(_unquoted(patch) if literal else patch)[1:])
        around.append(script[position:start])
        position = end + len(closing)
    return diffs, [*around, script[position:]]


def _unquoted(literal: str) -> str:
    def character(found: re.Match[str]) -> str:
        code, letter = found.groups()
        return chr(int(code, 16)) if code else {"n": "\n", "r": "\r", "t": "\t"}.get(letter, letter)

    text = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", character, literal)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _files(patch: list[str]) -> Iterator[Diff]:
    lines: list[str] = []
    for line in patch:
        if header := re.match(r"\*\*\* (Add|Update|Delete) File: (.*)", line):
            lines = ["@deleted"] if header[1] == "Delete" else []
            yield Diff(header[2], lines)
        elif line.startswith(("@@", "***")):
            if (remark := line.lstrip("@* ")) or lines:
                lines.append("@" + remark)
        else:
            lines.append(line if line.startswith(("+", "-", " ")) else " " + line)
