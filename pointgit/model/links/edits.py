"""Read what tool calls did to files, from the calls alone, so that a Point reads alike in every clone.

Most agents and frameworks name a tool's arguments in the usual way, which `_usual_roles` knows. Any other
call has `roles`, which its runtime's adapter added when it was saved.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pointgit.model.dag import Manifest
from pointgit.model.events import EDITING_TOOL, USUAL_ARGUMENTS, Event, saved_roles, strings

_PATHS = USUAL_ARGUMENTS["path"]
_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVED, _DELETED = "@Move to: ", "@deleted"
# difflib's time grows faster than its input, so a longer replacement is shown as old, then new.
_MAX_MATCHED_LINES = 400

Kind = Literal["replace", "write", "script", "delete", "discard"]

Roles = Mapping[str, str]
"""Names the argument of a tool that plays each of these roles:

- `path`: the file.
- `old` and `new`: the text that is replaced, and what replaces it. With no `old`, the text is inserted.
- `whole`: all that the file now holds.
- `parts`: a list of objects, each with its own `old` and `new`.
- `patch`: a patch in the format of OpenAI's `apply_patch`.
- `command`: a shell command.
"""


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
    return _tool_edits(call, _roles(call)) or [edit for diff in _patches_of(call) for edit in _hunks(diff)]


def path_of(call: Event) -> str:
    """Return the file that a call names, to read it or to edit it. Empty if it names none."""
    path = _arguments(call).get(_roles(call).get("path"))
    return path if isinstance(path, str) else ""


def commands_of(event: Event) -> list[str]:
    """Return the shell commands of a call. The result of one step of a script names that step's."""
    roles = _roles(event)
    # An edit tool may have a `command` too, such as `view`.
    arguments = {} if "path" in roles else _arguments(event)
    given = event.get("command") or arguments.get(roles.get("command", "command")) or arguments.get("cmd")
    if isinstance(given, list):
        words = list(map(str, given))
        given = words[-1] if len(words) == 3 and re.fullmatch(r"-\w*c", words[1]) else " ".join(words)
    commands = [given] if given else arguments.get("commands")
    return [each for each in commands if isinstance(each, str)] if isinstance(commands, list) else []


def changed_files(manifest: Manifest, events: Sequence[Event]) -> list[str]:
    """List the files that a Point's commit changed, then the others that its calls edited."""
    committed = committed_files(manifest)
    calls = [(at, event) for at, event in enumerate(events) if event.get("type") == "tool_call"]
    named = [(at, path) for at, call in calls for path in _edited_paths(call)]
    if not named:
        return committed
    made, endings = set(calls_made(events)), tuple(f"/{path}" for path in committed)
    edited = (path.replace("\\", "/") for at, path in named if at in made)
    return list(dict.fromkeys([*committed, *(path for path in edited if not path.endswith(endings))]))


def committed_files(manifest: Manifest) -> list[str]:
    """List the files of a Point's commit. Plain git fetches a manifest unchecked, so any shape passes."""
    change = manifest.get("change")
    files = change.get("files") if isinstance(change, dict) else None
    if not isinstance(files, list):
        return []
    return [str(file.get("path")) for file in files if isinstance(file, dict)]


def call_results(events: Sequence[Event]) -> Iterator[tuple[int, int]]:
    """Give the indexes of each tool result's call and of that result.

    It answers the last call before it that has its `call_id`. With no ids it goes by the tool's `name`, and
    with no name either it answers the last call that has no id.
    """
    latest: dict[tuple[str, str], int] = {}
    for at, event in enumerate(events):
        if (kind := event.get("type")) not in ("tool_call", "tool_result"):
            continue
        call_id = event.get("call_id")
        key = ("name", str(event.get("name") or "")) if call_id is None else ("id", str(call_id))
        if kind == "tool_call":
            latest[key] = at
            if call_id is None:
                latest["name", ""] = at
        elif key in latest:
            yield latest[key], at


def calls_made(events: Sequence[Event]) -> list[int]:
    """Return the indexes of the tool calls, less those whose results all failed."""
    failed, worked = set[int](), set[int]()
    for call, result in call_results(events):
        if events[result].get("call_id") is None:
            continue  # It may be another call's, and doubt must not hide an edit.
        # A result names its command when that is one step of a script, whose edits may have worked.
        is_refusal = events[result].get("is_error") and "command" not in events[result]
        (failed if is_refusal else worked).add(call)
    refused = failed - worked
    return [at for at, event in enumerate(events) if event.get("type") == "tool_call" and at not in refused]


