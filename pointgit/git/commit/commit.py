"""A code commit, made as `git commit -m` makes it.

dulwich's skips hooks, commits intent-to-add files as empty, leaves a merge half concluded and runs
a garbage collection that destroys data.

Tidying a commit message as `git commit -m` does.

The unfinished operation, if any, that a commit concludes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from pointgit.git import hooks, reflog
from pointgit.git.commit import identity
from pointgit.git.commit.identity import signatures
from pointgit.git.config import Config
from pointgit.git.files import clear_abandoned, locked, sync_directory
from pointgit.git.objects.parsing import Signature
from pointgit.git.refs import Head, is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import Index, read_index
from pointgit.git.worktree.writing import serialized, with_trees
from pointgit.model.errors import PointError

_MODES = ("default", "whitespace", "scissors", "strip", "verbatim")
_SCISSORS = b" ------------------------ >8 ------------------------"
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def for_hooks(message: str, config: Config) -> bytes:
    text = os.fsencode(message)
    return text.removesuffix(b"\n") + b"\n" if _mode(config) == "verbatim" else _tidy(text.split(b"\n"))


def final(text: bytes, config: Config) -> bytes:
    """What the commit holds, given what the hooks left."""
    comment = os.fsencode(config.get("core.commentString") or config.get("core.commentChar") or "#")
    lines = text.split(b"\n")
    if comment + _SCISSORS in lines and config.boolean("commit.verbose"):
        lines[lines.index(comment + _SCISSORS) :] = [b""]
    if _mode(config) == "strip":
        lines = [line for line in lines if not line.startswith(comment)]
    if all(not line.strip() or line.startswith(b"Signed-off-by: ") for line in lines):
        raise PointError("commit", "the commit message is empty", "give one with -m")
    if b"\0" in text:
        raise PointError("commit", "the commit message holds a NUL byte", "remove it")
    return b"\n".join(lines) if _mode(config) == "verbatim" else _tidy(lines)


def encoded(headers: list[str], message: bytes, config: Config) -> bytes:
    """A whole commit. Where it should be UTF-8, Git takes a stray byte for Latin-1."""
    encoding = config.get("i18n.commitEncoding") or "utf8"
    is_utf8 = encoding.lower() in ("utf8", "utf-8")
    content = os.fsencode("\n".join(headers + [f"encoding {encoding}"] * (not is_utf8))) + b"\n\n" + message
    return content.decode(errors="surrogateescape").translate(_AS_LATIN_1).encode() if is_utf8 else content


def _mode(config: Config) -> str:
    mode = config.get("commit.cleanup") or "default"
    if mode not in _MODES:
        raise PointError("config", f"bad value for commit.cleanup: {mode!r}", "correct that setting")
    return mode


def _tidy(lines: list[bytes]) -> bytes:
    """No space at the ends of lines, and blank lines only singly and between others."""
    kept: list[bytes] = []
    for line in (line.rstrip(b" \t\r") for line in lines):
        if line or (kept and kept[-1]):
            kept.append(line)
    return b"\n".join(kept).rstrip(b"\n") + b"\n" * bool(kept)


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
    """The tree is that of HEAD."""


class _Staged(NamedTuple):
    content: Index
    """What is to be committed."""
    file: Path
    """Where the hooks find that."""
    successor: Path | None
    """The draft that replaces the worktree's index if the commit is made."""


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
    writer, committer = signatures(git, author)
    run = _Hooks(git, {**_author_variables(writer), "GIT_EDITOR": ":", **(hook_env or {})}, skip_hook)
    with git.files.lock(git.git_dir / "point" / "commit.guard"):
        head = git.refs.head()
        ref = _ref_of(git, head)
        for name in ("HEAD", ref):
            clear_abandoned(git, _ref_file(git, name))
        merged = merged_commits(git, head.commit)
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
            with _transaction(git, head, ref, update, run):
                if before_write:
                    before_write(id, tree)
                # The index goes first: after a crash the changes are then staged, and not half committed.
                if staged.successor:
                    staged.successor.replace(git.index_file)
                _move(git, ref, head.commit, id, committer, _reflog_message(git, parents, text))
        conclude(git)
    if staged.successor:
        run.tell("post-index-change", "0", "0")
    run.tell("reference-transaction", "committed", stdin=update)
    run.tell("post-commit")
    return Committed(id, tree, parents, head.branch, head.commit, run.output)


def _author_variables(author: Signature) -> dict[str, str]:
    name, email = identity.parse(author.person)
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{author.date}"}


