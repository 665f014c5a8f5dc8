import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from dulwich import client

from pointgit.model.errors import PointError
from servers import NETWORK, TRANSPORTS, install_hook

PREFIX = "refs/points/heads/"
MASTER = PREFIX + "master"
# Point has its own code for a path, and one implementation of the protocol for the rest.
KINDS = ["path", "http"]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_round_trip_keeps_ids(transport, start, ours, theirs, side):
    server, other = start(transport), side("other")
    assert other.fetch(server.url, server.env) == {}
    tips = {"master": ours.grow(3), "topic/é": ours.grow(2, "topic/é")}
    assert ours.push(server.url, server.env) == dict.fromkeys(tips)
    theirs.git("update-ref", "refs/heads/code", tips["master"])
    assert other.fetch(server.url, server.env) == {PREFIX + name: id for name, id in tips.items()}
    assert ours.push(server.url, server.env, {"topic/é": None, "master": tips["master"]}) == dict.fromkeys(
        tips
    )
    assert theirs.refs(PREFIX) == {"master": tips["master"]}
    theirs.fsck()
    other.fsck()


@pytest.mark.parametrize(("transport", "version"), [("path", 2), ("http", 2), ("http", 0), ("git", 2)])
def test_sha256_repositories_work(transport, version, start, side):
    ours, other, theirs = (side(name, "--bare", "--object-format=sha256") for name in "abc")
    other.git("config", "protocol.version", version)
    server = start(transport, theirs)
    for _ in range(2):
        tip = ours.grow(2)
        assert ours.push(server.url) == {"master": None}
        assert other.fetch(server.url) == {MASTER: tip}
    other.fsck()


@pytest.mark.parametrize("transport", KINDS)
def test_another_object_format_is_refused_and_not_adopted(transport, start, ours, side):
    theirs = side("new.git", "--bare", "--object-format=sha256")
    theirs.grow()
    with pytest.raises(PointError, match="sha256, and this repository by sha1"):
        ours.fetch(start(transport, theirs).url)
    assert ours.git("rev-parse", "--show-object-format") == "sha1"


@pytest.mark.parametrize(("transport", "version"), [("git", 2), ("git", 0), ("http", 2), ("http", 0)])
@pytest.mark.parametrize("ahead", [0, 40])
def test_one_new_commit_costs_little_even_after_diverging(transport, version, ahead, start, ours, theirs):
    ours.git("config", "protocol.version", version)
    server = start(transport)
    theirs.grow(300, size=2000)
    ours.fetch(server.url)
    ours.grow(ahead)
    tip = theirs.grow()
    server.up = server.down = 0
    assert ours.fetch(server.url) == {MASTER: tip}
    assert server.up + server.down < 4000 + 400 * ahead
    ours.fsck()


def test_a_fetch_by_path_copies_only_what_is_new_after_diverging(ours, theirs):
    theirs.grow(200)
    ours.fetch(str(theirs.path))
    ours.grow(30)
    theirs.grow()
    progress = []
    ours.fetch(str(theirs.path), progress=progress.append)
    assert progress == ["Packing objects: 3/3"]


def test_unrelated_history_is_offered_sparingly(start, ours, theirs):
    server = start("git")
    theirs.grow()
    ours.grow(1500)
    ours.fetch(server.url)
    assert server.up < 25_000


@pytest.mark.parametrize("transport", KINDS)
def test_a_commit_that_is_present_but_incomplete_is_fetched_again(transport, start, ours, theirs):
    tip = theirs.grow(2)
    ours.git(
        "hash-object", "-w", "-t", "commit", "--stdin", input=theirs.run_git("cat-file", "commit", tip).raw
    )
    ours.fetch(start(transport).url)
    ours.fsck()


