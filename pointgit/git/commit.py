"""Make a code commit as `git commit -m` does: stage, run the hooks, tidy the message, sign, and move HEAD.

dulwich's commit skips hooks, stores intent-to-add files as empty, leaves a merge half concluded and runs
a garbage collection that destroys data.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pointgit import system
from pointgit.git import hooks
from pointgit.git.config import Config, expand_home, parse_boolean, parse_person, signatures
from pointgit.git.files import cleaning_up, rename
from pointgit.git.objects.reading import DIRECTORY, GITLINK, Signature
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

_CLEANUP_MODES = ("default", "whitespace", "scissors", "strip", "verbatim")
_SCISSORS = b" ------------------------ >8 ------------------------"
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_SIGNERS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_SIGNING_HINT = "correct user.signingKey and the gpg.* settings, or turn commit.gpgSign off"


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
    """Run the hooks of one commit, and collect what they print."""

    def __init__(self, git: GitRepository, env: dict[str, str], skip: Callable[[Path], bool] | None) -> None:
        self._git = git
        self._skip = skip
        self.env = env
        self.output = ""

    def tell(self, name: str, *args: str, stdin: str = "") -> hooks.HookResult | None:
        """Run a hook whose exit status changes nothing."""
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
    writer, committer = signatures(git.config, git.env, author)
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
            tree = _tree_to_commit(git, staged.content, parents)
            if run.ask("pre-commit"):
                tree = _tree_to_commit(git, read_index(git, staged.file), parents)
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
    name, email = parse_person(author.person)
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{author.date}"}


def _ref_of(git: GitRepository, head: Head) -> str:
    """Return the ref that a commit moves: HEAD's branch, or HEAD itself."""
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


def _tree_to_commit(git: GitRepository, index: Index, parents: tuple[str, ...]) -> str:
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
    """Let the hooks change or refuse a message, and return it as the commit will hold it."""
    file = git.git_dir / "COMMIT_EDITMSG"
    with git.files.open(file) as opened:
        opened.truncate(0)
        opened.write(_message_for_hooks(message, git.config))
    shown = ".git/COMMIT_EDITMSG" if git.worktree and git.worktree / ".git" == git.git_dir else str(file)
    run.ask("prepare-commit-msg", shown, "message")
    run.ask("commit-msg", shown)
    return _final_message(file.read_bytes(), git.config)


def _message_for_hooks(message: str, config: Config) -> bytes:
    text = os.fsencode(message)
    return (
        text.removesuffix(b"\n") + b"\n" if _cleanup_mode(config) == "verbatim" else _tidy(text.split(b"\n"))
    )


def _final_message(text: bytes, config: Config) -> bytes:
    """Return the message that the commit holds, given what the hooks left."""
    comment = os.fsencode(config.get("core.commentString") or config.get("core.commentChar") or "#")
    lines = text.split(b"\n")
    if comment + _SCISSORS in lines and config.boolean("commit.verbose"):
        lines[lines.index(comment + _SCISSORS) :] = [b""]
    if _cleanup_mode(config) == "strip":
        lines = [line for line in lines if not line.startswith(comment)]
    if all(not line.strip() or line.startswith(b"Signed-off-by: ") for line in lines):
        raise PointError("commit", "the commit message is empty", "give one with -m")
    if b"\0" in text:
        raise PointError("commit", "the commit message holds a NUL byte", "remove it")
    return b"\n".join(lines) if _cleanup_mode(config) == "verbatim" else _tidy(lines)


def _cleanup_mode(config: Config) -> str:
    mode = config.get("commit.cleanup") or "default"
    if mode not in _CLEANUP_MODES:
        raise PointError("config", f"bad value for commit.cleanup: {mode!r}", "correct that setting")
    return mode


def _tidy(lines: list[bytes]) -> bytes:
    """Remove spaces at the ends of lines, and all blank lines but single ones between others."""
    kept: list[bytes] = []
    for line in (line.rstrip(b" \t\r") for line in lines):
        if line or (kept and kept[-1]):
            kept.append(line)
    return b"\n".join(kept).rstrip(b"\n") + b"\n" * bool(kept)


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
    content = _encoded(headers, message, git.config)
    if git.config.boolean("commit.gpgSign"):
        content = _signed(git, content, committer.person)
    return git.objects.write("commit", content)


