"""Decide which edits made a change to a file. No link is better than a wrong one.

1. Each Session's edits are replayed in order. A line that it took out again, or discarded, is not its work.
2. An edit *claims* the changed lines that it wrote. A line that the file holds only once is claimed wherever
   it is. A common one is claimed only where the edit's whole text now stands.
3. An edit is *trusted* if at least half of what it wrote is in the file, or if it accounts for nearly all of
   the change, as in a partial commit. Lines that two pieces of work merely share fall short of both. So does
   a scrap of a turn whose other edits to the file are mostly absent.
4. The Session whose claims weigh most gets them, and the others compete for the rest. Among equals the
   one that made the commit wins, and one on another branch loses. Then comes the newest before the author's
   date, then the newest.
5. Blank and common lines go with their neighbours.

Lines are fingerprints throughout, and a line's weight is its length.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pointgit.model.links.actions import GAP, TELLING, Action, Place

TRIVIAL = 5
"""Less weight than this, such as that of `import os`, counts only if it is all that a change adds."""
_STRONG_LINES, _STRONG_WEIGHT = 3, 14
_TRUSTED_SHARE = 0.5
_NEARLY_ALL = 0.8
# How far a replay starts before the first edit that may match, for a line that was written and then altered.
_LEAD_IN = 20


class Versions:
    """Hold a file before and after a change."""

    def __init__(self, old: Sequence[str], new: Sequence[str], is_merge: bool = False) -> None:
        """Compare the versions. For a merge, `old` has the lines of all parents, and none counts as lost."""
        before, after = Counter(old), Counter(new)
        differing = {line for line, _ in before.items() ^ after.items() if line}
        gained = {line for line in differing if after[line] > before[line]}
        self.lines, self.counts = new, after
        self.old_text, self.new_text = "".join(old), "".join(new)
        self.lost = set() if is_merge else differing - gained
        """The lines of which the new version has fewer."""
        self.changed = {at: line for at, line in enumerate(new) if line in gained}
        """The lines of which it has more, by index."""
        self.anchors = {
            line: at
            for at, line in self.changed.items()
            if after[line] == 1 and len(line) >= TELLING and line not in self.old_text
        }
        """The index of each line that is new, says something, and stands in the file only once."""
        self.changed_text = GAP.join(gained)
        self.lost_text = (
            "".join([line if line in self.lost else GAP for line in old if line]) if self.lost else ""
        )
        self.weight = weigh(self.changed.values()) + weigh(self.lost)
        self.least = min(TRIVIAL, weigh(gained) or self.weight)
        """The least weight of a Session's claims that counts."""

    def holds(self, line: str) -> bool:
        """Tell whether the new version has a line, even if a formatter split it or joined it to others."""
        return line in self.counts or line in self.new_text

    def gains(self, text: str) -> bool:
        return bool(text) and text in self.new_text and self.new_text.count(text) > self.old_text.count(text)

    def loses(self, text: str) -> bool:
        return bool(text) and text in self.old_text and self.old_text.count(text) > self.new_text.count(text)

    def changed_within(self, text: str) -> Iterator[int]:
        """Yield the changed lines that lie within any place where `text` stands."""
        start = self.new_text.find(text)
        while start >= 0:
            first, last = bisect_left(self._starts, start), bisect_right(self._starts, start + len(text)) - 1
            yield from filter(self.changed.__contains__, range(first, last))
            start = self.new_text.find(text, start + len(text))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]


class Match(NamedTuple):
    """Hold the part of a change that one edit made."""

    edit: Action
    lines: dict[int, str]
    """By their index in the new file."""
    removed: set[str]
    share: float
    """How much of what the edit wrote is in the file."""
    is_trusted: bool
    is_strong: bool = False
    """Whether the Session wrote so much that is new to the file that it cannot be a coincidence."""
    is_all: bool = False
    """Whether the Session wrote everything that is new to the file."""
    rivals: Sequence[Place] = ()
    """Edits of other Sessions that would have made the same change."""

    @property
    def weight(self) -> int:
        return weigh(self.lines.values()) + weigh(self.removed)


class Work(NamedTuple):
    """Hold what one Session did to one file before a commit, oldest first."""

    edits: Sequence[Action]
    commits: Sequence[Place]
    is_plain: bool = True
    """False if its path may as well mean another file, as /top/build/conf.py may beside /top/conf.py."""


