"""The unfinished operation, if any, that a commit concludes."""

from __future__ import annotations

from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

# MERGE_HEAD goes last, so that `merged_commits` can finish the job after a crash.
_CONCLUDED = ("MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "AUTO_MERGE", "REVERT_HEAD", "MERGE_HEAD")
_LEFT_TO_GIT = {
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "MERGE_AUTOSTASH": "a merge that stashed your changes",
    "MERGE_RR": "a conflict whose resolution rerere has to record",
}


def merged_commits(git: GitRepository, base: str | None) -> list[str]:
    """The parents that the next commit has besides `base`."""
    for name, operation in _LEFT_TO_GIT.items():
        if _read(git, name):
            raise _refusal(operation)
    if _read(git, "REVERT_HEAD") and _read(git, "sequencer/todo"):
        raise _refusal("a series of reverts")
    others = _read(git, "MERGE_HEAD").split()
    if not (others and base):
        return []
    if git.objects.read(others[0])[0] == "tag":
        raise _refusal("the merge of a tag")  # Git copies a signed one into the commit
    if len(others) > 1:
        raise _refusal("a merge of several branches")  # Git leaves out those that another contains
    if others[0] in git.objects.commit(base).parents:
        conclude(git)
        return []
    return others


def conclude(git: GitRepository) -> None:
    for name in _CONCLUDED:
        (git.git_dir / name).unlink(missing_ok=True)


def _read(git: GitRepository, name: str) -> str:
    path = git.git_dir / name
    return path.read_text("latin-1") if path.exists() else ""


def _refusal(operation: str) -> PointError:
    return PointError(
        "unsupported",
        f"only git can conclude {operation}",
        "git commit, and then: point stash --commit HEAD",
    )
