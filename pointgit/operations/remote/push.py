"""Publish Point Branches, and on request the code before them. Or delete a branch from the remote."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from pointgit.git.config import identity
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.model import dag
from pointgit.model.dag import Point, short
from pointgit.model.errors import Incomplete, PointError
from pointgit.operations.project import Project
from pointgit.operations.remote.code import CodePush, code_to_push, push_code, remedy
from pointgit.operations.remote.fetch import Access, OpenRemote, Receiver, families_named, naming_branches
from pointgit.operations.remote.publish import Publisher
from pointgit.operations.rewrite.scan import lacks_author
from pointgit.operations.save.session import Identity, PathLike, identify, looking
from pointgit.sessions import watched
from pointgit.store.branches import DIVERGED, HEADS, IMPORTED, meant_for

if TYPE_CHECKING:
    from pointgit.operations.follow import Chosen

_BY_BUNDLE = "to carry the Points in a file instead: point push points.bundle"
_SET_IDENTITY = (
    "some of these Points were saved with no Git identity. If that is the cause: "
    "git config user.name NAME && git config user.email ADDRESS, and the next push puts it on them"
)


class Pushed(NamedTuple):
    """Say what a push did, or in a dry run would do."""

    remote: str
    dry_run: bool
    points: Sequence[Point]
    """What was new to the remote, oldest first."""
    branches: Mapping[str, str]
    """For each local branch that the remote now contains, the remote branch that holds its tip."""
    removed: Sequence[str]
    """The remote's diverged branches that a join has made needless."""
    refused: Mapping[str, str]
    """The remote's words for each ref that it would not take."""
    code: CodePush | None
    deleted: Sequence[str] = ()
    """The remote's branches that were deleted on request."""
    accepted: Sequence[Chosen] = ()
    """The drafts that went onto a branch first, because their code is in the history."""
    held_back: Sequence[Chosen] = ()
    """The drafts that stayed private, though their code may be there."""

    @property
    def published(self) -> bool:
        return not self.dry_run and not self.refused

    @property
    def is_bundle(self) -> bool:
        return remotes.is_bundle(self.remote)

    @property
    def diverged(self) -> bool:
        """Tell whether a tip went to a diverged branch of the remote, in place of its own."""
        return any(held != name and held.startswith(DIVERGED) for name, held in self.branches.items())

    @property
    def sessions(self) -> list[dict[str, Any]]:
        """List the Sessions that `points` come from, each with its `id`, `agent` and `titles`."""
        titles: dict[tuple[Any, Any], dict[str, None]] = {}
        for point in self.points:
            source = point.manifest["source"]
            titles.setdefault((source.get("session"), source.get("agent")), {})[point.title] = None
        return [{"id": id, "agent": agent, "titles": list(each)} for (id, agent), each in titles.items()]