def weigh(lines: Iterable[str]) -> int:
    return sum(map(len, lines))


def is_strong(lines: Iterable[str]) -> bool:
    """Tell whether these lines say too much to have been written twice by chance."""
    telling = [line for line in lines if len(line) >= TELLING]
    return len(telling) >= _STRONG_LINES and weigh(telling) >= _STRONG_WEIGHT


def may_match(file: Versions, edit: Action) -> bool:
    """Tell quickly whether an edit has anything in common with a change."""
    text = edit.new_text
    for old, new in edit.ends:
        if new in file.changed_text and (len(new) >= TELLING or old in file.lost_text):
            return True
    return (
        any(map(text.__contains__, file.anchors))
        or not file.lost.isdisjoint(edit.removed)
        or file.gains(text)
        or (edit.kind == "write" and text == file.new_text)
    )


def match_edits(
    file: Versions,
    works: Iterable[Work],
    authored: float,
    favour: Callable[[Place], int],
    taken: Iterable[Match] = (),
) -> list[Match]:
    """Return the edits that made a change whose author's date is `authored`, less the lines of `taken`.

    `favour` rates an edit by other evidence than its text, and is asked only to break a tie.
    """
    lines = {at for match in taken for at in match.lines}
    removed: set[str] = set()
    offers = [_Offer(work.is_plain, _claims(file, work, authored)) for work in works]
    matches: list[Match] = []
    while offers := [rest for offer in offers if (rest := offer.without(lines, removed))]:
        best = max(offer.merit for offer in offers)
        tied = [offer for offer in offers if offer.merit == best]
        won = max(
            tied, key=lambda o: (len(tied) > 1 and favour(o.newest), o.newest.time < authored, o.newest)
        )
        offers.remove(won)
        if won.weight < file.least:
            continue
        lines.update(*(claim.lines for claim in won.claims))
        removed.update(*(claim.removed for claim in won.claims))
        anchors = [line for claim in won.claims for line in claim.lines.values() if line in file.anchors]
        is_all = len(anchors) == len(file.anchors)
        for claim in won.claims:
            rivals = [offer.newest for offer in offers if offer.rivals(claim)]
            matches.append(claim._replace(is_strong=is_strong(anchors), is_all=is_all, rivals=rivals))
    return matches


def line_writers(file: Versions, matches: Sequence[Match]) -> dict[int, Match]:
    """Return the edit behind each line of the new file, the blank and common ones among them too."""
    writers = {at: match for match in matches for at in match.lines}
    _add_common_lines(file, writers)
    _add_blank_lines(file, writers)
    return writers


def _add_common_lines(file: Versions, writers: dict[int, Match]) -> None:
    """Give a line such as `else:` to the edit above or below it, if that wrote such a line."""
    indexes = range(len(file.lines))
    for order in (indexes, reversed(indexes)):
        last = None
        for at in order:
            line = file.lines[at]
            if at in writers:
                last = writers[at]
            elif line and last and _is_common(file, at) and line in last.edit.new_text:
                writers[at] = last
            elif line:
                last = None


def _add_blank_lines(file: Versions, writers: dict[int, Match]) -> None:
    above = -1
    for below in (*(at for at, line in enumerate(file.lines) if line), len(file.lines)):
        # Between an edit's lines and someone else's new ones, a blank line may be either's.
        if below > above + 1 and all(at in writers or at not in file.changed for at in (above, below)):
            sides = [writers[at] for at in (below, above) if at in writers]
            if blank := next((match for match in sides if "" in match.edit.after), None):
                writers.update(dict.fromkeys(range(above + 1, below), blank))
        above = below


def _is_common(file: Versions, at: int) -> bool:
    line = file.lines[at]
    return len(line) < TELLING or (at in file.changed and line not in file.anchors)


