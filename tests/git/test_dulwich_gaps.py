"""Show, on plain dulwich, each fault for which Point keeps code of its own.

Every test passes while the fault is there. When an upgrade makes one fail, delete it together with the code
that its section names. Nothing of Point is used here, and real git gives the right answers.
Code that is kept for its speed has a figure in benchmarks/plain_dulwich.py.
"""

import errno
import io
import os
import stat
import sys
import tracemalloc
import zlib

import pytest
from dulwich import porcelain
from dulwich.bundle import create_bundle_from_repo
from dulwich.client import BundleClient, HTTPUnauthorized, get_credentials_from_store, get_transport_and_path
from dulwich.config import ConfigFile
from dulwich.errors import (
    ChecksumMismatch,
    GitProtocolError,
    HangupException,
    ObjectFormatException,
    RefFormatError,
)
from dulwich.file import FileLocked
from dulwich.ignore import IgnoreFilterManager
from dulwich.object_store import MemoryObjectStore, ObjectStoreGraphWalker
from dulwich.objects import ZERO_SHA, Blob, ShaFile
from dulwich.pack import PackChunkGenerator, UnpackedObject, write_pack_objects
from dulwich.patch import unified_diff_with_algorithm
from dulwich.protocol import pkt_line
from dulwich.repo import Repo as Dulwich
from dulwich.repo import UnsupportedExtension, get_user_identity
from dulwich.worktree import list_worktrees

from servers import USER, Proxy, install_hook, serve
from support import Repo, needs_ref_files, needs_reftable, run

pytestmark = needs_ref_files


@pytest.fixture
def plain(repo):
    """The `repo` fixture, opened by dulwich."""
    with Dulwich(repo.path) as opened:
        yield opened


def reopened(repo, question):
    with Dulwich(repo.path) as opened:
        return question(opened)


def head(repo):
    return repo.git("rev-parse", "HEAD").encode()


