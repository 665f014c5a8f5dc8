"""Make a code commit and its Commit Point, in one process."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pointgit.git import commit as committing
from pointgit.hooks import launcher
from pointgit.model.errors import PointError
from pointgit.operations.commit import capture
from pointgit.operations.commit.link import keep_others_off, link, settle
from pointgit.operations.project import Project
from pointgit.operations.save.session import Caller, Identity, PathLike, Saved, holding, identify_source
from pointgit.sessions import captures

if TYPE_CHECKING:
    from pointgit.adapters.given import Given


class Committed(NamedTuple):
    """Report a code commit, with the chief fields of its save."""

    commit: str
    saved: Saved | None
    """The Commit Point. None if there was no Session to save."""
    reason: str | None
    """Why there is no Point."""
    hook_output: str
    point: str | None = None
    type: str | None = None
    parents: Sequence[str] = ()
    branch: str | None = None
    diverged: bool = False
    events: int = 0
    redactions: int = 0
    published: bool = False


def commit(
    project: Project,
    identity: Identity,
    message: str,
    *,
    all: bool = False,
    paths: Sequence[PathLike] = (),
    events: "Given | None" = None,
    transcript: PathLike | None = None,
    summary: str | None = None,
) -> Committed:
    """Commit and link. The capture is written before the branch moves, so a crash leaves it to be linked."""
    caller: Caller | None = None
    reason = None
    try:
        caller = identify_source(project, identity, events, transcript)
    except PointError as error:
        reason = _reason_for_no_point(error, events)
    earlier = _settle(project, caller)

    def before_write(id: str, tree: str) -> None:
        nonlocal reason
        own = None
        if caller:
            with holding(project, caller) as session:
                try:
                    text = message.partition("\n")[0] + f"\n\n{summary}" if summary else None
                    capture.record(session, events, text, tree, caller.session, transcript)
                    own = session.slot
                except PointError as error:
                    reason = _reason_for_no_point(error, events)
        keep_others_off(project.git, id, caller.session if caller else None, own)

    try:
        made = committing.commit(
            project.git,
            message,
            all=all,
            paths=paths,
            author=identity.author,
            before_write=before_write,
            skip_hook=launcher.is_only_points,
            hook_env=launcher.HOOKS_OFF,
        )
    except committing.NothingToCommit:
        if earlier and earlier.commit:
            return _with_point(earlier, "")  # this repeats a command that was cut short
        raise
    if caller and not reason:
        try:
            return _with_point(_link(project, caller, made.id), made.hook_output)
        except (MemoryError, OSError) as error:
            cause = "out of memory" if isinstance(error, MemoryError) else error
            problem = f"the commit {made.id} was made, but saving its Point failed: {cause}"
            raise PointError("io", problem, "free some space or memory, then: point capture finish") from None
    return Committed(made.id, None, reason, made.hook_output)


def _with_point(saved: Saved, hook_output: str) -> Committed:
    shared = {field: value for field, value in saved._asdict().items() if field in Committed._fields}
    return Committed(saved=saved, reason=None, hook_output=hook_output, **shared)


def _reason_for_no_point(error: PointError, events: "Given | None") -> str:
    """Return why the code is committed with no Point: no Session, or an empty one. Raise any other error."""
    if error.kind not in ("session", "empty") or events is not None:
        raise error
    return error.message


def _settle(project: Project, caller: Caller | None) -> Saved | None:
    if caller is None or not captures.slots(project.git):
        return None
    with holding(project, caller) as session:
        saved = settle(session)
        unreported = session.state.unreported and Saved(**session.state.unreported["saved"])
    head = project.git.refs.head().commit
    return next((each for each in (saved, unreported) if each and each.commit == head), None)


def _link(project: Project, caller: Caller, id: str) -> Saved:
    with holding(project, caller) as session:
        if (held := session.slot.read()) is None:
            message = f"{id} was made, but its capture is gone"
            raise PointError("capture", message, "point stash --commit HEAD")
        session.slot.claim(id)
        return link(session, held)
