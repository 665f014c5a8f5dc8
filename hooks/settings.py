"""Add Point's hooks and MCP server to a runtime's files, or take them out, and leave every other byte."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.files import Files
from pointgit.hooks.launcher import MARK, RUN_HOOK

Content = Mapping[str, Any] | str
"""Settings to merge into a JSON file, lines for a file that takes `#` comments, or a whole file."""
_Keys = Sequence[str | int]

_BOM = "\ufeff"
_BLOCK = r"(?s)# >>> point\r?\n.*?# <<< point(?:\r?\n|$)"
_STRING_OR_COMMENT = r'(?s)"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)'
_SERVER = r'point(?:\.exe)?", (?:"args": \[)?"mcp"\]'
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def install(path: Path, content: Content) -> None:
    """Put `content` into a file. Raise ValueError, and change nothing, if the file cannot take it."""
    old = _read(path)
    if not isinstance(content, str):
        new = _merge(old, content)
    elif _takes_block(path):
        if re.search(r"(?m)^hooks\s*=", old):
            raise ValueError("it sets `hooks` in one line, to which no table can be added")
        block = f"# >>> point\n{content.strip()}\n# <<< point\n".replace("\n", _newline(old))
        new = old if block in old else _with_last_line_end(re.sub(_BLOCK, "", old)) + block
    elif old and MARK not in old:
        raise ValueError("it holds a hook of your own")
    else:
        new = old if old.replace("\r\n", "\n") == content else content
    _write(path, old, new)


def uninstall(path: Path, content: Content) -> None:
    """Take Point's part out of a file, and remove the file if nothing else is in it."""
    if not path.is_file():
        return
    if _takes_block(path):
        new = re.sub(_BLOCK, "", old := _read(path))
    elif MARK.encode() not in path.read_bytes():
        return
    elif isinstance(content, str):
        old, new = _read(path), ""
    else:
        new = _without_hooks(old := _read(path))
        if _masked(new) == new and all(content.get(key) == value for key, value in _parse(new).items()):
            new = ""
    _write(path, old, new)


def add_server(path: Path, key: str, server: Mapping[str, Any], preamble: str = "") -> None:
    """List `server` as `point` under `key`, unless the file has one of that name, which may be the user's."""
    old = _read(path)
    if _takes_block(path):
        rest = re.sub(_BLOCK, "", old)
        if re.search(rf"(?m)^\W*{key}\W*=", rest):
            raise ValueError(f"it sets `{key}` in one line, to which no table can be added")
        if not re.search(rf"(?m)^[\s\ufeff\[\"']*({key}[\s.\"']+)?point[\s\"']*[=.\]]", rest):
            lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in server.items())
            install(path, "\n".join([preamble * (not rest.strip()), f"[{key}.point]", *lines]))
        return
    new = _or_empty_object(old)
    if key not in _parse(new):
        new = _insert(new, [], key, {})
    if not isinstance(servers := _parse(new)[key], dict):
        raise ValueError(f"its `{key}` is not an object")
    _write(path, old, new if "point" in servers else _insert(new, [key], "point", server))


def remove_server(path: Path, key: str) -> None:
    """Take out the server that `add_server` listed, and remove the file if nothing else is in it."""
    if not path.is_file() or '"mcp"' not in (old := _read(path)):
        return
    if _takes_block(path):
        uninstall(path, "")
        return
    servers = _parse(old).get(key)
    if isinstance(servers, dict) and re.search(_SERVER, json.dumps(servers.get("point"))):
        new = _remove(old, [key, "point"] if len(servers) > 1 else [key])
        _write(path, old, new if _parse(new) or _masked(new) != new else "")


def has_hooks(path: Path) -> bool:
    return path.is_file() and MARK.encode() in path.read_bytes()


def _takes_block(path: Path) -> bool:
    """Tell whether Point's part of a file is a block of lines between two `#` comments."""
    return path.suffix == ".toml" or path.name == "exclude"


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape") if path.exists() else ""


def _write(path: Path, old: str, new: str) -> None:
    """Replace a file and keep its mode. With no text left, remove it and its empty folder."""
    if new == old:
        return
    if not new and not path.is_symlink():
        path.unlink()
        with suppress(OSError):  # not empty
            path.parent.rmdir()
            if path.parent.parent.name.startswith(".") and not path.parent.name.startswith("."):
                path.parent.parent.rmdir()  # such as .opencode, above plugins
        return
    with Files(None).replacing(path.resolve()) as file:
        mode = path.stat().st_mode if path.exists() else os.stat(file.name).st_mode
        os.chmod(file.name, mode | 0o111 * new.startswith("#!"))
        file.write(new.encode("utf-8", "surrogateescape"))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _with_last_line_end(text: str) -> str:
    return text if text.endswith("\n") or not text.lstrip(_BOM) else text + _newline(text)