def hook(repo, name, body):
    repo.write(f".git/hooks/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)


# git/repository.py


def test_git_dir_in_the_environment_is_ignored(repo, tmp_path, monkeypatch):
    other = Repo.init(tmp_path / "other")
    monkeypatch.setenv("GIT_DIR", str(other.path / ".git"))
    with Dulwich.discover(repo.path) as found:
        assert found.controldir() != repo.git("rev-parse", "--absolute-git-dir")


def test_a_size_with_a_unit_keeps_a_repository_from_opening(repo):
    repo.git("config", "core.bigFileThreshold", "512m")
    with pytest.raises(ValueError):
        Dulwich(repo.path)


def test_a_harmless_extension_is_refused(repo):
    repo.git("config", "core.repositoryFormatVersion", "1")
    repo.git("config", "extensions.partialClone", "origin")
    with pytest.raises(UnsupportedExtension):
        Dulwich(repo.path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
def test_another_users_repository_is_trusted(repo):
    os.chown(repo.path, 12345, 12345)
    assert repo.run_git("status", check=False).returncode
    assert reopened(repo, Dulwich.head)


def test_safe_bare_repository_is_ignored(repo):
    inner = repo.clone(repo.path / "inner", "--bare")
    repo.git("config", "--global", "safe.bareRepository", "explicit")
    assert inner.run_git("log", check=False).returncode
    with Dulwich.discover(inner.path) as found:
        assert found.bare


def test_a_new_repository_ignores_the_default_formats(repo, tmp_path):
    repo.git("config", "--global", "init.defaultObjectFormat", "sha256")
    repo.git("config", "--global", "init.defaultRefFormat", "reftable")
    Dulwich.init(tmp_path / "new", mkdir=True).close()
    assert "[extensions]" not in (tmp_path / "new/.git/config").read_text()


def test_a_linked_worktree_lists_itself_as_the_main_one(repo, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    assert str(repo.path) not in [each.path for each in reopened(linked, list_worktrees)]


# system.py


def test_the_system_config_of_a_git_outside_usr_is_missed(repo, tmp_path, monkeypatch):
    repo.write(tmp_path / "brew/bin/git", "").chmod(0o755)
    repo.write(tmp_path / "brew/etc/gitconfig", "[a]\nb = c\n")
    monkeypatch.setenv("PATH", str(tmp_path / "brew/bin"))
    monkeypatch.delenv("GIT_CONFIG_NOSYSTEM")
    with pytest.raises(KeyError):
        reopened(repo, Dulwich.get_config_stack).get("a", "b")


# git/config.py


def test_yes_is_no_boolean(repo):
    repo.git("config", "a.flag", "yes")
    with pytest.raises(ValueError):
        reopened(repo, lambda plain: plain.get_config().get_boolean("a", "flag"))


def test_a_section_is_parsed_differently(repo):
    file = repo.write("file", "[c.D]\ne = 1\n")
    assert repo.git("config", "--file", file, "c.d.e") == "1"
    with pytest.raises(KeyError):
        ConfigFile.from_path(file).get(("c", "d"), "e")


@pytest.mark.parametrize("source", ["global includeIf", "config.worktree", "git -c", "author.name"])
def test_an_identity_that_git_uses_is_missed(repo, home, monkeypatch, source):
    if source == "global includeIf":
        repo.git(
            "config", "--global", "includeIf.gitdir:repo/.path", repo.write("work", "[user]\nname = Right")
        )
    elif source == "config.worktree":
        repo.git("config", "extensions.worktreeConfig", "true")
        repo.git("config", "user.name", "Wrong")
        repo.git("config", "--worktree", "user.name", "Right")
    elif source == "git -c":
        monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'user.name'='Right'")
    else:
        repo.git("config", "author.name", "Right")
    assert repo.git("var", "GIT_AUTHOR_IDENT").startswith("Right ")
    assert b"Right" not in reopened(repo, lambda plain: get_user_identity(plain.get_config_stack(), "AUTHOR"))


def test_a_missing_identity_gives_away_the_host_name(repo, home, monkeypatch):
    (home / ".gitconfig").unlink()
    monkeypatch.setenv("USER", "login")
    person = reopened(repo, lambda plain: get_user_identity(plain.get_config_stack()))
    assert os.uname().nodename.encode() in person


# git/patterns.py, git/worktree/rules.py


@pytest.mark.parametrize(("pattern", "path"), [("***/?", "a"), ("a//", "a/b"), ("\ufeffa", "a")])
def test_an_ignore_pattern_matches_differently(repo, pattern, path):
    repo.write(path, "")
    repo.write(".gitignore", pattern + "\n")
    ignored = not repo.run_git("check-ignore", path, check=False).returncode
    assert bool(reopened(repo, IgnoreFilterManager.from_repo).is_ignored(path)) != ignored


def test_info_exclude_is_missed_in_a_linked_worktree(repo, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    repo.write(".git/info/exclude", "private")
    linked.write("private", "")
    assert not linked.git("status", "--porcelain") and porcelain.status(linked.path).untracked


@pytest.mark.parametrize(
    ("attributes", "autocrlf"), [("new binary", "true"), ("[attr]m text\nnew m", "false")]
)
def test_a_macro_of_attributes_is_not_expanded(repo, attributes, autocrlf):
    repo.write(".gitattributes", attributes)
    repo.git("config", "core.autocrlf", autocrlf)
    porcelain.add(repo.path, [repo.write("new", "a\r\n")])
    assert repo.git("rev-parse", ":new") != repo.git("hash-object", "new")


def test_a_file_outside_a_sparse_checkout_is_staged(repo):
    repo.git("sparse-checkout", "set", "in")
    new = repo.write("out/new", "")
    assert repo.run_git("add", new, check=False).returncode
    porcelain.add(repo.path, [new])
    assert repo.git("ls-files", "out")


# git/worktree/index.py


def staged_tree(repo):
    return reopened(repo, lambda plain: plain.open_index().commit(MemoryObjectStore())).decode()


def test_a_long_path_in_a_version_4_index_gives_a_wrong_tree(repo):
    repo.git("update-index", "--index-version", "4")
    repo.commit(files={"a" * 128: "", "b": ""})
    assert staged_tree(repo) != repo.git("write-tree")


@pytest.mark.parametrize("command", ["update-index --split-index", "sparse-checkout set --sparse-index in"])
def test_a_split_or_sparse_index_is_rejected(repo, command):
    repo.commit(files={"in/a": "", "out/b": ""})
    repo.git(*command.split())
    with pytest.raises(ChecksumMismatch):
        staged_tree(repo)


def test_a_file_that_is_only_promised_goes_into_the_tree(repo):
    repo.git("add", "-N", repo.write("promised", "x"))
    assert staged_tree(repo) != repo.git("write-tree")


def test_a_version_4_index_is_written_so_that_git_misreads_a_long_path(repo):
    repo.git("update-index", "--index-version", "4")
    porcelain.add(repo.path, [repo.write("a" * 200, ""), repo.write("b", "")])
    assert "b" not in repo.run_git("ls-files", check=False).stdout.split()


# git/worktree/status.py, conversion.py


def is_dirty(repo):
    status = porcelain.status(repo.path, optional_locks=False)
    return any([*status.staged.values(), status.unstaged, status.untracked])


def test_status_misses_a_change_of_mode(repo):
    (repo.path / "README.md").chmod(0o755)
    assert repo.git("status", "--porcelain") and not is_dirty(repo)


def test_status_takes_a_clean_submodule_for_a_change(repo, tmp_path):
    repo.git("submodule", "add", "-q", repo.clone(tmp_path / "library").path, "lib")
    repo.commit()
    assert not repo.git("status", "--porcelain") and is_dirty(repo)


def test_status_runs_filter_programs(repo, home):
    repo.commit(files={".gitattributes": "*.md filter=spy"})
    repo.git("config", "filter.spy.clean", f"touch {home}/ran")
    os.utime(repo.path / "README.md", (1, 1))
    is_dirty(repo)
    assert (home / "ran").exists()


@pytest.mark.parametrize(
    ("attribute", "content"),
    [("ident", b"$Id: 1 $\n"), ("working-tree-encoding=UTF-16", "é".encode("utf-16"))],
)
def test_staging_skips_a_conversion(repo, attribute, content):
    repo.write(".gitattributes", f"new {attribute}")
    porcelain.add(repo.path, [repo.write("new", content)])
    assert repo.git("rev-parse", ":new") != repo.git("hash-object", "new")


def test_the_line_ends_of_a_file_that_git_calls_binary_are_changed(repo):
    repo.git("config", "core.autocrlf", "true")
    porcelain.add(repo.path, [repo.write("new", "a\r\nb\rc")])
    assert repo.git("rev-parse", ":new") != repo.git("hash-object", "new")


def test_a_file_is_staged_as_it_is_when_its_filter_fails(repo):
    repo.commit(files={".gitattributes": "secret filter=crypt"})
    repo.git("config", "filter.crypt.clean", "sh -c 'exit 1'")
    porcelain.add(repo.path, [repo.write("secret", "plain text")])
    assert repo.git("show", ":secret") == "plain text"


# git/commit.py, git/worktree/staging.py, git/hooks.py


def commit(repo, message=b"Change"):
    repo.git("add", repo.write("new", "new"))
    return porcelain.commit(repo.path, message)


def test_a_commit_never_runs_prepare_commit_msg(repo):
    hook(repo, "prepare-commit-msg", "exit 1")
    assert commit(repo) == head(repo)


@pytest.mark.parametrize("place", ["linked worktree", "core.hooksPath"])
def test_a_commit_misses_a_refusing_hook(repo, tmp_path, place):
    hook(repo, "pre-commit", "exit 1")
    if place == "linked worktree":
        repo = repo.worktree(tmp_path / "linked")
    else:
        repo.git("config", "core.hooksPath", (repo.path / ".git/hooks").rename(tmp_path / "hooks"))
    assert repo.run_git("commit", "--allow-empty", "-m", "Change", check=False).returncode
    assert commit(repo) == head(repo)


def test_a_commit_message_is_not_tidied(repo):
    assert "Title  \n\n\n" in repo.git("cat-file", "commit", commit(repo, b"Title  \n\n\nBody").decode())


def test_a_merge_is_left_half_concluded(repo):
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("Side", {"side": ""})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "--no-ff", "--no-commit", "side")
    commit(repo)
    assert (repo.path / ".git/MERGE_MSG").exists()


def test_a_commit_is_signed_without_the_configured_program(repo, home):
    hook(repo, "signer", f"touch {home}/ran; exit 1")
    settings = {"commit.gpgSign": "true", "gpg.openpgp.program": repo.path / ".git/hooks/signer"}
    for key, value in settings.items():
        repo.git("config", key, value)
    with pytest.raises(Exception):  # noqa: B017 (which one depends on whether gpg is installed)
        commit(repo)
    assert not (home / "ran").exists()
    assert repo.run_git("commit", "-m", "Change", check=False).returncode and (home / "ran").exists()


def test_the_gc_after_a_commit_deletes_what_only_a_reflog_keeps(repo):
    for text in ("older", "newer"):
        repo.write("README.md", text)
        repo.git("stash", "-q")
    older = repo.git("rev-parse", "stash@{1}")
    for path in repo.path.glob(".git/objects/??/*"):
        os.utime(path, (1, 1))
    repo.git("config", "gc.auto", "1")
    commit(repo)
    assert repo.run_git("cat-file", "-e", older, check=False).returncode


# git/refs.py, and the locks and `DetourPath` in git/files.py

KILLED_WHILE_WRITING = """
import os, signal, sys
from dulwich.objects import Blob
from dulwich.repo import Repo

repo = Repo(".")
sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), signal.SIGKILL))
"""


def test_a_kill_leaves_a_lock_that_blocks_the_ref_for_good(repo, plain):
    script = KILLED_WHILE_WRITING + "repo.refs[b'refs/x/a'] = repo.head()"
    run([sys.executable, "-c", script], repo.path, check=False)
    with pytest.raises(FileLocked):
        plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo))


def test_an_empty_ref_reads_as_absent(repo, plain):
    repo.write(".git/refs/x/a", "")
    assert plain.refs.follow(b"refs/x/a")[1] is None and plain.refs.as_dict(b"refs/x/") == {}


def test_a_ref_is_created_above_a_packed_one(repo, plain):
    repo.git("update-ref", "refs/x/a/b", "HEAD")
    repo.git("pack-refs", "--all")
    assert plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo))