def _ref_of(git: GitRepository, head: Head) -> str:
    file = git.git_dir / "HEAD"
    if head.branch is None and not file.is_symlink():
        return "HEAD"
    ref = f"refs/heads/{head.branch}"
    if file.read_bytes().split() != [b"ref:", os.fsencode(ref)]:
        raise PointError("unsupported", "HEAD does not name a branch directly", "commit with git")
    if not is_valid_name(ref) or (head.commit is None and git.refs.clash(ref)):
        raise PointError("name", f"{ref!r} cannot be created", "switch to another branch")
    return ref


@contextmanager
def _staging(
    git: GitRepository, top: Path, base: str | None, all: bool, paths: Sequence[str | os.PathLike[str]]
) -> Iterator[_Staged]:
    """As in Git, hooks may change the real index only in a commit of what is already staged."""
    with ExitStack() as held:
        held.enter_context(locked(git, git.index_file))
        _remove_drafts(git)
        index = read_index(git)
        if not (all or paths):
            held.close()
            yield _Staged(index, git.index_file, None)
            return
        from pointgit.git.worktree.staging import stage_all, stage_paths

        held.callback(_remove_drafts, git)
        whole, part = (
            stage_paths(git, top, index, paths, base) if paths else (stage_all(git, top, index), None)
        )
        whole = with_trees(git, whole)
        successor = _draft(git, whole)
        yield _Staged(part, _draft(git, part), successor) if part else _Staged(whole, successor, successor)


def _tree(git: GitRepository, index: Index, parents: tuple[str, ...]) -> str:
    tree = with_trees(git, index).trees[b""]
    before = git.objects.commit(parents[0]).tree if parents else git.objects.hash("tree", b"")
    if tree == before and len(parents) < 2:
        raise NothingToCommit(
            "commit", "nothing to commit", "name the files to commit, or use -a for tracked ones"
        )
    return tree


def _message(git: GitRepository, message: str, run: _Hooks) -> bytes:
    file = git.git_dir / "COMMIT_EDITMSG"
    with git.files.open(file) as opened:
        opened.truncate(0)
        opened.write(for_hooks(message, git.config))
    shown = ".git/COMMIT_EDITMSG" if git.worktree and git.worktree / ".git" == git.git_dir else str(file)
    run.ask("prepare-commit-msg", shown, "message")
    run.ask("commit-msg", shown)
    return final(file.read_bytes(), git.config)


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
        from pointgit.git.commit.signing import signed

        content = signed(git, content, committer.person)
    return git.objects.write("commit", content)


@contextmanager
def _transaction(git: GitRepository, head: Head, ref: str, update: str, run: _Hooks) -> Iterator[None]:
    """Hold HEAD and its branch where the commit found them."""
    with ExitStack() as held:
        for name in dict.fromkeys(["HEAD", ref]):
            held.enter_context(locked(git, _ref_file(git, name)))
        if git.refs.head() != head:
            raise PointError("commit", "HEAD moved while the commit was being made", "commit again")
        try:
            run.ask("reference-transaction", "prepared", stdin=update)
            yield
        except BaseException:
            run.tell("reference-transaction", "aborted", stdin=update)
            raise


def _move(git: GitRepository, ref: str, old: str | None, new: str, committer: Signature, reason: str) -> None:
    file = _ref_file(git, ref)
    draft = git.git_dir / "point" / "commit.ref"  # beside the ref, a crash would leave it as a branch
    draft.unlink(missing_ok=True)
    git.files.create(draft, f"{new}\n".encode())

    def move() -> bool:
        for name in dict.fromkeys([ref, "HEAD"]):
            reflog.append(git, name, old, new, committer.line, reason)
        draft.replace(file)
        sync_directory(file.parent)
        return True

    git.objects.anchor(new, move)


def _reflog_message(git: GitRepository, parents: tuple[str, ...], message: bytes) -> str:
    action = (
        git.env.get("GIT_REFLOG_ACTION") or ("commit (initial)", "commit", "commit (merge)")[len(parents)]
    )
    return f"{action}: " + os.fsdecode(message.partition(b"\n")[0])


def _ref_file(git: GitRepository, ref: str) -> Path:
    return (git.git_dir if ref == "HEAD" else git.common_dir) / ref


def _draft(git: GitRepository, index: Index) -> Path:
    """The name is new each time, because a killed commit's hook may still be writing to its own."""
    path = git.index_file.with_name(f"{git.index_file.name}.point-{os.urandom(4).hex()}")
    git.files.replace(path, serialized(git, index))
    return path


def _remove_drafts(git: GitRepository) -> None:
    for name in os.listdir(git.index_file.parent):
        if name.startswith(f"{git.index_file.name}.point-"):
            git.index_file.with_name(name).unlink(missing_ok=True)