def _encoded(headers: list[str], message: bytes, config: Config) -> bytes:
    """Encode a whole commit. Where it should be UTF-8, Git takes a stray byte for Latin-1."""
    encoding = config.get("i18n.commitEncoding") or "utf8"
    is_utf8 = encoding.lower() in ("utf8", "utf-8")
    content = os.fsencode("\n".join(headers + [f"encoding {encoding}"] * (not is_utf8))) + b"\n\n" + message
    return content.decode(errors="surrogateescape").translate(_AS_LATIN_1).encode() if is_utf8 else content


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
            raise _left_to_git(operation)
    if _state_file(git, "MERGE_RR"):
        raise _left_to_git("a conflict whose resolution rerere has to record")
    if git.refs.is_set("REVERT_HEAD") and _state_file(git, "sequencer/todo"):
        raise _left_to_git("a series of reverts")
    others = _state_file(git, "MERGE_HEAD").split()
    if not (others and base):
        return []
    if git.objects.read(others[0])[0] == "tag":
        raise _left_to_git("the merge of a tag")  # Git copies a signed one into the commit
    if len(others) > 1:
        raise _left_to_git("a merge of several branches")  # Git leaves out those that another contains
    if others[0] in git.objects.commit(base).parents:
        _conclude(git)
        return []
    return others


def _conclude(git: GitRepository) -> None:
    """Remove the marks of the merge or revert that a commit has finished."""
    for name in _CONCLUDED_REFS:
        git.refs.unset(name)
    for name in _CONCLUDED_FILES:
        (git.git_dir / name).unlink(missing_ok=True)


def _state_file(git: GitRepository, name: str) -> str:
    """Read one of the files in which Git keeps an unfinished operation."""
    path = git.git_dir / name
    return path.read_text("latin-1") if path.exists() else ""


def _left_to_git(operation: str) -> PointError:
    return PointError(
        "unsupported",
        f"only git can conclude {operation}",
        "git commit, and then: point stash --commit HEAD",
    )


def _signed(git: GitRepository, commit: bytes, committer: str) -> bytes:
    """Add a signature to a commit. `committer` is `Name <address>`, the default key."""
    format = git.config.get("gpg.format") or "openpgp"
    if format not in _SIGNERS:
        raise PointError("config", f"bad value for gpg.format: {format!r}", "use openpgp, x509 or ssh")
    keys = {f"gpg.{format}.program", *(["gpg.program"] if format == "openpgp" else [])}
    named = [setting.value for setting in git.config.settings if setting.key in keys]
    program = expand_home(named[-1], git.env) if named else _SIGNERS[format]
    key = git.config.get("user.signingKey")
    if format == "ssh":
        signature = _ssh_signature(git, program, key or _default_ssh_key(git), commit)
    else:
        signature = _gpg_signature(git, program, key or committer, commit)
    name = b"gpgsig-sha256 " if git.objects.format.name == "sha256" else b"gpgsig "
    headers, _, message = commit.partition(b"\n\n")
    return headers + b"\n" + name + b"\n ".join(signature.splitlines()) + b"\n\n" + message


def _gpg_signature(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    done = hooks.run_program(git, [program, "--status-fd=2", "-bsau", key], payload)
    if done.status or "[GNUPG:] SIG_CREATED " not in done.stderr:
        raise _signing_failure(program, done)
    return done.stdout


def _ssh_signature(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        unsigned, public, signature = (Path(scratch, name) for name in ("commit", "key", "commit.sig"))
        unsigned.write_bytes(payload)
        if key.startswith(("key::", "ssh-")):
            public.write_text(key.removeprefix("key::"), "utf-8")
            options = ["-f", str(public), "-U"]
        else:
            options = ["-f", expand_home(key, git.env)]
        done = hooks.run_program(git, [program, "-Y", "sign", "-n", "git", *options, str(unsigned)])
        if done.status or not signature.exists():
            raise _signing_failure(program, done)
        return signature.read_bytes()


def _default_ssh_key(git: GitRepository) -> str:
    command = git.config.get("gpg.ssh.defaultKeyCommand")
    if not command:
        raise PointError(
            "commit", "commit.gpgSign asks for an SSH signature, but no key is set", _SIGNING_HINT
        )
    done = hooks.run_program(git, system.through_shell(command, (), git.env))
    key = done.stdout.decode(errors="replace").partition("\n")[0]
    if done.status or not key.startswith(("key::", "ssh-")):
        raise _signing_failure("gpg.ssh.defaultKeyCommand", done)
    return key


def _signing_failure(program: str, done: hooks.Finished) -> PointError:
    said = [line for line in done.stderr.splitlines() if not line.startswith("[GNUPG:]")]
    return PointError(
        "commit", "\n".join([f"cannot sign the commit: {program} failed", *said]), _SIGNING_HINT
    )