def test_an_empty_directory_blocks_a_ref(repo, plain):
    (repo.path / ".git/refs/x/a").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo))


def test_a_failed_deletion_uncovers_an_older_value(repo, plain):
    older = head(repo)
    repo.git("pack-refs", "--all")
    newer = repo.commit().encode()
    repo.write(".git/packed-refs.lock", "")
    with pytest.raises(FileLocked):
        plain.refs.remove_if_equals(b"refs/heads/main", newer)
    assert head(repo) == older


def test_a_name_directly_below_refs_is_refused(repo, plain):
    repo.git("update-ref", "refs/name", "HEAD")
    with pytest.raises(RefFormatError):
        plain.refs.remove_if_equals(b"refs/name", None)


def test_a_ref_is_not_shared_with_the_group(repo):
    repo.git("config", "core.sharedRepository", "group")
    reopened(repo, lambda plain: plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo)))
    assert not (repo.path / ".git/refs/x/a").stat().st_mode & stat.S_IWGRP


def test_no_directory_is_synced(repo, plain, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_mode))
    plain.object_store.fsync_object_files = True
    plain.object_store.add_object(Blob.from_string(b"new"))
    plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo))
    assert len(synced) == 2 and not any(map(stat.S_ISDIR, synced))


def test_a_failed_sync_leaves_the_lock(repo, plain, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError) as raised:
        plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, head(repo))
    assert (repo.path / ".git/refs/x/a.lock").exists()
    raised.traceback[-2].locals["self"].abort()