def diffs_of(call: Event) -> tuple[list[Diff], dict[Any, Any]]:
    """Return a call's edits as diffs, and the arguments that those do not show."""
    roles, rest = _roles(call), dict(_arguments(call))
    if edits := _tool_edits(call, roles):
        lines = [line for edit in edits for line in ("@", *_compared(_lines(edit.old), _lines(edit.new)))]
        rest = {key: value for key, value in rest.items() if key not in roles.values() and value is not False}
        return [Diff(edits[0].path, lines[1:])], rest
    for key, script in rest.items():
        script = " ".join(map(str, script)) if isinstance(script, list) else script
        if isinstance(script, str) and _applies_patches(call, [script]):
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


def _arguments(call: Event) -> Mapping[Any, Any]:
    return arguments if isinstance(arguments := call.get("arguments"), dict) else {}


def _roles(call: Event) -> Roles:
    """Return the roles that a call was saved with, or else those that the names of its arguments suggest."""
    if saved := saved_roles(call):
        return saved
    return _usual_roles(str(call.get("name")), arguments) if (arguments := _arguments(call)) else {}


def _usual_roles(tool: str, arguments: Mapping[str, Any]) -> Roles:
    """Recognise a file's path, with a replacement, a list of them, an insertion or the whole text."""
    keys = _text_keys(arguments)
    if not any(name.endswith(_PATHS) for name in keys):  # most calls, such as a shell's
        return {}
    is_editing = re.search(EDITING_TOOL, tool)
    # In a tool that edits and runs no command, a longer name that ends like a path's will do, if it is alone.
    is_only_editing = is_editing and arguments.keys().isdisjoint([*USUAL_ARGUMENTS["command"], "commands"])
    paths = [key for name, key in keys.items() if is_only_editing and name.endswith(_PATHS)]
    if not (path := _first(keys, "path") or (paths[0] if len(paths) == 1 else "")):
        return {}
    roles = {"path": path}
    if isinstance(parts := arguments.get("edits"), list):
        roles["parts"], keys = "edits", _text_keys(parts[0] if parts else None)
    old, new, whole = _first(keys, "old"), _first(keys, "new"), _first(keys, "whole")
    if old and new:
        roles.update(old=old, new=new)
    elif is_editing and (whole or new):
        roles["whole" if whole or re.search("(?i)write|create", tool) else "new"] = whole or new
    return roles


def _text_keys(arguments: object) -> dict[str, str]:
    """Map the names of the arguments that are text, in lower case and without underscores, to their keys."""
    items = arguments.items() if isinstance(arguments, dict) else ()
    return {key.lower().replace("_", ""): key for key, value in items if isinstance(value, str)}


def _first(keys: Mapping[str, str], role: str) -> str:
    """Return the key of the argument that has a usual name for this role. Empty if there is none."""
    return next((keys[name] for name in USUAL_ARGUMENTS[role] if name in keys), "")


def _tool_edits(call: Event, roles: Roles) -> list[Edit]:
    """Read the arguments that have these roles. If one is missing or is not text, the call edits nothing."""
    arguments, edits = _arguments(call), []
    path = arguments.get(roles.get("path"))
    parts = arguments.get(roles["parts"]) if "parts" in roles else [arguments]
    if not isinstance(path, str) or not isinstance(parts, list):
        return []
    for part in parts:
        if not isinstance(part, dict):
            return []
        old, new = part.get(roles.get("old")) or "", part.get(roles.get("whole") or roles.get("new"))
        if not isinstance(old, str) or not isinstance(new, str):
            return []
        edits.append(Edit(path, old, new, "write" if "whole" in roles else "replace"))
    return edits


def _edited_paths(call: Event) -> Iterator[str]:
    is_editing = saved_roles(call) or re.search(EDITING_TOOL, str(call.get("name")))
    if is_editing and (named := path_of(call)):
        if _arguments(call).get("command") != "view":
            yield named
        return
    for path, lines in _patches_of(call):
        yield path
        yield from (line.removeprefix(_MOVED) for line in lines[:1] if line.startswith(_MOVED))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _compared(old: list[str], new: list[str]) -> list[str]:
    steps = [("replace", 0, len(old), 0, len(new))]
    if old and len(old) + len(new) <= _MAX_MATCHED_LINES:
        from difflib import SequenceMatcher  # Slow to load, and no save needs it.

        steps = list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())
    lines = []
    for step, old_start, old_end, new_start, new_end in steps:
        lines += [(" " if step == "equal" else "-") + line for line in old[old_start:old_end]]
        if step != "equal":
            lines += ["+" + line for line in new[new_start:new_end]]
    return lines


def _patches_of(call: Event) -> list[Diff]:
    texts = list(strings(call.get("arguments")))
    if any(_BEGIN in text for text in texts) and _applies_patches(call, texts):
        return [diff for text in texts for diff in _patches(text)[0]]
    return []


def _applies_patches(call: Event, texts: Sequence[str]) -> bool:
    """Tell a call that applies the patches in its `texts` from one that only prints or passes them on."""
    is_patch_tool = "patch" in str(call.get("name")).lower() or "patch" in _roles(call)
    return is_patch_tool or any("apply_patch" in text for text in texts)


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
