"""The Points of one save, as objects: one, or a chain if the segment is too long for one."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pointgit.git import identity
from pointgit.git.parsing import Signature
from pointgit.model.point import VERSION, Manifest
from pointgit.model.secrets.manifests import redacted_manifest
from pointgit.model.segment import Piece, counting_title
from pointgit.operations.drafts import Draft, Message, clean_message
from pointgit.operations.project import Project
from pointgit.operations.standing import Saved, Standing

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
