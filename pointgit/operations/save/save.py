"""Turning a segment into a Point that a ref keeps.

What a save says besides its events: a message, and the state of the code.

The Points of one save, as objects: one, or a chain if the segment is too long for one.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pointgit.git.commit import identity
from pointgit.git.objects.parsing import Signature
from pointgit.model.errors import PointError
from pointgit.model.point import VERSION, Manifest
from pointgit.model.secrets.manifests import redacted_manifest
from pointgit.model.segment import Line, Piece, batches, counting_title
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Identity, PathLike
from pointgit.operations.save.new_events import (
    Intake,
    continues_saves,
    identify_source,
    nothing_new,
    require_source,
)
from pointgit.operations.save.session import Intent, Saved, Standing, holding
from pointgit.store.branches import HEADS, pin_ref

if TYPE_CHECKING:
    from pointgit.adapters.given import Given


_MAX_MESSAGE = 100_000


class Message(NamedTuple):
    text: str | None
    redactions: int = 0


class Draft(NamedTuple):
    message: Message
    git: Mapping[str, Any]
    """The manifest's `git`. A `commit` in it makes a Commit Point."""
    request: str = ""
    """With the input, what makes a request the same as an earlier one."""
    created: int | None = None


def git_relation(project: Project, staged: str | None = None) -> dict[str, Any]:
    """The manifest's `git`. If a `staged` tree differs from HEAD's, no file has to be looked at."""
    git, head = project.git, project.git.refs.head()
    dirty = bool(staged and head.commit and staged != git.objects.commit(head.commit).tree)
    if not dirty:
        from pointgit.git.worktree.status import is_dirty

        dirty = is_dirty(git)
    return {"branch": head.branch, "head": head.commit, "dirty": dirty, "commit": None}


def clean_message(project: Project, message: str | None) -> Message:
    if message and len(message) > _MAX_MESSAGE:
        raise PointError("input", f"the message is over {_MAX_MESSAGE:,} characters", "shorten it")
    text = (message or "").encode("utf-8", "backslashreplace").decode()
    text, finds = project.redactor.text(text.replace("\0", "").replace("\r\n", "\n").strip())
    title, _, summary = text.partition("\n")
    # Git takes everything up to the first blank line as the title.
    return Message("\n\n".join(filter(None, (title, summary.strip("\n")))) or None, len(finds))


_FALLBACK_NAME, _FALLBACK_EMAIL = "Point", "point@point.invalid"


class Stored(NamedTuple):
    """What is remembered of a piece once its blob is written."""

    blob: str
    events: int
    redactions: int
    range: list[str | None]
    first_words: str | None


def store_piece(project: Project, piece: Piece) -> Stored:
    blob = project.git.objects.write_blob(piece.content)
    return Stored(blob, piece.events, piece.redactions, piece.id_range, piece.first_words)


def write_chain(
    standing: Standing, parents: list[str], pieces: Sequence[Stored], draft: Draft, unknown: Mapping[str, int]
) -> Saved:
    """A Point for each piece. The last one alone has the whole message and any commit."""
    project, events = standing.project, sum(piece.events for piece in pieces)
    author = _author(project, standing.caller.author, draft.created)
    # Joining an event's lines into a title can bring a secret next to the word that gives it away.
    message = (
        draft.message.text or clean_message(project, pieces[0].first_words).text or counting_title(events)
    )
    title = message.partition("\n")[0]
    ids: list[str] = []
    redactions = 0
    for number, piece in enumerate(pieces, 1):
        last = number == len(pieces)
        own = draft if last else Draft(Message(None), {**draft.git, "commit": None})
        extras = {"budget": number == 1 and standing.state.budget, "unknown": last and dict(unknown)}
        manifest = _manifest(standing, ids[-1:] or parents, piece, own, extras, author.time)
        text = message if last else f"{title} (part {number} of {len(pieces)})"
        ids.append(project.points.write(manifest, piece.blob, text + "\n", author))
        redactions += manifest["redactions"]
    return Saved(
        point=ids[-1],
        type=manifest["type"],
        title=title,
        parents=manifest["parents"],
        branch=standing.state.branch,
        diverged=False,
        ref="",
        commit=draft.git["commit"],
        events=events,
        redactions=redactions,
        published=False,
        points=ids,
        unknown=dict(unknown),
    )


def _author(project: Project, author: str | None, created: int | None) -> Signature:
    if author:
        name, email = identity.parse(author)
    else:
        found = identity.configured("author", project.git.config, project.env)
        name, email = found[0] or _FALLBACK_NAME, found[1] or _FALLBACK_EMAIL
    return identity.signed(f"{name} <{email}>", created)