# git/reflog.py, and the reflogs in git/refs.py


def test_moving_the_branch_leaves_the_reflog_of_head_behind(repo, plain):
    older, newer = head(repo), repo.commit("Second").encode()
    plain.refs.set_if_equals(b"refs/heads/main", newer, older, message=b"back")
    assert "back" in repo.git("reflog", "main") and "back" not in repo.git("reflog", "HEAD")


def test_a_torn_reflog_line_hides_the_entries_after_it(repo, plain):
    with (repo.path / ".git/logs/HEAD").open("a") as log:
        log.write("torn\n")
    repo.commit("Second")
    with pytest.raises(ValueError):
        list(plain.read_reflog(b"HEAD"))


# git/reftable.py, git/reftable_refs.py


def in_tables(tmp_path, *options):
    repo = Repo.init(tmp_path / "tables", "--ref-format=reftable", *options)
    repo.commit()
    return repo


@needs_reftable
def test_reftable_refs_past_the_first_block_are_missed(tmp_path):
    repo = in_tables(tmp_path)
    repo.git("update-ref", "--stdin", input="".join(f"create refs/x/{n} HEAD\n" for n in range(400)))
    assert len(reopened(repo, lambda plain: plain.refs.allkeys())) < 400


@needs_reftable
def test_a_reftable_is_written_while_git_holds_the_lock(tmp_path):
    repo = in_tables(tmp_path)
    repo.write(".git/reftable/tables.list.lock", "")
    assert reopened(repo, lambda plain: plain.refs.add_if_new(b"refs/x/a", head(repo)))