@pytest.mark.parametrize("transport", KINDS)
def test_choosing_nothing_lists_and_planning_nothing_pushes_nothing(transport, start, ours, theirs):
    tip = theirs.grow()
    with ours.connect(start(transport).url) as link:
        assert link.fetch(PREFIX, lambda _: [], []) == {MASTER: tip}
        assert link.push(lambda _: {}, haves_prefix=PREFIX) == {}
        with pytest.raises(ZeroDivisionError):
            link.push(lambda _: 1 / 0, haves_prefix=PREFIX)
    assert ours.git("count-objects").startswith("0 objects")
    assert ours.pack_files() == []


@pytest.mark.parametrize("transport", KINDS)
def test_refs_to_odd_objects_arrive_for_the_caller_to_judge(transport, start, ours, theirs):
    tip = theirs.grow()
    theirs.git("tag", "-m", "note", "v1", tip)
    for name, revision in {"tag": "v1", "tree": f"{tip}^{{tree}}", "blob": f"{tip}:events"}.items():
        theirs.git("update-ref", PREFIX + name, revision)
    unstored = theirs.git("hash-object", "-t", "tree", os.devnull)
    theirs.git("update-ref", PREFIX + "empty", theirs.git("commit-tree", "-mm", unstored))
    assert len(ours.fetch(start(transport).url)) == 5
    assert ours.git("cat-file", "-t", PREFIX + "tag") == "tag"
    ours.git("rev-list", "--objects", "--all")


@pytest.mark.parametrize("transport", KINDS)
def test_deltas_and_thin_packs_arrive_whole(transport, start, ours, theirs, side):
    work, url = side("work"), start(transport).url
    text = "".join(f"line {number}\n" for number in range(2000))
    ours.git("config", "fetch.unpackLimit", "1")
    for batch in range(2):
        for number in range(3):
            work.commit(files={"a/b/file": f"{text}{batch}{number}"})
        work.git("repack", "-adq")
        assert work.push(url, prefix="refs/heads/") == {"main": None}
        theirs.git("repack", "-adq")
        ours.fetch(url, prefix="refs/heads/")
    assert ours.pack_files() == [".idx", ".idx", ".pack", ".pack"]
    for index in ours.path.glob(".git/objects/pack/*.idx"):
        assert "chain length" in ours.git("verify-pack", "-v", index)
    ours.fsck()


@pytest.mark.parametrize(("count", "files"), [(2, []), (60, [".idx", ".pack"])])
def test_what_arrived_survives_gc_and_small_fetches_leave_no_pack(count, files, ours, theirs):
    tip = theirs.grow(count)
    with ours.connect(str(theirs.path)) as link:
        link.fetch(PREFIX, dict.values, [])
        with ours.connect(str(theirs.path)):  # another command must not take the pack for debris
            ours.git("gc", "-q", "--prune=now")
        ours.git("update-ref", MASTER, tip)
    assert ours.pack_files() == files
    ours.fsck()


def test_a_small_pack_stays_while_gc_runs(ours, theirs):
    theirs.grow()
    ours.write(".git/gc.pid", "1 host")
    ours.fetch(str(theirs.path))
    assert ours.pack_files() == [".idx", ".pack"]


