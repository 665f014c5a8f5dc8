"""Save a Session's new events: write them as Points, and move one ref. `stash` has the steps in order."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.given import Given, Messages
from pointgit.git import config
from pointgit.git.objects.packer import pack_if_due
from pointgit.git.worktree.status import is_dirty
from pointgit.model import dag
from pointgit.model.dag import NO_AUTHOR, VERSION, Manifest
from pointgit.model.errors import PointError
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Piece, Run, batches, counting_title, suggested_title
from pointgit.operations.project import Project
from pointgit.operations.save.clean import Cleaned, Message, clean, clean_message, commit_title
from pointgit.operations.save.new_events import NewEvents, Spool, read_capture, read_new_events
from pointgit.operations.save.session import (
    Identity,
    Intent,
    OpenSession,
    PathLike,
    Saved,
    commit_key,
    holding,
    identify_source,
)
from pointgit.sessions.captures import Capture
from pointgit.sessions.state import State
from pointgit.store.branches import HEADS, ROOT, pin_ref

Report = Callable[[Saved], object]
"""Hears of a save before the Session forgets its intent, so a crash during it stores nothing twice."""


def stash(
    project: Project,
    identity: Identity,
    events: Given | None = None,
    transcript: PathLike | None = None,
    message: str | None = None,
    commit: str | None = None,
    report: Report | None = None,
    summary: str | None = None,
) -> Saved:
    """Save `events`, or else what the transcript has gained. With `commit`, make that commit's Point."""
    caller = identify_source(project, identity, events, transcript)
    commit = None if commit is None else project.resolve_code(commit)
    pack_if_due(project.git, ROOT)  # first, or a kill during it would make a finished save look failed
    git = {**git_relation(project), "commit": commit}
    with holding(project, caller) as session:
        new = read_new_events(session, events)
        request = new.digest + (commit or "")
        if earlier := _interrupted_save(session, new, request):
            return _finish(session, earlier, session.state._replace(unreported=None), report)
        if not new.lines and not _needs_no_events(session, events, commit):
            if isinstance(events, Messages) and events and session.tips:
                return _already_saved(session)
            raise nothing_new(session, new)
        cleaned = _clean(session, new.lines, message, summary)
        written = write_points(session, cleaned, [Details(new.whole, cleaned.message, git, new.unknown)])
        if commit and commit == git["head"]:
            _claim_capture(session, commit)
        intent = move_ref(session, written, new, request)
        return _finish(session, intent.saved, session.complete(intent), report)


def save_capture(session: OpenSession, capture: Capture, commit: str) -> Saved:
    """Make the Commit Point of a claimed capture, whose events were cleaned when it was prepared."""
    project, new = session.project, read_capture(session)
    _, message, redactor = clean(
        project, session.record, (), Message(capture.message, capture.message_redactions)
    )
    message = message if message.text else commit_title(project, redactor, commit)
    details = Details(new.whole, message, {**capture.git, "commit": commit}, new.unknown)
    written = write_points(session, Cleaned(new.lines, message, redactor), [details])
    intent = move_ref(session, written, new, new.digest + capture.id)
    return _finish(session, intent.saved, session.complete(intent), None)


def continues_saves(session: OpenSession, events: Given | None) -> bool:
    """Tell whether a commit may have a Point with no events, because the Session's are all in its parents."""
    is_growing = bool(session.caller.transcript) if events is None else isinstance(events, Messages)
    return is_growing and session.record.saves().path.exists()


def nothing_new(session: OpenSession, new: NewEvents) -> PointError:
    if new.unknown:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in sorted(new.unknown.items()))
        message = f"there are no new events, only records that this version of Point does not know: {kinds}"
        return PointError("empty", message, "if the agent was upgraded, upgrade Point too")
    if session.caller.transcript:
        return PointError("empty", "the transcript has no new events: all are saved already", "point log")
    return PointError("empty", "the segment is empty: it holds no events", "give at least one JSON line")


def _clean(session: OpenSession, lines: Spool, message: str | None, summary: str | None) -> Cleaned:
    """Remove the secrets. A summary goes below the title, which the events give if `message` does not."""
    cleaned = clean(
        session.project, session.record, lines, Message("\n\n".join(filter(None, (message, summary))))
    )
    if message or not cleaned.message.text:
        return cleaned
    lines = Spool(session.project.git.state_dir, cleaned.lines)
    titled = cleaned.message._replace(text=f"{suggested_title(lines)}\n\n{cleaned.message.text}")
    return cleaned._replace(lines=lines, message=clean_message(cleaned.redactor, titled))