@needs_reftable
def test_a_linked_worktree_gets_the_main_ones_reftable_head(tmp_path):
    linked = in_tables(tmp_path).worktree(tmp_path / "linked", "-b", "side")
    assert reopened(linked, lambda plain: plain.refs.read_ref(b"HEAD")) == b"ref: refs/heads/main"


@needs_reftable
def test_a_reftables_reflog_is_not_read(tmp_path):
    repo = in_tables(tmp_path)
    assert repo.git("reflog") and not reopened(repo, lambda plain: list(plain.read_reflog(b"HEAD")))


@needs_reftable
def test_a_sha256_reftable_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="version"):
        reopened(in_tables(tmp_path, "--object-format=sha256"), Dulwich.head)


# git/objects/


def test_a_kill_leaves_a_lock_that_blocks_the_object_for_good(repo, plain):
    script = KILLED_WHILE_WRITING + "repo.object_store.add_object(Blob.from_string(b'new'))"
    run([sys.executable, "-c", script], repo.path, check=False)
    repo.git("gc", "-q", "--prune=now")
    with pytest.raises(FileLocked):
        plain.object_store.add_object(Blob.from_string(b"new"))


def test_writing_an_object_again_does_not_repair_it(repo, plain):
    blob = Blob.from_string(b"new")
    path = repo.write(f".git/objects/{blob.id[:2].decode()}/{blob.id[2:].decode()}", "")
    plain.object_store.add_object(blob)
    assert path.read_bytes() == b""


def test_an_object_that_git_accepts_cannot_be_stored(repo):
    tree = repo.git("rev-parse", "HEAD^{tree}")
    content = f"tree {tree}\nauthor A <a> 1 0100\ncommitter A <a> 1 0100\n\nOld\n"
    assert repo.git("log", repo.git("hash-object", "-w", "--literally", "-tcommit", "--stdin", input=content))
    with pytest.raises((ObjectFormatException, ValueError)):
        ShaFile.from_raw_string(1, content.encode())


def test_a_ref_is_moved_to_an_object_that_gc_has_pruned(repo, plain):
    plain.object_store.add_object(blob := Blob.from_string(b"new"))
    repo.git("gc", "-q", "--prune=now")
    assert plain.refs.set_if_equals(b"refs/x/a", ZERO_SHA, blob.id)
    assert repo.run_git("fsck", check=False).returncode


def test_a_blob_is_held_whole_to_write_it_or_to_learn_its_size(repo, plain):
    repo.write("large", os.urandom(2**21))
    tracemalloc.start()
    porcelain.add(plain, [repo.path / "large"])
    writing = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    assert plain.object_store[repo.git("rev-parse", ":large").encode()].raw_length() == 2**21
    sizing = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert writing > 2**22 and sizing > 2**21


def test_packing_takes_the_users_objects_and_syncs_no_directory(repo, plain, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_mode))
    plain.object_store.fsync_object_files = True
    plain.object_store.pack_loose_objects()
    assert not list(repo.path.glob(".git/objects/??/*")) and not any(map(stat.S_ISDIR, synced))


def test_a_cut_pack_is_not_named(repo):
    tip = head(repo)
    repo.git("gc", "-q")
    (pack,) = repo.path.glob(".git/objects/pack/*.pack")
    os.truncate(pack, 100)
    with pytest.raises((ChecksumMismatch, AssertionError, zlib.error)) as raised:
        reopened(repo, lambda plain: plain[tip])
    assert pack.name not in str(raised.value)


# git/blame.py, git/linediff.py