class _Offer(NamedTuple):
    """Hold one Session's claims."""

    is_plain: bool
    claims: list[Match]

    @property
    def weight(self) -> int:
        return sum(claim.weight for claim in self.claims)

    @property
    def merit(self) -> tuple[bool, int, bool]:
        """Rank it against other Sessions' claims."""
        return self.is_plain, self.weight, all(claim.share == 1 for claim in self.claims)

    @property
    def newest(self) -> Place:
        return max(claim.edit.place for claim in self.claims)

    def without(self, lines: Collection[int], removed: set[str]) -> _Offer | None:
        """Return what is left once these lines are taken, if any of it is trusted."""
        rest = [claim for claim in (_without(each, lines, removed) for each in self.claims) if claim.weight]
        return _Offer(self.is_plain, rest) if any(claim.is_trusted for claim in rest) else None

    def rivals(self, claim: Match) -> bool:
        """Tell whether this is another Session that explains the same lines as well as a claim does."""
        if self.newest.session == claim.edit.place.session:
            return False
        rest = claim
        for own in self.claims:
            rest = _without(rest, own.lines, own.removed) if own.share >= claim.share else rest
        return rest.weight < min(TELLING, claim.weight)


class _Replay:
    """Track which lines of a Session's edits are still its work."""

    def __init__(
        self, file: Versions, edits: Sequence[Action], commits: Sequence[Place], authored: float
    ) -> None:
        self.alive: list[set[str]] = []
        """For each edit, the lines that it wrote and that no later one took back."""
        self.altered: dict[str, int] = {}
        """Lines that an edit made by replacing a part of one, with that edit's index."""
        self.origins: dict[str, str] = {}
        """For each of those, the line that it was at first."""
        self.replaced: set[str] = set()
        """Lines that were taken out after a commit, which a squash therefore need not have."""
        self.discarded: set[int] = set()
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._lost = file.lost
        places = [edit.place for edit in edits]
        for edit in edits:
            # What was committed stays so, whether by the Session or in the first form of this commit.
            earlier = bisect_left(commits, edit.place)
            uncommitted = bisect_left(places, commits[earlier - 1]) if earlier else 0
            if edit.place.time >= authored:
                uncommitted = max(uncommitted, bisect_left(places, (authored,)))
            self._apply(edit, uncommitted)

    def _apply(self, edit: Action, uncommitted: int) -> None:
        """Add an edit, which can take back what the edits from index `uncommitted` on wrote."""
        index, written = len(self.alive), [line for line in edit.written if line and line != GAP]
        self.alive.append(set())
        if edit.kind == "discard":
            self.discarded.update(range(uncommitted, index))
        if edit.kind in ("write", "delete", "discard"):
            kept = set(edit.after)
            for line in [line for line in (*self._holders, *self.altered) if line not in kept]:
                self._remove(line, uncommitted, every=True)
            # To write a whole file again is to keep the lines that it had.
            written = [line for line in written if not self._holders.get(line)]
        for old, new in edit.ends:
            if len(edit.before) == 1 or not (old in self._lost or self._holders.get(old)):
                own = [line for line in (*self._holders, *self.altered) if old in line and self._has(line)]
                for line in {*own, *(line for line in self._lost if old in line)} - {old}:
                    if len(edit.before) == 1:
                        self._remove(line, uncommitted)
                    self.altered[made := line.replace(old, new)] = index
                    self.origins[made] = self.origins.get(line, line)
        for line in edit.removed:
            self._remove(line, uncommitted)
        for line in written:
            self._holders[line].append(index)
        self.alive[index].update(written)

    def _has(self, line: str) -> bool:
        return bool(self._holders.get(line)) or line in self.altered

    def _remove(self, line: str, uncommitted: int, every: bool = False) -> None:
        """Take back the newest uncommitted copy of a line, or `every` one."""
        if self.altered.get(line, -1) >= uncommitted:
            del self.altered[line]
        holders = self._holders.get(line, [])
        while holders and holders[-1] >= uncommitted:
            if (holder := holders.pop()) not in holders[-1:]:
                self.alive[holder].discard(line)
            if not every:
                return
        if holders:
            self.replaced.add(line)