def test_the_keep_file_of_a_killed_fetch_is_cleared_and_no_other(ours, theirs):
    theirs.grow()
    script = f"""if True:
        import os, pathlib
        from pointgit.git.repository import GitRepository
        from pointgit.git.transport import remotes
        from pointgit.git.transport.connection import connect
        git = GitRepository(pathlib.Path("."), os.environ)
        with connect(git, remotes.resolve(git, {str(theirs.path)!r}, "fetch")) as link:
            link.fetch("refs/", dict.values, [])
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=ours.path).returncode == -signal.SIGKILL
    assert ".keep" in ours.pack_files()
    foreign = ours.write(".git/objects/pack/pack-1.keep", "fetch-pack 7")
    with ours.connect(str(theirs.path)):
        assert list(foreign.parent.glob("*.keep")) == [foreign]


@pytest.mark.parametrize("transport", ["path", "http", "git"])
def test_a_ref_that_moved_meanwhile_is_left_and_worth_a_retry(transport, start, ours, theirs):
    tip = ours.grow()

    def plan(_):
        theirs.grow()
        return {MASTER: tip}

    with ours.connect(start(transport).url) as link:
        assert link.push(plan, haves_prefix=PREFIX)[MASTER].retry
    assert theirs.refs(PREFIX)["master"] != tip


@pytest.mark.parametrize("transport", KINDS)
def test_a_name_clash_is_not_worth_a_retry(transport, start, ours, theirs):
    theirs.grow(branch="a/b")
    refusal = ours.push(start(transport).url, updates={"a": ours.grow()})["a"]
    assert "a/b" in refusal
    assert not refusal.retry


@pytest.mark.parametrize("transport", KINDS)
def test_eight_pushing_at_once_lose_nothing(transport, start, theirs, side):
    url = start(transport).url
    clones = [side(f"clone{number}") for number in range(8)]
    tips = [clone.grow(2) for clone in clones]

    def publish(clone, tip):
        def plan(refs):
            return {f"{PREFIX}slot{len(refs)}": tip}

        with clone.connect(url) as link:
            while refusal := next(iter(link.push(plan, haves_prefix=PREFIX).values())):
                assert refusal.retry, refusal

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(publish, clones, tips))
    assert sorted(theirs.refs(PREFIX).values()) == sorted(tips)
    theirs.fsck()


@pytest.mark.parametrize("transport", ["path", "http", "ssh"])
def test_pre_receive_sees_the_objects_and_its_words_come_back(transport, start, ours, theirs):
    install_hook(
        theirs, "pre-receive", r'read old new ref; printf "\033[31mno $(git cat-file -t $new)"; exit 1'
    )
    server, tip = start(transport), ours.grow()
    refusal = ours.push(server.url, server.env)["master"]
    assert (refusal, refusal.retry) == ("pre-receive hook declined\nno commit", False)
    assert theirs.run_git("cat-file", "-e", tip, check=False).returncode
    assert theirs.refs() == {}


@pytest.mark.parametrize("transport", KINDS)
def test_update_declines_one_ref_and_post_receive_hears_of_the_rest(transport, start, ours, theirs):
    install_hook(theirs, "update", 'case $1 in *bad) echo "not $1"; exit 1;; esac')
    install_hook(theirs, "post-receive", "cat > received")
    tip = ours.grow()
    result = ours.push(start(transport).url, updates={"good": tip, "bad": tip})
    assert f"hook declined\nnot {PREFIX}bad" in result["bad"]
    assert result["good"] is None and theirs.refs(PREFIX) == {"good": tip}
    assert (theirs.path / "received").read_text() == f"{'0' * 40} {tip} {PREFIX}good\n"


@pytest.mark.parametrize("transport", KINDS)
def test_the_remotes_rules_for_code_branches_hold(transport, start, ours, side):
    theirs = side("checkout")
    url, push = start(transport, theirs).url, {"prefix": "refs/heads/"}
    first, second = ours.commit("1"), ours.commit("2")
    assert "checked out" in ours.push(url, **push)["main"]
    for setting in ["denyCurrentBranch ignore", "denyNonFastForwards true", "denyDeletes true"]:
        theirs.git("config", *f"receive.{setting}".split())
    assert ours.push(url, updates={"main": first, "b": second}, **push) == {"main": None, "b": None}
    assert ours.push(url, **push) == {"main": None}
    result = ours.push(url, updates={"main": first, "b": None}, **push)
    assert "non-fast-forward" in result["main"]
    assert "deletion prohibited" in result["b"]


@pytest.mark.parametrize("transport", KINDS)
def test_a_shallow_clones_worktree_works_and_corrupts_nothing(transport, start, ours, theirs, side, tmp_path):
    for number in range(3):
        ours.commit(files={"file": str(number)})
    ours.push(str(theirs.path), prefix="refs/heads/")
    clone = ours.clone(tmp_path / "clone", "--depth=1")
    linked = type(ours)(clone.worktree(tmp_path / "linked").path)
    boundary = (clone.path / ".git/shallow").read_bytes()
    url, empty = start(transport).url, side("empty.git", "--bare")
    theirs.grow(2)
    linked.fetch(url)
    linked.grow()
    assert linked.push(url) == {"master": None}

    code = {"updates": {"topic": linked.commit(files={"new": "x"})}, "prefix": "refs/heads/"}
    theirs.git("update-ref", "refs/heads/main", theirs.git("commit-tree", "-p", "main", "-mm", "main^{tree}"))
    assert linked.push(url, **code) == {"topic": None}
    assert "missing necessary objects" in linked.push(start(transport, empty).url, **code)["topic"]
    assert empty.refs("refs/") == {}
    assert (clone.path / ".git/shallow").read_bytes() == boundary
    theirs.fsck()


@pytest.mark.parametrize(("transport", "version"), [("path", 2), ("git", 2), ("git", 0)])
def test_a_shallow_remote_does_not_make_us_shallow(transport, version, start, ours, repo, tmp_path):
    repo.commit()
    shallow = type(ours)(repo.clone(tmp_path / "shallow", "--depth=1").path)
    tip = shallow.grow(2)
    ours.git("config", "protocol.version", version)
    assert ours.fetch(start(transport, shallow).url) == {MASTER: tip}
    assert not (ours.path / ".git/shallow").exists()


def test_a_push_by_path_leaves_no_gap_in_a_shallow_remote(ours, tmp_path):
    _, middle, _ = map(ours.commit, "123")
    shallow = ours.clone(tmp_path / "shallow", "--depth=1")
    refusal = ours.push(str(shallow.path), updates={"old": middle}, prefix="refs/heads/")["old"]
    assert "missing necessary objects" in refusal
    shallow.fsck()


@pytest.mark.parametrize("transport", NETWORK)
def test_a_cut_in_mid_pack_leaves_both_sides_as_they_were(transport, start, ours, theirs):
    server, tip = start(transport), theirs.grow(size=400_000)
    server.cut_after = 100_000
    with pytest.raises(PointError, match="ended early"):
        ours.fetch(server.url, server.env)
    assert ours.pack_files() == []
    ours.grow(size=400_000)
    with pytest.raises(PointError, match="ended early"):
        ours.push(server.url, server.env)
    assert theirs.refs(PREFIX) == {"master": tip}


@pytest.mark.parametrize(
    ("transport", "after"), [("http", 50_000), ("https", 0), ("git", 0), ("ssh", 50_000)]
)
def test_a_stalled_server_times_out(transport, after, start, ours, theirs):
    server = start(transport)
    theirs.grow(size=400_000)
    server.stall_after = after
    ours.git("config", "point.timeout", "1")
    with pytest.raises(PointError, match="timed out"):
        ours.fetch(server.url, server.env)
    assert ours.pack_files() == []


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_missing_repository_is_named(transport, start, ours):
    server = start(transport)
    with pytest.raises(PointError, match="absent") as caught:
        ours.fetch(server.url.replace("theirs.git", "absent"), server.env)
    assert (caught.value.kind, bool(caught.value.hint)) == ("transport", True)


def test_a_directory_inside_a_repository_is_no_remote(ours):
    os.makedirs(ours.path / "sub/.git")
    with pytest.raises(PointError, match="no Git repository"):
        ours.fetch("./sub")


@pytest.mark.parametrize("transport", ["http", "git", "ssh"])
def test_dulwichs_client_carries_both_directions(transport, start, ours, side):
    server, other, tip = start(transport), side("other"), ours.grow()
    carrier = {
        "http": client.AbstractHttpGitClient,
        "git": client.TCPGitClient,
        "ssh": client.SSHGitClient,
    }[transport]
    with (
        mock.patch.object(carrier, "send_pack", autospec=True, side_effect=carrier.send_pack) as send,
        mock.patch.object(carrier, "fetch_pack", autospec=True, side_effect=carrier.fetch_pack) as fetch,
    ):
        assert ours.push(server.url, server.env) == {"master": None}
        assert other.fetch(server.url, server.env) == {MASTER: tip}
    assert send.call_count == fetch.call_count == 1