def test_the_line_diff_names_other_lines_as_new(repo):
    old, new = "a\nb\nc\nd\n", "c\nd\na\nb\n"
    repo.commit(files={"file": old})
    repo.write("file", new)
    ours = unified_diff_with_algorithm(
        old.encode().splitlines(True), new.encode().splitlines(True), n=0, algorithm="myers"
    )
    added = [line.decode().rstrip() for line in ours if line[:1] == b"+" and line[:2] != b"++"]
    right = [line for line in repo.git("diff", "-U0").splitlines() if line[:1] == "+" and line[:2] != "++"]
    assert added != right


# git/transport/client.py

POINTS = "refs/points/heads/master"


@pytest.fixture
def hub(tmp_path):
    return Repo.init(tmp_path / "hub.git", "--bare")


def push(repo, url, ref="refs/heads/main", **options):
    client, path = get_transport_and_path(url)
    with Dulwich(repo.path) as opened:
        return client.send_pack(
            path, lambda _: {ref.encode(): head(repo)}, opened.generate_pack_data, **options
        )


def fetch(repo, url, **options):
    client, path = get_transport_and_path(url, **options)
    with Dulwich(repo.path) as opened:
        return client.fetch(path, opened)


def fetch_configured(repo, url):
    return fetch(repo, url, config=reopened(repo, Dulwich.get_config_stack))


def test_a_push_with_sha256_fails(tmp_path):
    ours, theirs = (Repo.init(tmp_path / name, "--object-format=sha256") for name in "ab")
    ours.commit()
    with serve("git", theirs) as server, pytest.raises((GitProtocolError, ConnectionError)):
        push(ours, server.url, POINTS)


def test_a_fetch_adopts_another_object_format(hub, tmp_path):
    theirs = Repo.init(tmp_path / "new", "--object-format=sha256")
    theirs.commit()
    with serve("git", theirs) as server:
        fetch(hub, server.url)
    assert hub.git("config", "extensions.objectFormat") == "sha256"


def test_a_hooks_words_are_garbled(repo, hub):
    install_hook(hub, "pre-receive", "echo 'Fermé'")
    words = []
    with serve("git", hub) as server:
        push(repo, server.url, progress=words.append)
    assert b"Ferm??" in b"".join(words)


def test_the_reason_for_a_failed_fetch_is_dropped(repo, hub):
    with serve("http", repo, auth=False) as server, pytest.raises(HangupException) as raised:
        client, path = get_transport_and_path(server.url)
        client.fetch_pack(path, lambda *_: [b"1" * 40], ObjectStoreGraphWalker([], list), len)
    assert "not our ref" not in str(raised.value)


def test_protocol_2_asks_for_no_offset_deltas(repo, hub):
    with serve("http", repo, auth=False) as server:
        client, path = get_transport_and_path(server.url)
        requests, send = [], client._smart_request
        client._smart_request = lambda *request: requests.append(request[2]) or send(*request)
        client.fetch_pack(path, lambda *_: [head(repo)], ObjectStoreGraphWalker([], list), len)
    assert b"thin-pack" in requests[-1] and b"ofs-delta" not in requests[-1]


def test_the_offers_of_a_fetch_cannot_be_sha256():
    with pytest.raises(ValueError):
        ObjectStoreGraphWalker([], list).ack(b"1" * 64)


def test_a_ref_name_that_leads_out_of_refs_is_passed_on(repo):
    lines = [b"# service=git-upload-pack\n", None, head(repo) + b" refs/../config\0ofs-delta\n", None]
    with serve("http", repo, auth=False) as server:
        advertisement = b"".join(map(pkt_line, lines)).decode()
        server.reply = 200, "application/x-git-upload-pack-advertisement", advertisement
        client, path = get_transport_and_path(server.url)
        assert b"refs/../config" in client.get_refs(path).refs


def test_a_stream_is_left_open_if_there_is_no_first_answer(repo):
    with serve("git", repo) as server, pytest.raises(GitProtocolError):
        server.cut_after = 0
        client, path = get_transport_and_path(server.url)
        streams, connect = [], client._connect
        client._connect = lambda *args: streams.append(connect(*args)) or streams[0]
        client.fetch_pack(path, None, None, None)
    with streams[0][0] as stream:
        assert stream.read(1) == b""  # a closed one would raise ValueError


# git/transport/outgoing.py