def push(
    project: Project,
    sessions: Sequence[Identity],
    access: Access,
    branches: Sequence[str] = (),
    *,
    all: bool = False,
    dry_run: bool = False,
    code: bool = False,
    code_branch: str | None = None,
    transcript: PathLike | None = None,
    delete: str | None = None,
    force: bool = False,
    code_tips: Sequence[str] | None = None,
) -> Pushed:
    """Publish the named branches, or else the branch of `sessions` or of `transcript`'s Session.

    First accept the drafts whose code is in the history of `code_tips`, by default HEAD.
    If the code or any branch is refused, raise `Incomplete` once the rest is published.
    With `delete`, remove that branch from the remote instead.
    """
    project.note_token(access.token)
    if force and delete is None:
        raise PointError("usage", "a push never overwrites anything", "-f goes only with --delete")
    if delete is not None and (branches or all or code or code_branch):
        raise PointError(
            "usage", "--delete goes with nothing to publish", "point push REMOTE --delete BRANCH"
        )
    git, remote = project.git, remotes.resolve(project.git, access.remote, "push")
    if delete is not None:
        with _open_all(git, access, remote) as opened:
            results = _delete(project, opened, remote, delete, force, dry_run)
        result = _combined(remote.display, results)
        if problems := _problems(results):
            raise Incomplete("rejected", problems, "ask whoever runs the remote to allow it", result)
        return result

    planned = code_to_push(git, remote, code_branch) if code or code_branch else None
    own = None if branches or all else _branch_of(project, sessions, transcript)
    families = None if all else {own} if own else families_named(branches)
    accepted, held_back, local = _accept_drafts(project, code_tips, families, dry_run)
    # Private drafts are no mistake, so with those alone a push has simply nothing to send.
    tips = _tips_to_publish(local, own, branches, all, may_be_empty=bool(planned or project.branches.pins()))
    with _open_all(git, access, remote) as opened:
        results = _publish(project, opened, remote, tips, planned, dry_run)
        if _is_refused_for_no_author(project, results, tips) and _give_author(project):
            tips = _tips_to_publish(project.branches.local(), own, branches, all, may_be_empty=True)
            again = zip(results, _publish(project, opened, remote, tips, None, dry_run), strict=True)
            results = [new._replace(points=[*old.points, *new.points], code=old.code) for old, new in again]
    result = _combined(remote.display, results)._replace(accepted=accepted, held_back=held_back)
    if problems := _problems(results):
        hints = [_SET_IDENTITY] if _is_refused_for_no_author(project, results, tips) else []
        raise Incomplete(
            "rejected", problems, "\n".join([*hints, _hint(git, remote, opened[0], result)]), result
        )
    return result


def _accept_drafts(
    project: Project, code_tips: Sequence[str] | None, families: set[str] | None, dry_run: bool
) -> tuple[Sequence[Chosen], Sequence[Chosen], dict[str, str]]:
    """Accept the drafts behind the code. Return them, those in doubt, and the local branches after that."""
    if not (project.branches.pins() or watched.newest_first(project.git)):
        return [], [], project.branches.local()
    # Loading these takes a tenth of a push, which a clone without drafts is spared.
    from pointgit.operations.automatic import save_missed
    from pointgit.operations.follow import accept_behind

    save_missed(project)  # in a dry run too, or that would show less than the push then publishes
    followed, local = accept_behind(project, code_tips, families, dry_run)
    return followed.accepted, followed.doubtful, local


@contextmanager
def _open_all(git: GitRepository, access: Access, remote: remotes.Remote) -> Iterator[list[OpenRemote]]:
    with ExitStack() as stack:
        yield [stack.enter_context(access.open(git, remote, url)) for url in dict.fromkeys(remote.urls)]


def _is_refused_for_no_author(project: Project, results: Sequence[Pushed], tips: Mapping[str, str]) -> bool:
    """Tell whether a host may have refused Points because they were saved with no Git identity."""
    if not any(each.refused and not each.dry_run for each in results):
        return False
    unpublished = dag.newest_first(project.load, tips.values(), project.branches.tracking().values())
    return any(map(lacks_author, unpublished))


def _give_author(project: Project) -> bool:
    """Put the user's name on the unpublished Points that have none. Return False if none changed."""
    name, email = identity("author", project.git.config, project.env)
    if not (name and email):
        return False
    from pointgit.operations.rewrite.state import give_author  # few pushes need it

    return give_author(project, f"{name} <{email}>")