def _already_saved(session: OpenSession) -> Saved:
    """Describe the Point that the Session stands on, with no events, to a caller who repeats a save."""
    project, branch = session.project, session.state.branch
    point = project.load(session.tips[0])
    refs = [ROOT + name for name, tip in project.branches.everything().items() if tip == point.id]
    local = dag.newest_first(project.load, [point.id], without=project.branches.tracking().values())
    return Saved(
        point=point.id,
        type=point.manifest["type"],
        title=point.title,
        parents=point.parents,
        branch=branch,
        diverged=False,
        ref=next(iter(refs), ""),
        commit=point.manifest["git"].get("commit"),
        events=0,
        redactions=0,
        published=next(iter(local), None) is None,
        points=[],
        unknown={},
    )


def _needs_no_events(session: OpenSession, events: Given | None, commit: str | None) -> bool:
    """Tell whether an empty Point would put the Session's drafts on its branch, or link a commit."""
    if events is None and session.drafts:
        return True
    linked = (session.project.load(tip).manifest["git"].get("commit") for tip in session.tips)
    return bool(commit) and continues_saves(session, events) and commit not in linked


def _interrupted_save(session: OpenSession, new: NewEvents, request: str) -> Saved | None:
    """Return the save that this request repeats, if that one landed but was killed before it could say so."""
    earlier = Intent.from_json(session.state.unreported) if session.state.unreported else None
    is_repeat = earlier and earlier.digest == request and (new.given or not (new.lines or session.drafts))
    return earlier.saved if earlier and is_repeat else None


def _claim_capture(session: OpenSession, head: str) -> None:
    """Tie the Session's waiting capture to the commit `head`, even if a formatter changed the tree."""
    slot = session.slot
    if slot.is_pending and (capture := slot.read()) and capture.git["head"] != head:
        slot.claim(head)


def _finish(session: OpenSession, saved: Saved, state: State, report: Report | None) -> Saved:
    if report:
        report(saved)
    session.write(state)
    return saved


class Details(NamedTuple):
    """Hold what a Point says about a run of events."""

    run: Run
    message: Message
    git: Mapping[str, Any]
    """The manifest's `git`. A `commit` in it makes a Commit Point."""
    unknown: Mapping[str, int]
    created: int | None = None


class Content(NamedTuple):
    """Hold the parts of a Point that do not depend on its parents."""

    blob: str
    events: int
    redactions: int
    message: str
    source: Mapping[str, Any]
    git: Mapping[str, Any]
    created: int | None


class Written(NamedTuple):
    """Hold Points that no ref reaches yet, and what it takes to write them again on other parents."""

    saved: Saved
    parents: Sequence[str]
    """Those of the first Point."""
    contents: Sequence[Content]
    redactor: Redactor
    draft: str | None


def git_relation(project: Project, staged: str | None = None) -> dict[str, Any]:
    """Return the manifest's `git`. If a `staged` tree differs from HEAD's, no file has to be looked at."""
    git, head = project.git, project.git.refs.head()
    dirty = bool(staged and head.commit and staged != git.objects.commit(head.commit).tree) or is_dirty(git)
    return {"branch": head.branch, "head": head.commit, "dirty": dirty, "commit": None}


def write_points(
    session: OpenSession, cleaned: Cleaned, details: Sequence[Details], draft: str | None = None
) -> Written:
    """Write a line of Points on the Session's tips. `draft` is `automatic` or `imported` for drafts."""
    contents = list(plan_contents(cleaned, details, session.project.git.objects.write_blob))
    if draft is None and not contents[0].events and not details[0].message.text and session.drafts:
        contents = [contents[0]._replace(message=session.project.load(session.drafts[0]).title)]
    parents = session.draft_parents if draft else session.tips
    return _write_line(session, parents, contents, cleaned.redactor, draft)


def plan_contents(
    cleaned: Cleaned, details: Sequence[Details], store: Callable[[bytearray], str]
) -> Iterator[Content]:
    """Store the events of each run, and give the content of its Point, or of several if it is long."""
    lines = iter(cleaned.lines)
    for run, message, git, unknown, created in details:
        pieces = batches(islice(lines, run.events), into=Piece)
        # `map` lets go of each piece before it asks for the next.
        stored = list(map(partial(_stored, store), pieces)) or [_stored(store, Piece())]
        # Joining an event's lines into a title can bring a secret next to the word that gives it away.
        text = message.text or clean_message(cleaned.redactor, Message(stored[0].message)).text
        text = text or counting_title(run.events)
        for number, part in enumerate(stored[:-1], 1):
            title = f"{text.splitlines()[0]} (part {number} of {len(stored)})"
            yield part._replace(message=title, git={**git, "commit": None}, created=created)
        last, source = stored[-1], {"unknown": dict(unknown), "models": run.models, "usage": dict(run.usage)}
        yield last._replace(
            redactions=last.redactions + message.redactions,
            message=text,
            source={**last.source, **{key: value for key, value in source.items() if value}},
            git=git,
            created=created,
        )


