"""Read what tool calls did to files.

A call is read by the shape of its arguments and not by its runtime, so that a Point reads alike in every
clone. An adapter whose tools have another shape gives the event `edits`, a list of objects with `path`,
`old` and `new`, or `command`, the shell command.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from pointgit.model.dag import Manifest
from pointgit.model.events import Event, strings

# Keys are compared in lower case and without underscores.
_PATHS = ("filepath", "notebookpath", "targetfile", "path", "file")
_OLD = ("oldstring", "oldstr", "oldtext", "old")
_NEW = ("newstring", "newstr", "newtext", "new")
_CONTENTS = ("content", "contents", "filetext", "newsource", *_NEW)
_EDITING_NAME = r"(?i)write|create|edit|replace|patch|delete"
_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVED, _DELETED = "@Move to: ", "@deleted"
# difflib's time grows faster than its input, so a longer replacement is shown as old, then new.
_MAX_MATCHED_LINES = 400

Kind = Literal["replace", "write", "script", "delete", "discard"]


class Edit(NamedTuple):
    """Describe one change that a call made to one file."""

    path: str
    """As the call names it."""
    old: str
    new: str
    kind: Kind = "replace"
    """`write` gives the whole file. `script` writes it by a program, and `new` is that program.
    `discard` takes back the uncommitted changes at or below the path."""


class Diff(NamedTuple):
    """Hold an edit as it is shown."""

    path: str
    lines: list[str]
    """Each starts with `+`, `-`, a space, or `@` for a line that is about the file and not in it."""


def edits_of(call: Event) -> list[Edit]:
    """Return the edits of a call to an edit tool, or of the patches in any call."""
    if isinstance(given := call.get("edits"), list):
        return [edit for each in given if isinstance(each, dict) for edit in _tool_edits("edit", each)[0]]
    name, arguments = str(call.get("name")), call.get("arguments")
    if isinstance(arguments, dict) and (edits := _tool_edits(name, arguments)[0]):
        return edits
    return [edit for diff in _patches_of(name, arguments) for edit in _hunks(diff)]


def commands_of(event: Event) -> list[str]:
    """Return the shell commands of a call. The result of one step of a script names that step's."""
    arguments = event.get("arguments")
    if not isinstance(arguments, dict) or _key(arguments, _PATHS):
        arguments = {}
    given = event.get("command") or arguments.get("command") or arguments.get("cmd")
    if isinstance(given, list):
        words = list(map(str, given))
        given = words[-1] if len(words) == 3 and re.fullmatch(r"-\w*c", words[1]) else " ".join(words)
    commands = [given] if given else arguments.get("commands")
    return [each for each in commands if isinstance(each, str)] if isinstance(commands, list) else []


def changed_files(manifest: Manifest, events: Sequence[Event]) -> list[str]:
    """List the files that a Point's commit changed, then the others that its calls edited."""
    committed = committed_files(manifest)
    endings = tuple(f"/{path}" for path in committed)
    edited = (path.replace("\\", "/") for at in calls_made(events) for path in _edited_paths(events[at]))
    return list(dict.fromkeys([*committed, *(path for path in edited if not path.endswith(endings))]))


def committed_files(manifest: Manifest) -> list[str]:
    """List the files of a Point's commit. Plain git fetches a manifest unchecked, so any shape passes."""
    change = manifest.get("change")
    files = change.get("files") if isinstance(change, dict) else None
    if not isinstance(files, list):
        return []
    return [str(file.get("path")) for file in files if isinstance(file, dict)]


def calls_made(events: Sequence[Event]) -> list[int]:
    """Return the indexes of the tool calls, less those whose results all failed."""
    latest: dict[str, int] = {}
    calls, failed, worked = [], set[int | None](), set[int | None]()
    for at, event in enumerate(events):
        call_id = event.get("call_id")
        if event.get("type") == "tool_call":
            calls.append(at)
            latest[str(call_id)] = at
        elif event.get("type") == "tool_result" and call_id is not None:
            # A result names its command when that is one step of a script, whose edits may have worked.
            is_refusal = event.get("is_error") and "command" not in event
            (failed if is_refusal else worked).add(latest.get(str(call_id)))
    return [at for at in calls if at in worked or at not in failed]


def split_edits(name: str, arguments: Mapping[str, Any]) -> tuple[list[Diff], dict[str, Any]]:
    """Return a call's edits as diffs, and the arguments that those do not show."""
    edits, shown = _tool_edits(name, arguments)
    if edits:
        lines = [line for edit in edits for line in ("@", *_compared(_lines(edit.old), _lines(edit.new)))]
        rest = {key: value for key, value in arguments.items() if key not in shown and value is not False}
        return [Diff(edits[0].path, lines[1:])], rest
    rest = dict(arguments)
    for key, script in arguments.items():
        script = " ".join(map(str, script)) if isinstance(script, list) else script
        if isinstance(script, str) and ("patch" in name.lower() or "apply_patch" in script):
            diffs, around = _patches(script)
            if diffs:
                rest[key] = "…".join(around)
                if not "".join(around).strip():
                    del rest[key]
                return diffs, rest
    return [], rest