def _manifest(
    standing: Standing,
    parents: list[str],
    piece: Stored,
    draft: Draft,
    extras: Mapping[str, object],
    created: int,
) -> Manifest:
    project, caller, commit = standing.project, standing.caller, draft.git["commit"]
    manifest: Manifest = {
        "version": VERSION,
        "type": "commit" if commit else "stash",
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created)),
        "parents": parents,
        "generation": 1 + max((project.load(parent).generation for parent in parents), default=0),
        "branch": standing.state.branch,
        "source": {
            "agent": caller.agent,
            "session": caller.session,
            "resumed": standing.state.tips is not None,
            "range": piece.range or None,
            **{key: value for key, value in extras.items() if value},
        },
        "events": piece.events,
        "redactions": piece.redactions + draft.message.redactions,
        "git": dict(draft.git),
    }
    if commit:
        from pointgit.store.changes import describe

        manifest["change"] = describe(project.git, project.git.objects.commit(commit))
    manifest, finds = redacted_manifest(project.redactor, manifest)
    return {**manifest, "redactions": manifest["redactions"] + len(finds)}


Report = Callable[[Saved], object]
"""Told of a save before the Session forgets its intent. Until it returns, a crash can store nothing twice."""


def stash(
    project: Project,
    identity: Identity,
    events: Given | None = None,
    transcript: PathLike | None = None,
    message: str | None = None,
    commit: str | None = None,
    report: Report | None = None,
) -> Saved:
    caller = identify_source(project, identity, events, transcript)
    commit = None if commit is None else project.resolve_code(commit)
    draft = Draft(clean_message(project, message), {**git_relation(project), "commit": commit}, commit or "")
    with holding(project, caller) as standing:
        require_source(standing, events)
        intake = Intake(standing)
        lines = intake.lines(events)
        if commit and commit == draft.git["head"]:
            lines = _then_spend_capture(standing, lines, commit)
        linkable = bool(commit) and continues_saves(standing, events) and not _is_linked(standing, commit)
        return save(standing, intake, lines, draft, report, allow_empty=linkable)


def save(
    standing: Standing,
    intake: Intake,
    lines: Iterable[Line],
    draft: Draft,
    report: Report | None = None,
    *,
    allow_empty: bool = False,
) -> Saved:
    """Under the Session's lock: the objects, the intent, the ref, and then the Session's state."""
    store = partial(store_piece, standing.project)
    # `map` lets go of each piece before it asks for the next.
    pieces = list(map(store, batches(standing.passing.noting(lines), into=Piece)))
    digest = intake.digest + draft.request
    earlier = standing.state.unreported and Intent.from_json(standing.state.unreported)
    if earlier and earlier.digest == digest and (intake.given or not pieces):
        saved, state = earlier.saved, standing.state._replace(unreported=None)
    elif pieces or allow_empty:
        intent = _land(standing, intake, pieces or [store(Piece())], draft, digest)
        saved, state = intent.saved, standing.complete(intent)
    else:
        raise nothing_new(standing)
    if report:
        report(saved)
    standing.write(state)
    return saved


def _then_spend_capture(standing: Standing, lines: Iterable[Line], head: str) -> Iterator[Line]:
    """The caller says that its capture was for `head`, whatever a formatter did. Only good input counts."""
    yield from lines
    slot = standing.slot
    if slot.is_pending and (capture := slot.read()) and capture.git["head"] != head:
        slot.claim(head)


def _is_linked(standing: Standing, commit: str | None) -> bool:
    return any(standing.project.load(tip).manifest["git"].get("commit") == commit for tip in standing.tips)


def _land(standing: Standing, intake: Intake, pieces: list[Stored], draft: Draft, digest: str) -> Intent:
    """Write the Points and move one ref to the last."""
    project, branch = standing.project, standing.state.branch
    keys = [*intake.passed, *standing.passing.keys]
    # Taking turns spares Sessions that follow one branch from rebuilding their Points over and over.
    with project.branches.guard():
        while True:
            parents = standing.tips
            saved = write_chain(standing, parents, pieces, draft, intake.unknown)
            name, old = branch, next(iter(parents), None)
            if branch and standing.state.tips is not None:
                name, old = project.branches.destination(branch, saved.point)
            ref = HEADS + name if name else pin_ref(standing.record.key, saved.point)
            intent = Intent(saved._replace(ref=ref, diverged=name != branch), digest, keys, intake.cursors)
            standing.write(standing.state._replace(intent=intent.to_json()))
            if project.branches.advance(ref, old if name else None, saved.point):
                break
    if name and parents != [old]:
        project.branches.tidy(name)
    return intent
