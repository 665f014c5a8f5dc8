"""Finding the code commit that a user names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import repeat

from pointgit.git.ancestry import shallow
from pointgit.git.ref_reading import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_REF_PATTERNS = ("refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD")


def resolve_commit(git: GitRepository, text: str) -> str:
    """The commit named by HEAD, a ref or an id prefix, with any `~n` and `^n` after it."""
    name, steps = split_steps(text)
    found = _named(git, "HEAD" if name == "@" else name)
    if len(found) > 1:
        raise PointError("revision", f"{name} is ambiguous", f"use one of: {' '.join(sorted(found))}")
    if not found:
        raise _unknown(text)
    commit, boundary = found.pop(), shallow(git)
    for step in steps:
        if commit in boundary:
            raise PointError("revision", f"{text} is beyond this shallow clone", "git fetch --unshallow")
        parents = git.objects.commit(commit).parents
        if step >= len(parents):
            raise _unknown(text)
        commit = parents[step]
    return commit


def split_steps(text: str) -> tuple[str, Iterator[int]]:
    """A revision's name, and the index of each parent that the `~n` and `^n` after it lead through.

    With anything else after it, all of the text is the name, which nothing has.
    """
    parsed = re.fullmatch(r"([^~^]+)((?:[~^][0-9]{0,9})*)", text)
    name, suffix = parsed.groups() if parsed else (text, "")

    def steps() -> Iterator[int]:
        for operator, digits in re.findall(r"([~^])([0-9]*)", suffix):
            if number := int(digits or 1):
                yield from repeat(0, number) if operator == "~" else [number - 1]

    return name, steps()


def _named(git: GitRepository, name: str) -> set[str]:
    """As in Git, a full id comes before refs, and refs before a prefix."""
    is_hex = re.fullmatch(r"[0-9a-fA-F]{4,}", name) and len(name) <= git.objects.format.hex_length
    if is_hex and len(name) == git.objects.format.hex_length:
        ids = [name.lower()] if name.lower() in git.objects else []
    else:
        ids = _ref_targets(git, name) or (git.objects.starting_with(name.lower()) if is_hex else [])
    return {commit for id in ids if (commit := _peel(git, id))}


def _ref_targets(git: GitRepository, name: str) -> list[str]:
    if name == "HEAD" and (id := git.refs.head().commit):
        return [id]
    refs = [name] if name.startswith("refs/") else [pattern.format(name) for pattern in _REF_PATTERNS]
    return [id for ref in refs if is_valid_name(ref) and (id := git.refs.get(ref))]


def _peel(git: GitRepository, id: str) -> str | None:
    kind, content = git.objects.read(id)
    while kind == "tag":
        id = content.split(maxsplit=2)[1].decode()
        kind, content = git.objects.read(id)
    return id if kind == "commit" else None


def _unknown(text: str) -> PointError:
    return PointError("revision", f"{text} names no commit", "git log --oneline")
