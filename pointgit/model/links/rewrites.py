"""Decide which Commit Points lie behind a code commit. No link is better than a wrong one.

A rewrite keeps the author line, but so may another commit of the same second, so something of the content
must remain too. A squash keeps only content, and two people can make the same edit, so something else must
tie the commits together.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import islice
from typing import Literal, NamedTuple

from pointgit.model.dag import Point
from pointgit.model.links.change import Change, CodeCommit, FileChange, add_patches, hash_title, read_change

Kind = Literal["exact", "rewritten", "squashed", "edited"]

_FILED_FILES = 2
_FILED_MARKS = 4
_MAX_KEYS_OF_A_KIND = 10_000
_MAX_LOOKUPS = 6
_MAX_RUN = 100
# This many new lines are no coincidence.
_TELLING_MARKS = 3
_REVERT = r'(?i:revert\b)|Reapply "|.*\n\nThis reverts commit'
# As GitHub, Gitea, GitLab, Bitbucket, Azure DevOps and Git itself word one.
_SQUASH = r"(?im)\A.*\([#!]\d+\)$|\b(?:merge|pull) request\b|\AMerged PR |\bsquash"


class Candidate(NamedTuple):
    """Hold what a Commit Point recorded of its commit."""

    point: str
    commit: str
    change: Change


class Link(NamedTuple):
    point: str
    kind: Kind


Lookup = Callable[[set[str]], Iterable[Candidate]]


def candidate(point: Point) -> Candidate | None:
    """Read the commit that a Point recorded. None for a Stash Point."""
    manifest = point.manifest
    if not isinstance(commit := manifest["git"].get("commit"), str):
        return None
    try:
        change = read_change(manifest["change"])
    except (LookupError, TypeError, AttributeError):
        # Plain git fetched it unchecked, and it can still link exactly.
        change = Change(author="", title="", parents=[], truncated=True, files=[])
    return Candidate(point.id, commit, change)


def keys(commit_id: str, change: Change) -> set[str]:
    """Return the keys that an index files a Commit Point under."""
    files = change["files"][:_FILED_FILES]
    return {
        f"commit {commit_id}",
        f"author {change['author']}",
        *(f"parent {parent}" for parent in change["parents"][:1]),
        *(f"title {change['title']} {file['path']}" for file in files[:1]),
        *(key for file in files for key in _file_keys(file)),
        *(f"mark {mark} {path}" for mark, path in sorted(_samples(change["files"]))[:_FILED_MARKS]),
    }


def is_revert(message: str) -> bool:
    return bool(re.match(_REVERT, message))


def is_squash(message: str) -> bool:
    return bool(re.search(_SQUASH, message))


def is_same_person(one: str, other: str) -> bool:
    """Tell whether two author lines share the name or the address. A forge's squash may change either."""
    return any(a == b for a, b in zip(_name_and_address(one), _name_and_address(other), strict=True))


def patches(change: Change) -> list[tuple[str, str | None]]:
    """List each file's path with the digest of its change, or with its new id where there is no digest."""
    return [(file["path"], file["patch"] or file["new"]) for file in change["files"]]


def find_links(commit: CodeCommit, lookup: Lookup, is_ancestor: Callable[[str, str], bool]) -> list[Link]:
    """Return a commit's Commit Points: exact links first, then by Point id.

    `lookup` gives the Points filed under any of the keys. `is_ancestor(ancestor, descendant)` is false
    for commits that the clone lacks.
    """
    matcher = _Matcher(commit, is_ancestor)
    candidates = matcher.gather(lookup)
    kinds = matcher.decide({c.commit: c.change for c in candidates})
    kinds[commit.id] = "exact"
    links = {Link(c.point, kinds[c.commit]) for c in candidates if c.commit in kinds}
    return sorted(links, key=lambda link: (link.kind != "exact", link.point))


