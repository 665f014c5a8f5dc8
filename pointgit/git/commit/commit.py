"""Make a code commit as `git commit -m` makes it.

dulwich's commit skips hooks, stores intent-to-add files as empty, leaves a merge half concluded and runs
a garbage collection that destroys data.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pointgit.git import hooks
from pointgit.git.commit import identity
from pointgit.git.commit.content import encoded, final_message, message_for_hooks, signed
from pointgit.git.config import parse_boolean
from pointgit.git.files import rename
from pointgit.git.locks import cleaning_up
from pointgit.git.objects.parsing import DIRECTORY, GITLINK, Signature
from pointgit.git.objects.store import MissingObject
from pointgit.git.refs import Head, HeldHead, is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import Index, read_index, serialized, with_trees
from pointgit.git.worktree.staging import stage_all, stage_paths
from pointgit.model.errors import PointError

_CONCLUDED_REFS = ("AUTO_MERGE", "REVERT_HEAD")
# MERGE_HEAD goes last, so that `_merged_commits` can finish the job after a crash.
_CONCLUDED_FILES = ("MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "MERGE_HEAD")
_LEFT_TO_GIT = {"CHERRY_PICK_HEAD": "a cherry-pick", "MERGE_AUTOSTASH": "a merge that stashed your changes"}


class Committed(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    branch: str | None
    """None when detached."""
    base: str | None
    """HEAD before the commit. None when it was unborn."""
    hook_output: str


class NothingToCommit(PointError):
    """Say that the tree to commit is that of HEAD."""


class _Staged(NamedTuple):
    content: Index
    """What is to be committed."""
    file: Path
    """Where the hooks find that."""
    successor: Path | None
    """The copy that replaces the worktree's index if the commit is made."""
    trees: list[str]
    """The root trees of the index copies, which are needed after the commit even if it does not hold them."""


class _Hooks:
    def __init__(self, git: GitRepository, env: dict[str, str], skip: Callable[[Path], bool] | None) -> None:
        self._git = git
        self._skip = skip
        self.env = env
        self.output = ""

    def tell(self, name: str, *args: str, stdin: str = "") -> hooks.HookResult | None:
        result = hooks.run(self._git, name, args, os.fsencode(stdin), self.env, self._skip)
        self.output += result.output if result else ""
        return result

    def ask(self, name: str, *args: str, stdin: str = "") -> bool:
        """Run a hook that may refuse. False if there is none."""
        result = self.tell(name, *args, stdin=stdin)
        if result and result.status:
            raise PointError(
                "commit",
                f"the {name} hook refused the commit (exit status {result.status})\n{self.output}".rstrip(),
                "mend what it reports, and commit again",
            )
        return result is not None


def commit(
    git: GitRepository,
    message: str,
    *,
    all: bool = False,
    paths: Sequence[str | os.PathLike[str]] = (),
    author: str | None = None,
    before_write: Callable[[str, str], None] | None = None,
    skip_hook: Callable[[Path], bool] | None = None,
    hook_env: Mapping[str, str] | None = None,
) -> Committed:
    """Commit what is staged, or with `all` every change to a tracked file, or only `paths`.

    `before_write` gets the id and the tree once nothing else can refuse them. If it raises, nothing changes.
    """
    if git.worktree is None:
        raise PointError("commit", "there is no worktree to commit from", "run this in a checkout")
    if all and paths:
        raise PointError("usage", "-a and paths exclude each other", "give one or the other")
    writer, committer = identity.signatures(git, author)
    run = _Hooks(git, {**_author_variables(writer), "GIT_EDITOR": ":", **(hook_env or {})}, skip_hook)
    with git.files.lock(git.git_dir / "point" / "commit.guard"):
        git.locks.recover()
        git.objects.sweep()
        head = git.refs.head()
        ref = _ref_of(git, head)
        merged = _merged_commits(git, head.commit)
        if merged and paths:
            raise PointError("commit", "a merge cannot be committed in part", "use -a, or stage the files")
        parents = (head.commit, *merged) if head.commit else ()
        with _staging(git, git.worktree, head.commit, all, paths) as staged:
            run.env["GIT_INDEX_FILE"] = str(staged.file)
            tree = _tree(git, staged.content, parents)
            if run.ask("pre-commit"):
                tree = _tree(git, read_index(git, staged.file), parents)
            text = _message(git, message, run)
            id = _write_commit(git, tree, parents, writer, committer, text)
            run.env["GIT_INDEX_FILE"] = str(git.index_file)
            update = f"{head.commit or '0' * len(id)} {id} {ref}\n"
            with _transaction(git, head, ref, update, run) as held:
                trees = [*staged.trees, *_new_trees(git, tree, parents)]
                if before_write:
                    before_write(id, tree)
                # The index goes first: after a crash the changes are then staged, and not half committed.
                if staged.successor:
                    rename(staged.successor, git.index_file)
                reason = _reflog_message(git, parents, text)
                if not git.objects.anchor(id, partial(held.move, head.commit, id, committer, reason), trees):
                    raise _head_moved()
        _conclude(git)
    if staged.successor:
        run.tell("post-index-change", "0", "0")
    run.tell("reference-transaction", "committed", stdin=update)
    run.tell("post-commit")
    return Committed(id, tree, parents, head.branch, head.commit, run.output)