def _publish(
    project: Project,
    opened: Sequence[OpenRemote],
    remote: remotes.Remote,
    tips: Mapping[str, str],
    code: CodePush | None,
    dry_run: bool,
) -> list[Pushed]:
    """Push the code and then the tips to each URL in turn, and return a result for each."""
    publishers = [Publisher(project, each, tips) for each in opened]
    results, sent, where = [], None, remote.display
    try:
        if dry_run or code or len(publishers) > 1:
            for publisher in publishers:
                publisher.rehearse()  # a secret stops the code too, and every URL
        for publisher in publishers:
            where, sent = _shown(publisher.remote, opened, remote), None
            sent = code and push_code(project, publisher.remote, remote, code, dry_run)
            if not dry_run:
                publisher.publish()
            results.append(
                Pushed(where, dry_run, *publisher.accepted(), publisher.removed, publisher.refused, sent)
            )
    except PointError as error:
        hint = f"{error.hint}\n{_BY_BUNDLE}" if error.kind == "auth" else error.hint
        if not (results or sent):
            raise PointError(error.kind, error.message, hint) from None
        results.append(Pushed(where, dry_run, [], {}, [], dict.fromkeys(tips, error.message), sent))
        message = "\n".join([error.message, *_about_the_code(results[-1])])
        raise Incomplete(error.kind, message, hint, _combined(remote.display, results)) from None
    return results


def _delete(
    project: Project,
    opened: Sequence[OpenRemote],
    remote: remotes.Remote,
    name: str,
    force: bool,
    dry_run: bool,
) -> list[Pushed]:
    """Delete a branch with its diverged tips, or one such tip. Every URL is asked before any is changed."""
    (branch,), name = families_named([name]), remotes.redact(name)
    doomed, known = [], set[str]()
    for each in opened:
        if not each.tracking:
            raise PointError("usage", "a bundle has no branches to delete", "delete the file")
        receiver = Receiver(project, each)
        held = receiver.receive(lambda _: True)
        known.update(held)
        tips = {other: id for other, id in held.items() if name in (other, meant_for(other))}
        if each.prefix != HEADS and not all(map(receiver.has, tips.values())):
            message = f"{each.prefix}{branch} may be code, since it is no sound Point Branch"
            raise PointError("conflict", message, "delete it with git push --delete")
        others = [id for other, id in held.items() if other not in tips and receiver.has(id)]
        if not force and dag.contained(project.load, others, tips.values()) != set(tips.values()):
            message = f"{name} holds Points that no other branch on {_shown(each, opened, remote)} has"
            raise PointError(
                "conflict",
                message,
                f"to delete it all the same: point push {remote.display} --delete {name} -f",
            )
        doomed.append(tips)
    if not any(doomed):
        hint = naming_branches(known, "it has no Point Branches")
        raise PointError("revision", f"{remote.display} has no branch {name}", hint)
    results = []
    for each, tips in zip(opened, doomed, strict=True):
        refused = {} if dry_run else _delete_tips(project, each, tips)
        deleted = [other for other in tips if other not in refused]
        results.append(Pushed(_shown(each, opened, remote), dry_run, [], {}, [], refused, None, deleted))
    return results


def _delete_tips(project: Project, remote: OpenRemote, tips: Mapping[str, str]) -> dict[str, str]:
    """Delete the remote's branches if they still hold these tips, and return its refusals."""

    def plan(advertised: dict[str, str]) -> dict[str, None]:
        if any(advertised.get(remote.prefix + name, tip) != tip for name, tip in tips.items()):
            raise PointError("busy", "the branch moved while this command ran", "point fetch, and look again")
        return {remote.prefix + name: None for name in tips}

    answers = remote.link.push(plan, haves_prefix=remote.prefix)
    refused = {name: str(refusal) for name in tips if (refusal := answers[remote.prefix + name])}
    for name, id in remote.tracked(project).items():
        if name in tips and name not in refused:
            project.branches.move(f"{remote.tracking}{name}", id, None)
    return refused


def _shown(one: OpenRemote, opened: Sequence[OpenRemote], remote: remotes.Remote) -> str:
    """Name a remote in messages, by its URL if it has several."""
    return one.link.where if len(opened) > 1 else remote.display


def _problems(results: Sequence[Pushed]) -> str:
    """Say what each URL refused. The text is empty if all went well."""
    lines = []
    for result in results:
        lines += [f"{result.remote} refused {name}: {reason}" for name, reason in result.refused.items()]
        if result.refused or (result.code and result.code.refused):
            lines += _about_the_code(result)
    return "\n".join(lines)