class _Matcher:
    """Compare one commit with others. In the methods, `id` and `change` are what a Point recorded."""

    def __init__(self, commit: CodeCommit, is_ancestor: Callable[[str, str], bool]) -> None:
        self._commit, self._own = commit, commit.change
        self._is_ancestor = is_ancestor
        self._in_line: dict[str, bool] = {}
        self._files = {file["path"]: file for file in commit.change["files"]}
        self._quoted = _quoted_titles(commit.message)
        # A merge or a revert repeats other commits' lines without being made from them.
        self._may_be_squash = len(commit.change["parents"]) < 2 and not is_revert(commit.message)

    def gather(self, lookup: Lookup) -> list[Candidate]:
        """Find the Points that resemble the commit, and their neighbours, whose lines may be replaced."""
        wanted = {f"commit {self._commit.id}", f"author {self._own['author']}"}
        if self._may_be_squash:
            for group in (
                (key for file in self._files.values() for key in _file_keys(file)),
                (f"title {title} {path}" for path in self._files for title in self._quoted),
                sorted(f"mark {mark} {path}" for path, marks in self._commit.marks.items() for mark in marks),
            ):
                wanted.update(islice(group, _MAX_KEYS_OF_A_KIND))
        found: dict[str, Candidate] = {}
        for _ in range(_MAX_LOOKUPS):
            fresh = {c.point: c for c in lookup(wanted) if c.point not in found}
            found |= fresh
            near = [c for c in fresh.values() if self._shares_a_file(c.change)]
            wanted = {f"parent {c.commit}" for c in near}
            wanted |= {f"commit {parent}" for c in near for parent in c.change["parents"][:1]}
            if not wanted:
                break
        return list(found.values())

    def decide(self, changes: dict[str, Change]) -> dict[str, Kind]:
        """Decide how the commit descends from each of the others, if it does."""
        others = {id: change for id, change in changes.items() if id != self._commit.id}
        linked = {id for id, change in others.items() if self._is_rewrite(id, change)}
        if self._may_be_squash:
            linked = self._squashed({id: c for id, c in others.items() if len(c["parents"]) < 2}, linked)
            held = {id: change for id, change in changes.items() if id in linked or id == self._commit.id}
            linked -= self._coincidences(held)
        combines = any(
            changes[id]["author"] != self._own["author"] or linked.intersection(changes[id]["parents"])
            for id in linked
        )
        return {
            id: "squashed" if combines and not self._is_copy(changes[id]) else "rewritten" for id in linked
        }

    def _is_rewrite(self, id: str, change: Change) -> bool:
        """Tell whether the commit is the recorded one after an amend, a rebase or a cherry-pick."""
        if change["author"] != self._own["author"]:
            return False
        same_title = change["title"] == self._own["title"]
        same_parents = change["parents"] == self._own["parents"]
        if self._is_copy(change) and _is_telling(change["files"]):
            return True  # even if it was reverted, and then picked again
        if not change["files"] or not self._files:
            alike = same_title and (
                same_parents or self._own["truncated"] or change["files"] == self._own["files"]
            )
        elif same_title:
            alike = (
                (same_parents and self._shares_a_file(change))
                or patches(change) == patches(self._own)
                or self._mostly_kept(change)
            )
        else:
            alike = self._mostly_kept(change) and (same_parents or self._marks_kept(change["files"]) > 1)
        return alike and self._is_apart(id, change)

    def _squashed(self, changes: dict[str, Change], rewritten: set[str]) -> set[str]:
        """Add to `rewritten` the commits whose lines are here, and the runs and fixups that add up."""

        def apart(group: Iterable[str]) -> bool:
            return all(self._is_apart(id, changes[id]) for id in group)

        linked = set(rewritten)
        for id, change in changes.items():
            is_kept = self._lines_kept(change) or (self._is_named(id, change) and self._mostly_kept(change))
            if is_kept and apart([id]):
                linked.add(id)
        trivial = set()
        for run, files in self._runs(changes):
            if not (_is_telling(files) or (len(run) > 1 and len(files) == len(self._files))):
                trivial.update(run)
            elif apart(run):
                linked.update(run)
        if apart(fixed := self._with_fixups(changes)):
            linked.update(fixed)
        # A trivial change counts next to a linked commit, or next to another that this commit holds too.
        held = linked | trivial
        pairs = [{id, parent} for id in held & changes.keys() for parent in changes[id]["parents"]]
        return linked.union(*(pair for pair in pairs if pair <= held and apart(pair - linked)))

    def _coincidences(self, held: dict[str, Change]) -> set[str]:
        """Pick out the held changes that this commit's author may have made independently."""
        doubtful = {
            id
            for id in held.keys() - _in_company(held)
            if not (self._is_named(id, held[id]) or self._credits(held[id]))
        }
        if not is_squash(self._commit.message):
            return doubtful
        # A squash came from somewhere, so its lines go to the one person who can account for them.
        written = {(sample, _person(c)) for c in held.values() for sample in _samples(c["files"])}
        writers = Counter(sample for sample, _ in written)
        return {
            id
            for id in doubtful
            if sum(writers[sample] == 1 for sample in _samples(held[id]["files"])) < _TELLING_MARKS
        }

    def _with_fixups(self, changes: dict[str, Change]) -> list[str]:
        """Return the commit's first form and its fixups, which may be far from it, if they add up."""
        identity = self._own["author"], self._own["title"]
        group = [id for id, change in changes.items() if (change["author"], change["title"]) == identity]
        group += [id for id, change in changes.items() if change["title"] in self._quoted and id not in group]
        adds_up = len(group) > 1 and self._holds(reduce(_combined, (changes[id]["files"] for id in group)))
        return group if adds_up else []

    def _runs(self, changes: dict[str, Change]) -> Iterator[tuple[list[str], list[FileChange]]]:
        """Yield for each commit the shortest run that ends in it and whose net effect this commit has."""
        for last in changes:
            id = last
            run: list[str] = []
            files: list[FileChange] = []
            while id in changes and len(run) < _MAX_RUN:
                run.append(id)
                files = _combined(changes[id]["files"], files)
                net = [file for file in files if file["old"] != file["new"]]
                if not net:
                    break  # What cancels out may as well have come after the squash.
                if self._holds(net):
                    yield run, net
                    break
                id = next(iter(changes[id]["parents"]), "")

    def _is_apart(self, id: str, change: Change) -> bool:
        """Tell whether a commit is no ancestor or descendant of this one, which may then be its rewrite."""
        if id not in self._in_line:
            own = self._commit.id
            self._in_line[id] = (
                id in self._own["parents"]
                or any(self._is_ancestor(own, parent) for parent in change["parents"])
                or self._is_ancestor(id, own)
            )
        return not self._in_line[id]

    def _shares_a_file(self, change: Change) -> bool:
        return any(file["path"] in self._files for file in change["files"])

    def _is_named(self, id: str, change: Change) -> bool:
        """Tell whether the commit's message quotes the other's title or id."""
        return change["title"] in self._quoted or id in self._commit.message

    def _credits(self, change: Change) -> bool:
        """Tell whether the author, or a line such as `Co-authored-by`, has this name or address."""
        is_credited = f"<{_person(change)[1]}>" in self._commit.message.lower()
        return is_credited or is_same_person(change["author"], self._own["author"])

    def _is_copy(self, change: Change) -> bool:
        """Tell whether a change has the same person, title and content."""
        own = self._own
        return (
            _person(change) == _person(own)
            and change["title"] == own["title"]
            and patches(change) == patches(own)
        )

    def _holds(self, files: list[FileChange]) -> bool:
        """Tell whether the commit does exactly the same to each of these files."""
        changed = [file for file in files if file["old"] != file["new"]]
        return bool(changed) and all(_same_edit(file, self._files.get(file["path"])) for file in changed)

    def _marks_kept(self, files: list[FileChange]) -> int:
        return sum(mark in self._commit.marks.get(path, ()) for mark, path in _samples(files))

    def _lines_kept(self, change: Change) -> bool:
        """Tell whether the commit has all of a few lines, or three quarters of many."""
        samples, kept = _samples(change["files"]), self._marks_kept(change["files"])
        if len({mark for mark, _ in samples}) < _TELLING_MARKS:
            return False
        return kept >= max(min(len(samples), 2 * _TELLING_MARKS), 0.75 * len(samples))

    def _mostly_kept(self, change: Change) -> bool:
        """Tell whether the commit makes the same change, or has over half of its sampled lines."""
        total = _total(change)  # It survives a rebase over a rename.
        return (
            self._holds(change["files"])
            or (_is_informative(total) and total == _total(self._own))
            or 2 * self._marks_kept(change["files"]) > len(_samples(change["files"]))
        )