def _or_empty_object(text: str) -> str:
    """Add `{}` to a file that holds no JSON yet, though perhaps comments."""
    return text if _masked(text).strip() else _with_last_line_end(text) + "{}" + _newline(text)


def _merge(text: str, wanted: Mapping[str, Any]) -> str:
    """Add Point's hooks to JSON settings, in place of any older ones."""
    text = _or_empty_object(text)
    present = _parse(text).get("hooks", {})
    if not isinstance(present, dict) or any(
        not isinstance(present.get(e, []), list) for e in wanted["hooks"]
    ):
        raise ValueError("its `hooks` is not an object of lists")
    entries = [(event, entry) for event, found in wanted["hooks"].items() for entry in found]
    if all(entry in present.get(event, ()) for event, entry in entries):
        return text
    text = _without_hooks(text)
    for key, value in {**wanted, "hooks": {}}.items():
        if key not in _parse(text):
            text = _insert(text, [], key, value)
    for event, entry in entries:
        if event in _parse(text)["hooks"]:
            text = _insert(text, ["hooks", event], None, entry)
        else:
            text = _insert(text, ["hooks"], event, [entry])
    return text


def _without_hooks(text: str) -> str:
    """Remove each of Point's handlers, with the lists and objects that held nothing else."""
    while keys := next(_handlers((settings := _parse(text)).get("hooks"), ["hooks"]), None):
        while len(keys) > 1 and len(_value(settings, keys[:-1])) == 1:
            keys = keys[:-1]
        text = _remove(text, keys)
    return text


def _handlers(value: Any, keys: _Keys) -> Iterator[_Keys]:
    """Yield the keys that lead to each object with one of Point's commands. `keys` lead to `value`."""
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        if isinstance(member, str) and MARK in member and ("$point_hook" in member or RUN_HOOK in member):
            yield keys
        yield from _handlers(member, [*keys, key])


def _value(value: Any, keys: _Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def _parse(text: str) -> dict[str, Any]:
    settings = json.loads(_masked(text))
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def _masked(text: str) -> str:
    """Blank out comments and a byte-order mark, so that what is left is JSON with every offset kept."""
    text = re.sub(f"^{_BOM}", " ", text)
    return re.sub(
        _STRING_OR_COMMENT, lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text
    )


class _Member(NamedTuple):
    """Locate one member of a JSON object or list in the text."""

    key: str | int
    start: int
    value: int
    end: int


def _members(text: str, keys: _Keys) -> tuple[list[_Member], int]:
    """Locate the members of the object or list that `keys` lead to, and its closing bracket."""
    text, decode = _masked(text), json.JSONDecoder().raw_decode

    def skip(offset: int) -> int:
        return _BETWEEN_VALUES.match(text, offset).end()  # type: ignore[union-attr]

    opening = (
        {member.key: member.value for member in _members(text, keys[:-1])[0]}[keys[-1]] if keys else skip(0)
    )
    members: list[_Member] = []
    end = opening + 1
    while text[start := skip(end)] not in "]}":
        key, value = decode(text, start) if text[opening] == "{" else (len(members), start)
        end = decode(text, skip(value))[1]
        members.append(_Member(key, start, skip(value), end))
    return members, start


def _insert(text: str, keys: _Keys, key: str | None, value: object) -> str:
    """Add a last member. Codex remembers a reviewed hook by its position, so the user's keep theirs."""
    (members, closing), newline = _members(text, keys), _newline(text)
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    member = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step)
    member = f"\n{member}".replace("\n", newline + step * (len(keys) + 1))
    at = len(text[:closing].rstrip())
    if members:
        return f"{text[: members[-1].end]},{text[members[-1].end : at]}{member}{text[at:]}"
    return text[:at] + member + (text[at:closing] or newline + step * len(keys)) + text[closing:]


def _remove(text: str, keys: _Keys) -> str:
    """Cut out the member that `keys` lead to, with one comma."""
    members, _ = _members(text, keys[:-1])
    own = {member.key: member for member in members}[keys[-1]]
    before, after = text[: own.start], text[own.end :]
    if own is not members[0]:
        comma = _masked(before).rindex(",")
        before = before[:comma] + before[comma + 1 :]
    elif len(members) > 1:
        comma = _masked(after).index(",")
        after = after[:comma] + after[comma + 1 :]
    # The line end after a `//` comment has to stay, unless another follows.
    ends_comment = len(_masked(before).rstrip()) < len(before.rstrip()) and not after.startswith(("\r", "\n"))
    return (before if ends_comment else before.rstrip()) + after