def _about_the_code(result: Pushed) -> Iterator[str]:
    if code := result.code:
        place = f"{code.branch} on {result.remote}"
        if code.refused:
            verb = "would not be" if result.dry_run else "was not"
            yield f"commit {short(code.commit)} {verb} pushed to {place}: {code.refused}"
        elif not result.dry_run:
            yield f"the code went: commit {short(code.commit)} was pushed to {place}, without its context"


def _hint(git: GitRepository, remote: remotes.Remote, to: OpenRemote, result: Pushed) -> str:
    """Say what to do about a refusal of the code or of a branch."""
    if result.code and not result.refused:
        hint = f"for the code, {remedy(git, result.remote, result.code)}"
        return f"the context is published; {hint}" if result.branches and not result.dry_run else hint
    lines = ["your Points are safe here; mend that and push again"]
    if to.prefix == HEADS:
        setting = f"git config remote.{remote.configured or 'NAME'}.pointRefs refs/heads/points/"
        lines.append(
            "if the host takes only branches, keep Points among them, where everyone sees them listed:"
        )
        lines.append(f"  {setting}, or set POINT_REFS=refs/heads/points/")
    return "\n".join([*lines, _BY_BUNDLE])


def _combined(remote: str, results: Sequence[Pushed]) -> Pushed:
    """Make one result for a remote's URLs. A Point has left if any took it, and one refusal counts."""
    points = {point.id: point for each in results for point in each.points}
    branches = {
        name: next((each.branches[name] for each in results if each.branches[name] != name), name)
        for name in results[0].branches
        if all(name in each.branches for each in results)
    }
    codes = [each.code for each in results if each.code]
    code = max(codes, key=lambda code: (bool(code.refused), code.new), default=None)
    return Pushed(
        remote,
        results[0].dry_run,
        sorted(points.values(), key=lambda point: (point.generation, point.id)),
        branches,
        sorted({name for each in results for name in each.removed}),
        {name: reason for each in results for name, reason in each.refused.items()},
        code and code._replace(hook_output="".join(each.hook_output for each in codes)),
        sorted({name for each in results for name in each.deleted}),
    )


def _tips_to_publish(
    local: Mapping[str, str], own: str | None, named: Sequence[str], all: bool, may_be_empty: bool
) -> dict[str, str]:
    """Return the branches and their diverged tips, each branch before its own."""
    known = set(map(meant_for, local))
    chosen = families_named(named) | (known - {IMPORTED} if all else set())
    if own == IMPORTED:
        raise PointError("conflict", f"{own} is published only by name", f"point push REMOTE {own}")
    if own:
        chosen = {own} & known if may_be_empty else {own}
    if missing := sorted(chosen - known):
        start = "save one with point stash, or get the remote's with point fetch"
        hint = naming_branches(local, start) if named else start
        raise PointError("revision", f"the branch {missing[0]} has no Points here to publish", hint)
    names = sorted(
        (name for name in local if meant_for(name) in chosen), key=lambda name: name != meant_for(name)
    )
    return {name: local[name] for name in names}


def _branch_of(project: Project, sessions: Sequence[Identity], transcript: PathLike | None) -> str:
    """Return the Point Branch that all of these Sessions are on."""
    found = [looking(project, identify(project, each, transcript)) for each in sessions]
    branches = {session.state.branch for session in found}
    if len(branches) > 1:
        listed = ", ".join(sorted(branch or "none (detached)" for branch in branches))
        message = f"the Sessions that were opened here are on different branches: {listed}"
        raise PointError("conflict", message, "call session.push(), or name the branches")
    if (branch := branches.pop()) is None:
        tips = " ".join(map(short, found[0].tips))
        hint = f"name one: point resume {tips} --branch NAME, then point push"
        raise PointError("conflict", "this Session is detached, so it has no branch to publish", hint)
    return branch