def _quoted_titles(message: str) -> set[str]:
    """Hash the titles that a squash with this message would have combined, as forges and Git list them.

    The bare title is left out, since unrelated commits often share one.
    """
    title, *body = message.split("\n")
    quoted = {line.strip().removeprefix("* ").removeprefix("- ") for line in body}
    quoted |= {f"{verb}! {title}" for verb in ("fixup", "squash", "amend")}
    if numbered := re.fullmatch(r"(.*) \([#!]\d+\)", title):
        quoted.add(numbered[1])
    return {hash_title(line) for line in quoted if line}


def _file_keys(file: FileChange) -> list[str]:
    values = {"patch": file["patch"], "old": file["old"], "new": file["new"]}
    return [f"{name} {value[:12]} {file['path']}" for name, value in values.items() if value]


def _samples(files: list[FileChange]) -> set[tuple[str, str]]:
    """Return the mark and path of each sampled line."""
    return {(mark, file["path"]) for file in files for mark in file["sample"].split()}


def _is_telling(files: list[FileChange]) -> bool:
    """Tell whether the new lines are too many for chance. One in each of two files may be a version."""
    samples = _samples(files)
    most_in_a_file = max(Counter(path for _, path in samples).values(), default=0)
    return most_in_a_file > 1 or len({mark for mark, _ in samples}) >= _TELLING_MARKS