def _author_variables(author: Signature) -> dict[str, str]:
    name, email = identity.parse(author.person)
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{author.date}"}


def _ref_of(git: GitRepository, head: Head) -> str:
    if head.branch is None and not (git.git_dir / "HEAD").is_symlink():
        return "HEAD"
    ref = f"refs/heads/{head.branch}"
    if git.refs.target("HEAD") != ref:
        raise PointError("unsupported", "HEAD does not name a branch directly", "commit with git")
    if not is_valid_name(ref) or (head.commit is None and git.refs.clash(ref)):
        raise PointError("name", f"{ref!r} cannot be created", "switch to another branch")
    return ref


@contextmanager
def _staging(
    git: GitRepository, top: Path, base: str | None, all: bool, paths: Sequence[str | os.PathLike[str]]
) -> Iterator[_Staged]:
    """Stage what is to be committed. As in Git, hooks get the real index only if nothing is added to it."""
    with ExitStack() as held:
        held.enter_context(git.locks.hold(git.index_file))
        _remove_index_copies(git)
        index = read_index(git)
        if not (all or paths):
            held.close()
            yield _Staged(index, git.index_file, None, [])
            return
        held.enter_context(cleaning_up(partial(_remove_index_copies, git)))
        held.callback(git.objects.release_large_blobs)
        whole, part = (
            stage_paths(git, top, index, paths, base) if paths else (stage_all(git, top, index), None)
        )
        whole = with_trees(git, whole)
        successor = _index_copy(git, whole)
        shown = _index_copy(git, part) if part else successor
        yield _Staged(part or whole, shown, successor, [whole.trees[b""]])


def _tree(git: GitRepository, index: Index, parents: tuple[str, ...]) -> str:
    tree = with_trees(git, index).trees[b""]
    before = git.objects.commit(parents[0]).tree if parents else git.objects.hash("tree", b"")
    if tree == before and len(parents) < 2:
        raise NothingToCommit(
            "commit", "nothing to commit", "name the files to commit, or use -a for tracked ones"
        )
    return tree


def _new_trees(git: GitRepository, tree: str, parents: tuple[str, ...]) -> list[str]:
    """Return the trees that differ from the first parent's, and refuse if one names an object that is gone.

    `git gc` does not know the copies of the index, so it may have pruned what a hook staged there.
    """
    objects, found = git.objects, []
    is_partial = any(name == "promisor" for _, name, _ in git.config.section("remote"))
    waiting = [(tree, objects.commit(parents[0]).tree if parents else None)]
    try:
        while waiting:
            new, old = waiting.pop()
            found.append(new)
            before = {entry.name: entry for entry in (objects.tree(old) if old else ())}
            for entry in set(objects.tree(new)) - set(before.values()):
                if entry.mode == DIRECTORY:
                    was = before.get(entry.name)
                    waiting.append((entry.id, was.id if was and was.mode == DIRECTORY else None))
                elif entry.mode != GITLINK and not is_partial and entry.id not in objects:
                    raise MissingObject(entry.id)
    except MissingObject as error:
        if not (is_partial or git.config.get("extensions.partialClone")):
            raise PointError(
                "commit", f"nothing was committed: {error}", "git reset, and stage again"
            ) from None
    return found


