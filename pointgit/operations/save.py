"""Turning a segment into a Point that a ref keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pointgit.model.segment import Line, Piece, batches
from pointgit.operations.caller import Identity, PathLike
from pointgit.operations.chain import Stored, store_piece, write_chain
from pointgit.operations.drafts import Draft, clean_message, git_relation
from pointgit.operations.intake import Intake, continues_saves, identify_source, nothing_new, require_source
from pointgit.operations.project import Project
from pointgit.operations.standing import Intent, Saved, Standing, holding
from pointgit.store.branches import HEADS, pin_ref

if TYPE_CHECKING:
    from pointgit.adapters.given import Given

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