def move_ref(session: OpenSession, written: Written, new: NewEvents, request: str = "") -> Intent:
    """Record the intent, and move one ref to the last Point: a branch, or the Session's own."""
    branches, branch = session.project.branches, None if written.draft else session.state.branch
    commits = [commit_key(each.git["commit"]) for each in written.contents if each.git["commit"]]
    keys = session.stage_keys(chain(new.keys(), commits))
    # Taking turns spares Sessions that follow one branch from writing their Points over and over.
    with nullcontext() if written.draft else branches.guard():
        while True:
            old = branches.tip(branch) if branch else None
            if not written.draft and (tips := session.tips_after(old)) != written.parents:
                written = _write_line(session, tips, written.contents, written.redactor, None)
            name, tip = branch, written.saved.point
            if branch and session.state.tips is not None:
                name, old = branches.destination(branch, tip)
            ref = HEADS + name if name else pin_ref(session.record.key, tip)
            saved = written.saved._replace(ref=ref, diverged=name != branch)
            intent = Intent(saved, request, keys, new.cursors, bool(written.draft))
            session.write(session.state._replace(intent=intent.to_json()))
            if branches.advance(ref, old, tip):
                break
    if name and written.parents != [old]:
        # A Session frees the refs of its own drafts itself, without looking at thousands of others.
        branches.tidy(name, pins=not session.state.drafts)
    return intent


def _stored(store: Callable[[bytearray], str], piece: Piece) -> Content:
    source = {"range": piece.id_range or None}
    return Content(
        store(piece.content), piece.events, piece.redactions, piece.first_words or "", source, {}, None
    )


def _write_line(
    session: OpenSession,
    parents: Sequence[str],
    contents: Sequence[Content],
    redactor: Redactor,
    draft: str | None,
) -> Written:
    project, state, caller = session.project, session.state, session.caller
    person, ids, redactions = _author(project, caller.author), list[str](), 0
    generation = max((project.load(parent).generation for parent in parents), default=0)
    parent = detect.parent(caller.transcript) if caller.transcript and caller.transcript.is_native else None
    for content in contents:
        author, commit = config.signed(person, content.created), content.git["commit"]
        source = {"agent": caller.agent, "session": caller.session, "resumed": state.tips is not None}
        extras = {"budget": not ids and state.budget, "parent": parent, **({draft: True} if draft else {})}
        manifest: Manifest = {
            "version": VERSION,
            "type": "commit" if commit else "stash",
            "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(author.time)),
            "parents": ids[-1:] or list(parents),
            "generation": generation + len(ids) + 1,
            "branch": state.branch,
            "source": {**source, **content.source, **{key: value for key, value in extras.items() if value}},
            "events": content.events,
            "redactions": content.redactions,
            "git": dict(content.git),
            **({"change": _change(project, commit)} if commit else {}),
        }
        manifest, finds = redactor.manifest(manifest)
        manifest = {**manifest, "redactions": content.redactions + len(finds)}
        ids.append(project.points.write(manifest, content.blob, content.message + "\n", author))
        redactions += manifest["redactions"]
    saved = Saved(
        point=ids[-1],
        type=manifest["type"],
        title=content.message.partition("\n")[0],
        parents=manifest["parents"],
        branch=state.branch,
        diverged=False,
        ref="",
        commit=commit,
        events=sum(each.events for each in contents),
        redactions=redactions,
        published=False,
        points=ids,
        unknown=content.source.get("unknown", {}),
    )
    return Written(saved, list(parents), contents, redactor, draft)


def _change(project: Project, commit: str) -> Mapping[str, Any]:
    from pointgit.store.changes import describe  # which only a Commit Point needs

    return describe(project.git, project.git.objects.commit(commit))


def _author(project: Project, author: str | None) -> str:
    found = (
        config.parse_person(author) if author else config.identity("author", project.git.config, project.env)
    )
    return f"{found[0] or NO_AUTHOR[0]} <{found[1] or NO_AUTHOR[1]}>"
