"""Word what a command did, for a terminal: with stored text escaped, and in colour where it has colour."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pointgit.model.dag import short

if TYPE_CHECKING:
    from pointgit.operations.commit.capture import Cancelled, Prepared
    from pointgit.operations.doctor.doctor import Checkup
    from pointgit.operations.query.status import Status
    from pointgit.operations.resume import Resumed
    from pointgit.operations.rewrite.redact import Redacted
    from pointgit.operations.save.session import Saved
    from pointgit.operations.setup import Setup

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


Tone = Literal["id", "ref", "good", "warning", "bad", "strong", "faint"]

_CODES: dict[Tone, int] = {"id": 33, "ref": 36, "good": 32, "warning": 35, "bad": 31, "strong": 1, "faint": 2}


class Style(NamedTuple):
    colour: bool = False

    def __call__(self, tone: Tone, text: str) -> str:
        return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if self.colour and text else text


PLAIN = Style()


def printable(text: str) -> str:
    """Escape whatever in a text could drive a terminal."""
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n")
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", "\\n")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def published_or_local(published: bool) -> str:
    return "published" if published else "local"


_HOOKS = {
    "installed": "installed",
    "missing": "missing; point init installs them, and until then point capture finish does their work",
    "off": "installed, but turned off in this environment; point capture finish does their work",
}
_SKILL = {"current": "installed in", "edited": "edited, so left as it is in", "missing": "removed from"}
_RECORDED = """\
From now on, each turn is recorded as a draft: prompts, answers, tool calls and their results, without
secrets or hidden reasoning. Drafts stay local. Only point push publishes, and only a Session's turns up to
the last one whose code you have committed. To see them: point sessions
Hook files that Git does not ignore are safe to commit, which also brings them to other worktrees."""


def saved(result: Saved, style: Style) -> str:
    place = result.ref.removeprefix("refs/points/heads/") if result.branch else "no branch (detached)"
    facts = (
        count(result.events, "event")
        + (f" in {len(result.points)} Points" if len(result.points) > 1 else ""),
        result.redactions and count(result.redactions, "secret") + " removed",
        result.commit and f"commit {short(result.commit)}",
        published_or_local(result.published),
    )
    point = f"{result.type.title()} Point {style('id', short(result.point))}"
    return (
        f"Saved {point} on {style('ref', one_line(place))}: "
        f"{one_line(result.title)} [{', '.join(str(fact) for fact in facts if fact)}]"
    )


def saved_notes(result: Saved) -> Iterator[str]:
    if result.diverged:
        yield f"{result.branch} had moved, so this Point diverged. To join: {join_command(result.branch)}"
    yield from unknown_records(result.unknown)


def unknown_records(counts: Mapping[str, int]) -> Iterator[str]:
    if counts:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in sorted(counts.items()))
        yield f"left out transcript records that this version of Point does not know: {kinds}"


def prepared(result: Prepared) -> str:
    removed = f", {count(result.redactions, 'secret')} removed" * bool(result.redactions)
    return f"Captured {count(result.events, 'event')}{removed}. Now commit, then: point capture finish"


def cancelled(result: Cancelled) -> str:
    if result.kept:
        return f"Cancelled the capture. Its events are kept in {one_line(result.kept)}"
    return "Cancelled the capture. No event is lost" if result.cancelled else "No capture was waiting"


def resumed_notes(result: Resumed, has_remote: bool) -> Iterator[str]:
    tips = " + ".join(map(short, result.tips))
    given = count(len(result), "Point") if result.excerpts is None else "the history, trimmed"
    if not result.tips:
        yield f"{result.branch} has no Points yet" + (". To get published ones: point fetch" * has_remote)
    elif result.branch:
        yield f"resumed {given}; the next save goes on {result.branch}, after {tips}"
    else:
        yield f"resumed {given}, detached at {tips}; --branch NAME gives saves a branch"
    if result.draft:
        yield f"kept the unsaved events from before this turn as the private draft {short(result.draft)}"
    if result.left_behind:
        yield f"left behind {count(result.left_behind, 'unsaved event')} from before this turn"
    if result.unjoined:
        yield _unjoined(result.branch, result.unjoined)


def status(result: Status, style: Style) -> Iterator[str]:
    git = result.git
    session = f"{result.session or 'anonymous'}{f' ({result.agent})' if result.agent else ''}"
    if result.doubt:
        yield f"Session:   {style('warning', 'unknown')}: {one_line(result.doubt)}"
    else:
        yield f"Session:   {one_line(session)}, {'resumed' if result.resumed else 'following its branch'}"
    yield f"Branch:    {style('ref', one_line(result.branch)) if result.branch else 'none (detached)'}"
    for tip in result.tips:
        yield f"After:     {style('id', short(tip.id))} {one_line(tip.title)}"
    if not result.tips:
        yield "After:     no Points yet"
    elif result.unpublished:
        number = count(result.unpublished, "Point") + " or more" * result.counting_stopped
        how = "with point push" if result.branch else "once a branch holds them"
        yield f"State:     {style('warning', 'local')}, {number} to publish {how}"
    else:
        yield f"State:     {'draft, private' if result.on_draft else style('good', 'published')}"
    if result.behind:
        number = count(result.behind, "later Point") + " or more" * (result.behind >= 100)
        again = f"point resume {shlex.quote(str(result.branch))} --new"
        yield one_line(f"Behind:    {result.branch} has {number}. To go on from there: {again}")
    if result.unjoined:
        yield f"Diverged:  {style('warning', one_line(_unjoined(result.branch, result.unjoined)))}"
    if result.drafts:
        yield f"Drafts:    {count(result.drafts, 'private draft')}; point sessions lists them"
    if result.unsaved_sessions:
        number = count(result.unsaved_sessions, "Session")
        yield f"Unsaved:   {number} with unsaved events; point import keeps them as drafts"
    if result.capture:
        yield "Capture:   prepared, and not yet a Point; point capture finish or cancel ends it"
    yield f"Hooks:     {_HOOKS[result.hooks]}"
    yield f"Recording: {', '.join(result.automatic) or 'only when asked; point init makes it automatic'}"
    for failure in result.failures:
        yield f"Failed:    {style('bad', one_line(failure))}"
    where = f"{git['branch'] or 'detached'}, {'at ' + short(git['head']) if git['head'] else 'no commits'}"
    yield f"Git:       {one_line(where)}, {'dirty' if git['dirty'] else 'clean'}"


def _unjoined(branch: str | None, tips: Mapping[str, str]) -> str:
    names = ", ".join(list(tips)[:3]) + ", …" * (len(tips) > 3)
    found = f"{count(len(tips), 'other tip')} meant for {branch} ({names})"
    return f"{found}. To include every tip: {join_command(branch)}"


def join_command(branch: str | None) -> str:
    return (
        "point resume --join"
        if branch in (None, "master")
        else f"point resume --join {shlex.quote(str(branch))}"
    )


def setup(result: Setup, here: Path, removing: bool = False) -> Iterator[str]:
    if result.hooks:
        absent = "removed" if removing else "not installed yet"
        yield f"Hooks: {_HOOKS[result.hooks] if result.hooks in ('installed', 'off') else absent}"
    for place, state in result.skills.items():
        shown = Path(place).relative_to(here) if result.hooks and Path(place).is_relative_to(here) else place
        yield f"Skill: {_SKILL[state]} {one_line(shown)}"
    for runtime in result.runtimes:
        yield f"{runtime.title}: hooks in {', '.join(runtime.files)}"
        yield from [f"  Expect {runtime.trust}."] * bool(runtime.trust)
    if result.mcp:
        yield f"MCP server: registered in {', '.join(result.mcp)}. A runtime may ask you to approve it."
    if result.runtimes:
        yield f"\n{_RECORDED}"
    elif result.hooks:
        yield "Automatic capture: off" + ". To turn it on: point init --runtime NAME" * (not removing)
    for instruction in result.instructions:
        yield f"\nTo finish, {printable(instruction)}"


def checkup(result: Checkup, style: Style) -> Iterator[str]:
    for finding in result.findings:
        label = style("bad", "damage:") if finding.damage else style("warning", "advice:")
        first, *rest = printable(finding.message).split("\n")
        yield f"{style('good', 'fixed: ') if finding.fixed else label} {first}"
        yield from (f"        {line}" for line in rest)
        yield from (f"  {style('id', 'hint:')} {line}" for line in printable(finding.hint or "").splitlines())
    verdict = "" if result.damage else ": no damage"
    yield f"Checked {count(result.points, 'Point')} and {count(result.refs, 'ref')}{verdict}"


def checkup_json(result: Checkup) -> dict[str, Any]:
    findings = [finding._asdict() for finding in result.findings]
    return {**result._asdict(), "findings": findings, "ok": not result.damage}


def redacted(result: Redacted, style: Style) -> Iterator[str]:
    if not result.redactions and not result.replaced:
        yield "Found no secret that can be removed" if result.exposed else "Found no secrets"
        return
    yield f"{'Would remove' if result.dry_run else 'Removed'} {count(result.redactions, 'secret')}"
    for each in result.replaced:
        if each.kinds:
            ids = " -> ".join(style("id", short(id)) for id in (each.old, each.new) if id)
            yield f"  {ids} {one_line(each.title)} [{', '.join(sorted(set(each.kinds)))}]"
    for file in result.files:
        yield f"  {one_line(file)}"
    if later := sum(not each.kinds for each in result.replaced):
        yield f"{'Would give' if result.dry_run else 'Gave'} {count(later, 'later Point')} new parents"
    if result.branches:
        names = ", ".join(style("ref", one_line(name)) for name in result.branches)
        yield f"{'Would move' if result.dry_run else 'Moved'} {names}"


def redacted_notes(result: Redacted, had_literal: bool) -> Iterator[str]:
    if result.dry_run:
        return
    old = "the old objects" if result.replaced else "objects that no ref reaches were not checked. They"
    yield f"{old} stay on disk until they are pruned. When nothing else is writing here: git gc --prune=now"
    if had_literal:
        yield "later saves remove the string too. To keep it again: git config --add point.secretAllow VALUE"


def redacted_json(result: Redacted) -> dict[str, Any]:
    return {
        **result._asdict(),
        "replaced": [each._asdict() for each in result.replaced],
        "exposed": [each._asdict() for each in result.exposed],
    }
