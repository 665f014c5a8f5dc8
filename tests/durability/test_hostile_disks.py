"""A disk that is really full or read-only, no /proc, and the lock files that a crashed git leaves."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

from pointgit import PointError
from support import POINT, jsonl, message, needs_ref_files, run
from transcripts import claude_row

MASTER = "refs/points/heads/master"


@pytest.fixture
def mounting(repo):
    """Runs a shell script in the repository, with mounts that no other process sees."""
    unshare = [shutil.which("unshare", path=os.defpath), "--map-root-user", "--mount"]
    if not unshare[0] or subprocess.run([*unshare, "/bin/true"], capture_output=True).returncode:
        pytest.skip("this system gives no private mount namespace")
    env = {"PATH": f"{os.defpath}:/usr/sbin", "POINT": POINT}
    return lambda script: run([*unshare, "/bin/sh", "-ec", script], repo.path, env).stdout.splitlines()


@pytest.mark.parametrize("command", ["stash ../log.jsonl", "commit -am Change --events ../log.jsonl"])
def test_a_save_on_a_full_disk_succeeds_once_there_is_room(repo, api, mounting, command):
    api.session().stash([message("root")])
    repo.write("../log.jsonl", jsonl("one"))
    repo.write("README.md", "changed\n")
    *refusals, _ = mounting(f"""
        mv .git ../disk; mkdir .git; mount -t tmpfs -o size=1m none .git; cp -a ../disk/. .git
        cat /dev/zero >.git/filler || true
        until "$POINT" {command} --json >../said || grep -q "nothing to commit" ../said
        do cat ../said; test -s .git/filler; truncate -s -12K .git/filler; done
        echo done; rm -r ../disk .git/filler; cp -a .git ../disk; umount .git; rmdir .git; mv ../disk .git
    """)
    errors = [said["error"] for said in map(json.loads, refusals) if "error" in said]
    assert len(errors) > 1 and all("free some space" in error["hint"] for error in errors)
    assert repo.contents() == ["root", "one"]
    assert not [*repo.path.rglob("*.lock"), *repo.path.rglob("*.tmp"), *repo.path.rglob("tmp_*")]
    repo.fsck()


def test_a_read_only_repository_can_be_read_and_says_why_it_cannot_be_written(repo, api, mounting):
    api.session().stash([message("root")])
    repo.write("../log.jsonl", jsonl("one"))
    reads = ["log", "show", "status", "branch", "search root"]
    writes = ["stash ../log.jsonl", "capture prepare ../log.jsonl", "commit -am x", "branch new", "resume"]
    script = "mount --bind .git .git; mount -o remount,bind,ro .git\n"
    script += "".join(f'"$POINT" {command} --json >../read{n}\n' for n, command in enumerate(reads))
    script += "".join(f'"$POINT" {command} --json || true\n' for command in writes)
    errors = [json.loads(line)["error"] for line in mounting(script)]
    for n, command in enumerate(reads):
        assert json.loads((repo.path.parent / f"read{n}").read_text()) == repo.json(*command.split())
    assert ["Read-only" in e["message"] and "writable" in e["hint"] for e in errors] == [True] * len(writes)


@pytest.mark.parametrize("runtime", ["claude", "gemini"])
def test_the_session_is_found_with_no_proc_as_on_macos(repo, home, mounting, runtime):
    when = "2027-01-02T10:00:00.000Z"
    call = {
        "id": "use",
        "name": "run_shell_command",
        "args": {"command": "point commit -am Change"},
        "status": "scheduled",
    }
    for name, text in (("s1", "Ours."), ("s2", "Another's.")):
        repo.write(
            home / f".claude/projects/repo/{name}.jsonl",
            jsonl(claude_row(name, "user", text, sessionId=name)),
        )
        asked = {"id": name, "timestamp": when, "type": "user", "content": [{"text": text}]}
        running = {
            "id": "call",
            "timestamp": when,
            "type": "gemini",
            "content": "",
            "toolCalls": [call] * (name == "s1"),
        }
        header = {"sessionId": name, "projectHash": "h"}
        repo.write(home / f".gemini/tmp/repo/chats/session-{name}.jsonl", jsonl(header, asked, running))
    repo.write(home / ".gemini/tmp/repo/.project_root", str(repo.path))
    repo.write("README.md", "changed\n")
    marker = {"claude": "CLAUDE_CODE_SESSION_ID=s1", "gemini": "GEMINI_CLI=1"}[runtime]
    said = mounting(
        f'mount -t tmpfs none /proc; test ! -e /proc/self; {marker} "$POINT" commit -am Change 2>&1'
    )
    assert "Commit Point" in said[0]
    assert repo.manifest()["source"]["session"] == "s1" and repo.contents()[0] == "Ours."


def test_running_out_of_memory_does_not_hide_that_the_commit_was_made(repo, api, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    repo.write("README.md", "changed\n")
    with monkeypatch.context() as patch, pytest.raises(PointError, match="was made") as raised:
        patch.setattr("pointgit.git.objects.store.Objects.write_commit", exhausted)
        api.session("s").commit("Change", all=True, events=[message("one")])
    assert repo.git("rev-parse", "HEAD") in raised.value.message
    repo.point(*raised.value.hint.partition("point ")[2].split(), session="s")
    assert repo.manifest()["git"]["commit"] == repo.git("rev-parse", "HEAD")


@needs_ref_files
@pytest.mark.parametrize("age", ["old", "fresh", "from the future"])
def test_a_stale_lock_on_a_point_ref_is_broken(repo, api, monkeypatch, age):
    monkeypatch.setattr("pointgit.git.files.STALE_SECONDS", 0.1)
    lock = repo.write(f".git/{MASTER}.lock", "")
    if age != "fresh":
        os.utime(lock, (0, 0) if age == "old" else (2**32, 2**32))
    assert api.session().stash([message("one")]).point == repo.git("rev-parse", MASTER)
    assert not lock.exists()


@needs_ref_files
def test_the_locks_of_git_neither_stop_a_save_nor_are_removed(repo, api, monkeypatch):
    monkeypatch.setattr("pointgit.git.files._PATIENCE_SECONDS", 0)
    session = api.session("s")
    session.resume(session.stash([message("root")]).point)
    session.stash([message("detached")])
    names = ["packed-refs", "HEAD", "index", "config", "gc.pid", "shallow", "refs/heads/main"]
    locks = [repo.write(f".git/{name}.lock", "") for name in names]
    for lock in locks:
        os.utime(lock, (0, 0))
    session.stash([message("one")])  # its parent's pin cannot be deleted
    session.stash([message("two")])
    assert repo.contents() == ["root", "detached", "one", "two"]
    assert all(lock.exists() for lock in locks)


@needs_ref_files
def test_a_deletion_that_cannot_lock_packed_refs_uncovers_no_older_value(repo, api, monkeypatch):
    monkeypatch.setattr("pointgit.git.files._PATIENCE_SECONDS", 0)
    api.session().stash([message("packed")])
    repo.git("pack-refs", "--all")
    tip = api.session().stash([message("loose")]).point
    repo.write(".git/packed-refs.lock", "")
    with repo.open() as git, pytest.raises(PointError, match=r"packed-refs\.lock exists"):
        git.refs.swap(MASTER, tip, None, break_stale_lock=True)
    assert repo.git("rev-parse", MASTER) == tip


def test_deleting_a_packed_ref_keeps_the_others_and_their_peeled_values(repo):
    for name in ("a", "a.b", "b"):
        repo.git("tag", "-m", name, name)
    repo.git("pack-refs", "--all")
    before = repo.git("show-ref", "--dereference").splitlines()
    with repo.open() as git:
        assert git.refs.swap("refs/tags/a.b", repo.git("rev-parse", "a.b"), None)
    assert repo.git("show-ref", "--dereference").splitlines() == [row for row in before if "a.b" not in row]


@needs_ref_files
def test_a_ref_that_cannot_be_read_is_not_overwritten(repo, api, forked):
    tip = api.session().stash([message("root")]).point

    def forbid(event, args):
        if event == "open" and str(args[0]).rstrip("'").endswith(MASTER):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    done = forked(repo, "stash", "-", input=jsonl("one"), before=lambda *_: sys.addaudithook(forbid))
    assert "Permission denied" in done.stderr
    assert repo.refs() == {"heads/master": tip}


def test_saving_needs_no_hard_links(repo, api, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    session = api.session("s")
    session.resume(session.stash([message("root")]).point)
    session.stash([message("one")])
    tip = session.stash([message("two")]).point
    assert list(repo.refs("refs/points/sessions/").values()) == [tip]
    assert not list(repo.path.rglob("*.lock"))