def test_no_point_is_offered_to_a_remote(repo):
    repo.git("update-ref", POINTS, repo.git("commit-tree", "-m", "Point", "HEAD^{tree}"))
    assert reopened(repo, lambda opened: list(iter(opened.get_graph_walker().next, None))) == [head(repo)]


def test_a_push_of_one_commit_reads_all_history(repo, plain, monkeypatch):
    ids = [repo.commit().encode() for _ in range(6)]
    read, get_raw = set(), plain.object_store.get_raw
    monkeypatch.setattr(plain.object_store, "get_raw", lambda id: read.add(id) or get_raw(id))
    plain.generate_pack_data({ids[-2]}, {ids[-1]})
    assert read >= set(ids)


def test_the_pack_writer_adds_no_header_to_compressed_chunks(plain):
    record = UnpackedObject(Blob.type_num, decomp_chunks=[b"text"])
    record.comp_chunks = [zlib.compress(b"text")]
    assert (
        b"".join(PackChunkGenerator(plain.object_format, 1, iter([record])))[12:-20] == record.comp_chunks[0]
    )


# git/transport/incoming.py


def test_a_pack_entry_of_any_size_is_inflated(plain):
    pack = io.BytesIO()
    write_pack_objects(pack.write, [Blob.from_string(bytes(20_000_000))], plain.object_format)
    pack.seek(0)
    tracemalloc.start()
    plain.object_store.add_thin_pack(pack.read, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak > 20_000_000


def test_gc_prunes_a_pack_that_was_just_fetched(repo, hub):
    fetch(hub, str(repo.path))
    hub.git("gc", "-q", "--prune=now")
    assert hub.run_git("cat-file", "-e", head(repo).decode(), check=False).returncode


# git/transport/local.py


def test_a_push_by_path_runs_no_hook_and_moves_a_checked_out_branch(repo, tmp_path):
    theirs = repo.clone(tmp_path / "theirs")
    hook(theirs, "update", "exit 1")
    repo.commit()
    push(repo, str(theirs.path))
    assert head(theirs) == head(repo)


def test_a_push_by_path_from_a_shallow_clone_corrupts_the_remote(repo, hub, tmp_path):
    repo.commit()
    push(repo.clone(tmp_path / "shallow", "--depth=1"), str(hub.path))
    assert "broken link" in hub.run_git("fsck", check=False).stdout


def test_a_fetch_by_path_from_a_shallow_clone_fails(repo, hub, tmp_path):
    repo.commit()
    with pytest.raises(KeyError):
        fetch(hub, str(repo.clone(tmp_path / "shallow", "--depth=1").path))


# git/transport/bundle.py


def test_a_bundle_with_sha256_cannot_build_on_anything(tmp_path):
    repo = Repo.init(tmp_path / "new", "--object-format=sha256")
    first, _ = repo.commit(), repo.commit()
    with pytest.raises(ValueError, match="expected 40"):
        reopened(repo, lambda opened: create_bundle_from_repo(opened, prerequisites=[first.encode()]))


def test_a_bundles_pack_is_read_in_one_piece(repo, tmp_path):
    repo.commit(files={"big": os.urandom(3_000_000)})
    repo.git("bundle", "create", "-q", tmp_path / "all.bundle", "main")
    pieces = []
    BundleClient().fetch_pack(str(tmp_path / "all.bundle"), lambda *_: [], None, pieces.append)
    assert len(pieces) == 1


# git/transport/remotes.py


def test_a_remote_helpers_url_is_taken_for_an_ssh_host():
    assert get_transport_and_path("codecommit::app")[0].host == "codecommit"


def test_a_url_is_shown_with_its_password():
    client, path = get_transport_and_path("https://me:hush@host.test/app.git")
    assert "hush" in client.get_url(path)


def test_a_file_url_is_not_decoded():
    assert get_transport_and_path("file:///my%20work")[1] == "/my%20work"


def test_a_push_ignores_the_push_url(repo, remote, hub):
    repo.git("config", "remote.origin.pushurl", hub.path)
    repo.commit()
    porcelain.push(repo.path, "origin", "main", outstream=io.BytesIO(), errstream=io.BytesIO())
    assert head(remote) == head(repo) and not hub.refs("refs/")


def test_a_setting_for_a_url_with_a_wildcard_is_missed(repo, hub):
    with serve("http", repo, auth=False) as server:
        hub.git("config", f"http.http://*.0.0.1:{server.port}.extraHeader", "X-Team: shop")
        fetch_configured(hub, server.url)
        assert not server.seen("X-Team")
        hub.git("ls-remote", server.url)
        assert server.seen("X-Team")


# git/transport/ssh.py


def test_git_ssh_command_is_ignored(monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", "ssh -i key")
    assert get_transport_and_path("host.test:app.git")[0].ssh_command == "ssh"


def test_the_ssh_command_is_not_given_to_a_shell(hub, home):
    hub.write(home / "ssh", "#!/bin/sh\n").chmod(0o755)
    hub.git("config", "core.sshCommand", "$HOME/ssh")
    with pytest.raises(FileNotFoundError):
        fetch_configured(hub, "host.test:app.git")


def test_a_silent_ssh_never_times_out(hub, home):
    with pytest.raises(HangupException):
        fetch(hub, "host.test:app.git", ssh_command=f"sh -c 'sleep 0.2; touch {home}/waited'", timeout=0.01)
    assert (home / "waited").exists()


# git/transport/http.py


def test_git_ssl_cainfo_is_ignored(repo, hub, monkeypatch):
    with serve("https", repo, auth=False) as server, pytest.raises(GitProtocolError, match="CERTIFICATE"):
        monkeypatch.setenv("GIT_SSL_CAINFO", str(server.certificate))
        fetch(hub, server.url)


def test_no_client_certificate_is_presented(repo, hub):
    with serve("https", repo, auth=False, client_certificates=True) as server:
        hub.git("config", "http.sslCAInfo", server.certificate)
        hub.git("config", "http.sslCert", server.certificate)
        hub.git("config", "http.sslKey", server.key)
        hub.git("ls-remote", server.url)
        with pytest.raises(GitProtocolError):
            fetch_configured(hub, server.url)


def test_a_proxy_variable_in_capitals_is_ignored(repo, hub, monkeypatch):
    with serve("https", repo, auth=False) as server, Proxy(server) as proxy:
        hub.git("config", "http.sslCAInfo", server.certificate)
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        fetch_configured(hub, server.url)
        assert not proxy.heads
        hub.git("ls-remote", server.url)
        assert proxy.heads


def test_an_extra_header_follows_a_redirect_to_another_server(repo, hub):
    with serve("http", repo, auth=False) as first, serve("http", repo, auth=False) as second:
        hub.git("config", f"http.{first.base}.extraHeader", "Private-Token: hush")
        first.redirect = second.base
        fetch_configured(hub, first.url)
    assert second.seen("Private-Token") == {"hush"}


def test_the_words_of_a_refusal_are_dropped(repo, hub):
    with serve("http", repo, auth=False) as server, pytest.raises(GitProtocolError) as raised:
        server.reply = 403, "text/plain", "The token has expired"
        fetch(hub, server.url)
    assert "expired" not in str(raised.value)


def test_a_large_push_is_streamed_so_it_cannot_be_sent_again_with_a_credential(repo, hub):
    repo.commit(files={"big": os.urandom(1_200_000)})
    with serve("http", hub, auth=False) as server:
        push(repo, server.url)
    assert server.seen("Transfer-Encoding") == {"chunked"}


# git/transport/credentials.py


@pytest.mark.parametrize("source", ["helper", "netrc", "askpass"])
def test_a_credential_that_git_finds_is_missed(repo, hub, home, source):
    if source == "helper":
        hub.git("config", "credential.helper", f"!echo username={USER}; echo password={USER} #")
    elif source == "netrc":
        hub.write(home / ".netrc", f"machine 127.0.0.1 login {USER} password {USER}\n")
    else:
        hub.write(home / "askpass", f"#!/bin/sh\necho {USER}\n").chmod(0o755)
        hub.git("config", "core.askPass", home / "askpass")
    with serve("http", repo) as server, pytest.raises(HTTPUnauthorized):
        server.accepted = {(USER, USER)}
        hub.git("ls-remote", server.plain_url)
        fetch_configured(hub, server.plain_url)


def test_the_store_is_read_without_its_ports_and_escapes(repo):
    store = repo.write("store", "https://me:p%40ss@host.test:8443\n")
    assert list(get_credentials_from_store("https", "host.test", fnames=[store])) == [("me", "p%40ss")]