def _claims(file: Versions, work: Work, authored: float) -> list[Match]:
    """Return a Session's claims, each line going to its newest edit."""
    likely = [at for at, edit in enumerate(work.edits) if may_match(file, edit)]
    if not likely:
        return []
    start = max(likely[0] - _LEAD_IN, 0)
    edits, wanted = work.edits[start:], {at - start for at in likely}
    replay = _Replay(file, edits, work.commits, authored)
    altered: dict[int, dict[int, str]] = defaultdict(dict)
    for at, line in file.changed.items():
        if line in replay.altered:
            altered[replay.altered[line]][at] = line
    lines: set[int] = set()
    settled: set[str] = set()
    claims = []
    for index, edit in reversed(list(enumerate(edits))):
        if (index in wanted or index in altered) and index not in replay.discarded:
            claim = _claim(file, edit, replay.alive[index], replay.replaced, altered[index])
            origins = file.lost.intersection(map(replay.origins.get, altered[index].values()))
            claim = _without(claim._replace(removed=claim.removed | origins), lines, settled)
            claims += [claim] if claim.weight else []
            lines.update(claim.lines)
            settled.update(claim.removed)
        # A line that a later edit put back was not removed.
        settled.update(file.lost.intersection(edit.after))
    points = {claim.edit.place.point for claim in claims}
    tried = {
        line
        for edit, alive in zip(edits, replay.alive, strict=True)
        if edit.place.point in points and edit.kind != "script"
        for line in alive - replay.replaced
    }
    return [] if _is_scrap(file, claims, tried) else claims


def _is_scrap(file: Versions, claims: Sequence[Match], tried: set[str]) -> bool:
    """Tell whether claims are a small part of both the change and the lines that their turns `tried`."""
    trusted = [claim for claim in claims if claim.is_trusted]
    return (
        weigh(filter(file.holds, tried)) < _TRUSTED_SHARE * weigh(tried)
        and sum(claim.weight for claim in trusted) < _TRUSTED_SHARE * file.weight
        and not is_strong(line for claim in trusted for line in claim.lines.values())
    )


def _claim(
    file: Versions, edit: Action, alive: set[str], replaced: set[str], altered: dict[int, str]
) -> Match:
    """Work out one edit's part in a change, and whether to trust it. The rest comes from the `_Replay`."""
    present = alive if edit.kind == "script" else set(filter(file.holds, alive))
    lines = _lines_written(file, edit, present, altered)
    total = weigh(present | (alive - replaced))
    share = 1.0 if not total or (altered and len(edit.after) < 3) else weigh(present) / total
    is_the_file = edit.kind == "write" and edit.new_text == file.new_text
    # A Session that had read none of a file cannot tell what its write removed.
    removed = file.lost if is_the_file and GAP not in edit.written else file.lost.intersection(edit.removed)
    anchors = [line for line in lines.values() if line in file.anchors]
    if not lines:
        is_whole = removed == set(edit.removed) and weigh(removed) >= _STRONG_WEIGHT
        is_applied = file.loses(edit.old_text) and edit.new_text in file.new_text
        is_trusted = share == 1 and (is_whole or is_the_file or is_applied)
    elif edit.kind == "script":
        is_trusted = weigh(anchors) >= file.least
    else:
        is_partial = len(anchors) > 1 and weigh(anchors) >= _NEARLY_ALL * weigh(file.anchors)
        is_trusted = share >= _TRUSTED_SHARE or is_partial
    # If its new lines are not here, then someone else removed the old ones.
    return Match(edit, lines, removed if is_trusted or lines or not alive else set(), share, is_trusted)


def _lines_written(
    file: Versions, edit: Action, present: set[str], altered: dict[int, str]
) -> dict[int, str]:
    """Return the changed lines that an edit wrote. `present` are those of its own that the file has."""
    text = "".join(line if line in present or not line else GAP for line in edit.written)
    lines = {at: line for line, at in file.anchors.items() if line in present or line in text} | altered
    old, new = edit.old_text, edit.new_text
    if not present or not file.gains(new):
        return lines
    if edit.kind != "script":
        kept = set(edit.after) - present
        within = ((at, file.lines[at]) for at in file.changed_within(new))
        lines |= {at: line for at, line in within if line in text or not (line in kept or line in old)}
    if (
        not lines
        and len(edit.before) == len(present) == 1
        and len(new) >= TRIVIAL
        and new not in file.old_text
    ):
        # It changed a part of a line that no parent has, since another Session had only just written it.
        return {at: line for line, at in file.anchors.items() if new in line}
    return lines


def _without(claim: Match, lines: Collection[int], removed: set[str]) -> Match:
    """Take from a claim what others have. It stays trusted only if much of it is left."""
    rest = claim._replace(
        lines={at: line for at, line in claim.lines.items() if at not in lines},
        removed=claim.removed - removed,
    )
    return rest._replace(is_trusted=claim.is_trusted and rest.weight >= _TRUSTED_SHARE * claim.weight > 0)