def _in_company(changes: dict[str, Change]) -> set[str]:
    """Pick out the changes that have a parent or a child among them, or another edit by the same person."""
    edits = Counter(person for person, _ in {(_person(c), tuple(patches(c))) for c in changes.values()})
    parents = {parent for change in changes.values() for parent in change["parents"]}
    return {
        id
        for id, change in changes.items()
        if id in parents or changes.keys() & change["parents"] or edits[_person(change)] > 1
    }


def _person(change: Change) -> tuple[str, str]:
    return _name_and_address(change["author"])


def _name_and_address(author: str) -> tuple[str, str]:
    name, _, address = author.rpartition(">")[0].lower().partition(" <")
    return name, address


def _total(change: Change) -> str:
    return add_patches(file["patch"] for file in change["files"] if file["patch"])


def _is_informative(patch: str | None) -> bool:
    return bool(patch and patch.strip("0"))


def _same_edit(one: FileChange, other: FileChange | None) -> bool:
    return other is not None and (
        (one["old"], one["new"]) == (other["old"], other["new"])
        or (_is_informative(one["patch"]) and one["patch"] == other["patch"])
    )


def _combined(earlier: list[FileChange], later: list[FileChange]) -> list[FileChange]:
    """Return the net effect of one change after another."""
    net = {file["path"]: file for file in later}
    for first in earlier:
        if last := net.get(first["path"]):
            patch = add_patches([first["patch"], last["patch"]]) if first["patch"] and last["patch"] else None
            sample = f"{first['sample']} {last['sample']}"
            net[first["path"]] = {**first, "new": last["new"], "patch": patch, "sample": sample}
        else:
            net[first["path"]] = first
    return list(net.values())
