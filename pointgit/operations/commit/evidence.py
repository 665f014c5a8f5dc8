"""Find the commits that a Session's own calls made, from its transcript and the reflogs.

Nothing runs at the commit itself, so this works where Git's hooks are off. A commit counts if Git logged it
as a new commit and no replay, and one of these holds:

1. The call printed its id.
2. A quiet `git commit` succeeded, names its title, and ran when it was made.
3. A quiet `git commit` takes its message from elsewhere, and ran when it was made.

Where more commits fit quiet calls than there are such calls, one may be a person's, and none counts.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.adapters.interface import Entry, Transcript
from pointgit.git import reflog
from pointgit.git.repository import GitRepository, git_dirs
from pointgit.model import dag
from pointgit.model.events import Event, is_request
from pointgit.model.links.edits import commands_of
from pointgit.model.links.shell import CommitCall, commit_calls
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import (
    newest_point,
)

_NEW_COMMIT = re.compile(r"commit(?: \((?:initial|amend|merge)\))?: (?!Revert \")(.*)")
_MESSAGE_ELSEWHERE = (
    r"--no-edit|--file|--fixup|--reuse-message|\s-\w*F|commit\b.*\s-C"
    r"""|(?:-\w*m|--message=?)\s*\\?"?[$`](?!\(cat <<)"""
)
_MADE_NONE = r"nothing to commit|no changes added to commit|nothing added to commit|Changes to be committed"
_SHOWS_REVERT = r'[0-9a-f]{7}\] Revert "'
_ONLY_MENTIONS = (
    r"""(?:^|[\n;&|(])\s*(?:echo|printf|grep|rg)\s(?:'[^']*'|"[^"]*"|[^\n;&|'"])*|\scommit\s+--dry-run"""
)
_POINTS_IN_A_TURN = 10
_CLOCK_TICK = 0.01


class _Made(NamedTuple):
    """Describe a commit as a reflog does."""

    id: str
    title: str
    time: int


def own_commits(project: Project, transcript: Transcript, unsaved: Sequence[Entry]) -> list[tuple[str, str]]:
    """Find the commits that the `unsaved` turns made. Give the key of each call's result, and its commit."""
    keys, events = [entry.key for entry in unsaved], [entry.event for entry in unsaved]
    if events and not is_request(events[0]):
        earlier = _saved_part_of_turn(project, transcript)
        keys, events = [*(str(event.get("id")) for event in earlier), *keys], [*earlier, *events]
    if not (calls := commit_calls(events)):
        return []
    git = project.git
    made = sorted(_new_commits(git), key=lambda commit: commit.time)
    found = {c.id: call for call in reversed(calls) for c in made if call.ids and call.made(*c, c.time)}
    quiet = _maybe_quiet(calls, events)
    for titled in (True, False):
        left = [commit for commit in made if commit.id not in found]
        found |= _pair(git, [call for call in quiet if titled or call not in found.values()], left, titled)
    ordered = sorted((commit.id for commit in made if commit.id in found), key=lambda id: found[id].result)
    return [(keys[found[id].result - 1], id) for id in dict.fromkeys(ordered) if id in git.objects]


def _maybe_quiet(calls: Sequence[CommitCall], events: Sequence[Event]) -> list[CommitCall]:
    """Select the successful calls that may have committed quietly, each with its command as `text`."""
    found = []
    for call in calls:
        result = events[call.result - 1]
        command = "\n".join(commands_of(result) or commands_of(events[call.call - 1]))
        commits = re.findall(r"\bgit\b[^\n;&|]*?\scommit\b", re.sub(_ONLY_MENTIONS, "", command))
        output = str(result.get("content"))
        has_more = len(commits) > len(call.ids) + len(re.findall(_SHOWS_REVERT, output))
        if has_more and not result.get("is_error") and not re.search(_MADE_NONE, output):
            found.append(call._replace(text=command))
    return found


def _pair(
    git: GitRepository, calls: Sequence[CommitCall], made: Sequence[_Made], titled: bool
) -> dict[str, CommitCall]:
    """Pair quiet calls and commits in order: by their titles, or else by time alone."""

    def fits(call: CommitCall, commit: _Made, exactly: bool) -> bool:
        if not (call.start and call.end and int(call.start) <= commit.time <= call.end):
            return False
        if not (_names(call.text, commit.title) if titled else re.search(_MESSAGE_ELSEWHERE, call.text)):
            return False
        written = _written_at(git, commit.id) if exactly else None
        return written is None or call.start - _CLOCK_TICK <= written <= call.end + _CLOCK_TICK

    groups: dict[str, list[_Made]] = {}
    for commit in made:
        if any(fits(call, commit, False) for call in calls):
            groups.setdefault(commit.title if titled else "", []).append(commit)
    found: dict[str, CommitCall] = {}
    for group in groups.values():
        exactly = not titled or len(group) > 1
        commits = [commit for commit in group if any(fits(call, commit, exactly) for call in calls)]
        makers = [call for call in calls if any(fits(call, commit, exactly) for commit in commits)]
        for commit in commits if len(commits) <= len(makers) else ():
            if maker := next((call for call in makers if fits(call, commit, exactly)), None):
                found[commit.id] = maker
                makers.remove(maker)
    return found


def _written_at(git: GitRepository, id: str) -> float | None:
    """Return when a loose object was written, which is more exact than the reflog's whole seconds."""
    try:
        return (git.objects.path / id[:2] / id[2:]).stat().st_mtime
    except FileNotFoundError:
        return None


def _names(command: str, title: str) -> bool:
    """Tell whether a whole quoted text, line or word of the command is this title, however it is escaped."""
    words = r"\W*".join(map(re.escape, re.findall(r"\w+", title) or [title]))
    opening, closing = r"""(?:["'\n]|\\n|-\w*m\s*|--message[=\s]\s*)""", r"""(?:["'\n;&|>]|\\n|\s-|\s\d>|$)"""
    return bool(title) and bool(re.search(rf"{opening}[^\w\n]*{words}[^\w\n]*?{closing}", command))


def _saved_part_of_turn(project: Project, transcript: Transcript) -> list[Event]:
    """Return the events of a turn that a save has cut in two, as far as they are in Points already."""
    events: list[Event] = []
    newest = newest_point(project, transcript.session)
    for point in islice(dag.readable_history(project.load, [newest.id] if newest else []), _POINTS_IN_A_TURN):
        if newest and point.manifest["source"].get("session") == newest.manifest["source"].get("session"):
            events[:0] = point.events
            if starts := [at for at, event in enumerate(events) if is_request(event)]:
                return events[starts[-1] :]
    return events


def _new_commits(git: GitRepository) -> Iterator[_Made]:
    """List the latest commits of every worktree that are no replay. With no reflog, that is HEAD at most."""
    if reflog.position(git) is None and (head := git.refs.head().commit):
        commit = git.objects.commit(head)
        if logged := _NEW_COMMIT.match(f"commit: {commit.message}"):
            yield _Made(head, logged[1], commit.author.time)
    for git_dir in git_dirs(git):
        rebasing = False
        for entry in reflog.latest(git_dir):
            if step := re.match(r"(?:rebase|pull)[^:]* \((start|finish|abort)\)", entry.message):
                rebasing = step[1] == "start"
            elif entry.message.startswith("checkout: "):
                rebasing = False  # after `git rebase --quit`
            elif not rebasing and (logged := _NEW_COMMIT.match(entry.message)):
                yield _Made(entry.new, logged[1], entry.time)