def unescape(literal: str) -> str:
    """Return the text that the inside of a string literal stands for."""

    def character(found: re.Match[str]) -> str:
        code, letter = found.groups()
        return chr(int(code, 16)) if code else {"n": "\n", "r": "\r", "t": "\t"}.get(letter, letter)

    text = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", character, literal)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _key(arguments: Mapping[str, Any], names: Sequence[str]) -> str:
    """Find the key of the text argument that has one of these names. Empty if there is none."""
    keys = {key.lower().replace("_", ""): key for key, value in arguments.items() if isinstance(value, str)}
    return next((keys[name] for name in names if name in keys), "")


def _tool_edits(name: str, arguments: Mapping[str, Any]) -> tuple[list[Edit], set[str]]:
    """Read a replacement, a list of them or a whole file, and say which arguments gave it."""
    if not (path := _key(arguments, _PATHS)):
        return [], set()
    listed = isinstance(arguments.get("edits"), list)
    edits, used = [], {path, "edits"}
    for part in arguments["edits"] if listed else [arguments]:
        if not isinstance(part, dict):
            return [], set()
        if (old := _key(part, _OLD)) and (new := _key(part, _NEW)):
            edits.append(Edit(arguments[path], part[old], part[new]))
        elif (new := _key(part, _CONTENTS)) and re.search(_EDITING_NAME, name):
            # An edit tool that is given no old text inserts, or fills one cell of a notebook.
            is_whole = re.search("(?i)write|create", name) or new != _key(part, ("newsource", *_NEW))
            edits.append(Edit(arguments[path], "", part[new], "write" if is_whole else "replace"))
        else:
            return [], set()
        used |= {old, new}
    return edits, used


def _edited_paths(call: Event) -> Iterator[str]:
    name, arguments = str(call.get("name")), call.get("arguments")
    if isinstance(arguments, dict) and (key := _key(arguments, _PATHS)) and re.search(_EDITING_NAME, name):
        if arguments.get("command") != "view":
            yield arguments[key]
    elif diffs := _patches_of(name, arguments):
        for path, lines in diffs:
            yield path
            yield from (line.removeprefix(_MOVED) for line in lines[:1] if line.startswith(_MOVED))
    elif "edits" in call:
        yield from (edit.path for edit in edits_of(call))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _compared(old: list[str], new: list[str]) -> list[str]:
    steps = [("replace", 0, len(old), 0, len(new))]
    if old and len(old) + len(new) <= _MAX_MATCHED_LINES:
        steps = list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())
    lines = []
    for step, old_start, old_end, new_start, new_end in steps:
        lines += [(" " if step == "equal" else "-") + line for line in old[old_start:old_end]]
        if step != "equal":
            lines += ["+" + line for line in new[new_start:new_end]]
    return lines


def _patches_of(name: str, arguments: object) -> list[Diff]:
    """Read the patches that a call applies. One that it only prints or passes on does not count."""
    texts = list(strings(arguments))
    if not any(_BEGIN in text for text in texts):
        return []
    applies = "patch" in name.lower() or any("apply_patch" in text for text in texts)
    return [diff for text in texts for diff in _patches(text)[0]] if applies else []


def _patches(script: str) -> tuple[list[Diff], list[str]]:
    """Return the files of each patch in the format of `apply_patch`, and the text around the patches."""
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
        diffs += _patched_files(_lines(unescape(patch) if literal else patch)[1:])
        around.append(script[position:start])
        position = end + len(closing)
    return diffs, [*around, script[position:]]


def _patched_files(patch: list[str]) -> Iterator[Diff]:
    lines: list[str] = []
    for line in patch:
        if header := re.match(r"\*\*\* (Add|Update|Delete) File: (.*)", line):
            lines = [_DELETED] if header[1] == "Delete" else []
            yield Diff(header[2], lines)
        elif line.startswith(("@@", "***")):
            if (remark := line.lstrip("@* ")) or lines:
                lines.append("@" + remark)
        else:
            lines.append(line if line.startswith(("+", "-", " ")) else " " + line)


def _hunks(diff: Diff) -> Iterator[Edit]:
    path = diff.path
    hunk: list[str] = []
    for line in [*diff.lines, "@"]:
        if line == _DELETED:
            yield Edit(path, "", "", "delete")
        elif line.startswith(_MOVED):
            path = line.removeprefix(_MOVED)
        elif not line.startswith("@"):
            hunk.append(line)
        elif hunk:
            old, new = ("".join(f"{each[1:]}\n" for each in hunk if each[0] != other) for other in "+-")
            yield Edit(path, old, new)
            hunk = []