def _message(git: GitRepository, message: str, run: _Hooks) -> bytes:
    file = git.git_dir / "COMMIT_EDITMSG"
    with git.files.open(file) as opened:
        opened.truncate(0)
        opened.write(message_for_hooks(message, git.config))
    shown = ".git/COMMIT_EDITMSG" if git.worktree and git.worktree / ".git" == git.git_dir else str(file)
    run.ask("prepare-commit-msg", shown, "message")
    run.ask("commit-msg", shown)
    return final_message(file.read_bytes(), git.config)


def _write_commit(
    git: GitRepository,
    tree: str,
    parents: tuple[str, ...],
    author: Signature,
    committer: Signature,
    message: bytes,
) -> str:
    headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    headers += [f"author {author.line}", f"committer {committer.line}"]
    content = encoded(headers, message, git.config)
    if git.config.boolean("commit.gpgSign"):
        content = signed(git, content, committer.person)
    return git.objects.write("commit", content)


@contextmanager
def _transaction(git: GitRepository, head: Head, ref: str, update: str, run: _Hooks) -> Iterator[HeldHead]:
    """Hold HEAD and its branch where the commit found them."""
    setting = git.config.get("core.logAllRefUpdates") or "true"
    start_logs = setting.lower() == "always" or parse_boolean(setting, "core.logAllRefUpdates")
    with git.refs.holding_head(ref, start_logs=start_logs) as held:
        if git.refs.head() != head:
            raise _head_moved()
        try:
            run.ask("reference-transaction", "prepared", stdin=update)
            yield held
        except BaseException:
            run.tell("reference-transaction", "aborted", stdin=update)
            raise


def _head_moved() -> PointError:
    return PointError("commit", "HEAD moved while the commit was being made", "commit again")


def _reflog_message(git: GitRepository, parents: tuple[str, ...], message: bytes) -> str:
    action = (
        git.env.get("GIT_REFLOG_ACTION") or ("commit (initial)", "commit", "commit (merge)")[len(parents)]
    )
    return f"{action}: " + os.fsdecode(message.partition(b"\n")[0])


def _index_copy(git: GitRepository, index: Index) -> Path:
    """Write an index under a new name, since a killed commit's hook may still be writing to its own."""
    path = git.index_file.with_name(f"{git.index_file.name}.point-{os.urandom(4).hex()}")
    git.files.replace(path, serialized(git, index))
    return path


def _remove_index_copies(git: GitRepository) -> None:
    for name in os.listdir(git.index_file.parent):
        if name.startswith(f"{git.index_file.name}.point-"):
            git.index_file.with_name(name).unlink(missing_ok=True)


def _merged_commits(git: GitRepository, base: str | None) -> list[str]:
    """Return the parents that the next commit has besides `base`."""
    for name, operation in _LEFT_TO_GIT.items():
        if git.refs.is_set(name):
            raise _refusal(operation)
    if _read(git, "MERGE_RR"):
        raise _refusal("a conflict whose resolution rerere has to record")
    if git.refs.is_set("REVERT_HEAD") and _read(git, "sequencer/todo"):
        raise _refusal("a series of reverts")
    others = _read(git, "MERGE_HEAD").split()
    if not (others and base):
        return []
    if git.objects.read(others[0])[0] == "tag":
        raise _refusal("the merge of a tag")  # Git copies a signed one into the commit
    if len(others) > 1:
        raise _refusal("a merge of several branches")  # Git leaves out those that another contains
    if others[0] in git.objects.commit(base).parents:
        _conclude(git)
        return []
    return others


def _conclude(git: GitRepository) -> None:
    for name in _CONCLUDED_REFS:
        git.refs.unset(name)
    for name in _CONCLUDED_FILES:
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
