import os
import random
import re
import shutil
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from pointgit.git.commit import commit
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from random_worktrees import PATHS, disturb, populate
from support import GIT_PATH, Repo, needs_ref_files, run

DATES = {"GIT_AUTHOR_DATE": "1700000000 +0530", "GIT_COMMITTER_DATE": "1700000001 -0100"}


def point_commit(repo, message="Change", env=None, **options):
    with GitRepository(repo.path, {**os.environ, **DATES, **(env or {})}) as git:
        return commit(git, message, **options)


def state(repo):
    """All that a commit may change, as git sees it."""
    return (
        repo.git("rev-parse", "HEAD", check=False),
        repo.git("ls-files", "-sv", "--sparse"),
        repo.git("--no-optional-locks", "status", "--porcelain"),
        repo.git("write-tree", check=False),
        {str(log.relative_to(repo.path)): log.read_bytes() for log in repo.path.glob(".git/logs/**/[Hm]*")},
        sorted(set(os.listdir(repo.path / ".git")) - {"point", "COMMIT_EDITMSG"}),
    )


def copy_of(repo):
    return Repo(shutil.copytree(repo.path, repo.path.with_name("twin"), symlinks=True))


def assert_like_git(repo, message="Change", env=None, all=False, paths=()):
    twin = copy_of(repo)
    if paths:
        twin.git("add", "--", *paths)
    twin.git("commit", "-m", message, *["-a"] * all, "--", *paths, env={**DATES, **(env or {})})
    made = point_commit(repo, message, env, all=all, paths=paths)
    assert repo.git("cat-file", "commit", made.id) == twin.git("cat-file", "commit", "HEAD")
    assert state(repo) == state(twin)
    repo.fsck()
    shutil.rmtree(twin.path)
    return made


def assert_refused(repo, reason, **options):
    before = state(repo)
    with pytest.raises(PointError, match=reason) as raised:
        point_commit(repo, **options)
    assert state(repo) == before
    return raised.value


def hook(repo, name, body):
    repo.write(f".git/hooks/{name}", f"#!/bin/sh\nPATH={GIT_PATH}\n{body}\n").chmod(0o755)


@pytest.fixture
def edited(repo):
    repo.write("README.md", "edited\n")
    return repo


@pytest.mark.parametrize("seed", range(10))
def test_random_worktrees_commit_as_with_git(tmp_path, seed):
    rng = random.Random(seed)
    repo = populate(tmp_path / "repo", rng)
    for _ in range(5):
        for _ in range(4):
            disturb(repo, rng)
        present = [path for path in [*PATHS, "d", "d/e", "."] if os.path.lexists(repo.path / path)]
        paths = rng.sample(present, 2) if rng.random() < 0.6 else []
        all = not paths and rng.random() < 0.7
        for path in PATHS:  # the copy's stat data is stale, so make the original's stale too
            if os.path.lexists(repo.path / path):
                os.utime(repo.path / path, (1, rng.randrange(10**9)), follow_symlinks=False)
        twin = copy_of(repo)
        if not paths or twin.run_git("add", "--", *paths, check=False).returncode == 0:
            done = twin.run_git("commit", "-mChange", *["-a"] * all, "--", *paths, env=DATES, check=False)
            try:
                made = point_commit(repo, all=all, paths=paths)
            except PointError as error:
                assert done.returncode or "staged for removal" in error.message
            else:
                assert repo.git("ls-tree", "-r", made.id) == twin.git("ls-tree", "-r", "HEAD")
                assert made.id == twin.git("rev-parse", "HEAD")
                assert repo.git("ls-files", "-s") == twin.git("ls-files", "-s")
                assert repo.git("write-tree") == twin.git("write-tree")
        shutil.rmtree(twin.path)
    repo.fsck()


@pytest.mark.parametrize("format", ["sha1", "sha256"])
def test_the_first_commit_and_a_detached_one(tmp_path, format):
    repo = Repo.init(tmp_path / "repo", f"--object-format={format}")
    assert_refused(repo, "nothing to commit")
    repo.write("a/b", "b")
    first = assert_like_git(repo, paths=["."])
    assert (first.parents, first.branch, first.base) == ((), "main", None)
    repo.git("checkout", "-q", "--detach")
    repo.write("a/b", "changed")
    second = assert_like_git(repo, all=True)
    assert second[1:5] == (repo.git("rev-parse", "HEAD^{tree}"), (first.id,), None, first.id)


def test_paths_take_new_and_deleted_files_and_leave_the_rest_staged(repo):
    repo.commit("More", {"d/gone": "1", "d/directory/x": "3", "other": "4", ".gitignore": "*.o"})
    repo.git("gc", "-q")
    shutil.rmtree(repo.path / "d")
    for name in ("d/directory", "d/[new].txt", "d/ignored.o", "other", "promised"):
        repo.write(name, "new")
    repo.git("add", "other")
    repo.git("add", "-N", "promised")
    assert_like_git(repo, paths=["d"])
    assert repo.git("status", "--porcelain") == "M  other\n A promised"


def test_a_directory_takes_the_place_of_a_file(repo):
    (repo.path / "README.md").unlink()
    repo.write("README.md/a", "a")
    point_commit(repo, paths=["README.md/a"])
    assert repo.git("ls-tree", "-r", "--name-only", "HEAD") == repo.git("ls-files") == "README.md/a"


def test_paths_are_relative_to_the_start(edited, tmp_path):
    below = Repo(edited.write("d/a", "a").parent)
    edited.write("b", "b")
    (tmp_path / "link").symlink_to(edited.path)
    point_commit(below, paths=["a", "../README.md", tmp_path / "link/b"])
    assert edited.git("status", "--porcelain") == ""


def test_a_path_that_git_has_already_removed(repo):
    repo.git("mv", "README.md", "README.txt")
    point_commit(repo, paths=["README.md", "README.txt"])
    assert repo.git("ls-tree", "--name-only", "HEAD") == "README.txt"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *(("missing", "matches no file"), (".git/config", "matches no file"), ("link/a", "matches no file")),
        *(("../outside", "not in the worktree"), ("", "not in the worktree"), ("out/a", "is ignored")),
        *(("nested", "no commit"), ("nested/a", "matches no file"), ("GIT~1", "does not allow")),
    ],
)
def test_bad_paths_are_refused(edited, path, reason):
    edited.write(".gitignore", "out/")
    Repo.init(edited.path / "nested")
    for name in ("out/a", "nested/a", "GIT~1"):
        edited.write(name, "a")
    (edited.path / "link").symlink_to("nested")
    assert_refused(edited, reason, paths=["README.md", path])


def test_gitlinks_are_added_and_follow_their_repository(repo):
    nested = Repo.init(repo.path / "nested")
    nested.commit()
    assert_like_git(repo, paths=["nested"])
    nested.commit("Second")
    assert_like_git(repo, all=True)


@pytest.mark.parametrize("where", [["config"], ["config", "--file=.gitmodules"]])
def test_a_submodule_with_ignore_all_is_committed_only_by_name(repo, tmp_path, where):
    repo.git("submodule", "add", "-q", repo.clone(tmp_path / "library").path, "lib")
    repo.git(*where, "submodule.lib.ignore", "all")
    repo.git("commit", "-qam", "Add lib")
    pinned, moved = repo.git("rev-parse", "HEAD:lib"), Repo(repo.path / "lib").commit()
    assert_refused(repo, "nothing to commit", all=True)
    for options in ({"all": True}, {"paths": ["."]}):
        repo.write("README.md", str(options))
        point_commit(repo, **options)
        assert repo.git("rev-parse", "HEAD:lib", ":lib").split() == [pinned, pinned]
    point_commit(repo, paths=["lib"])
    assert repo.git("rev-parse", "HEAD:lib") == moved


@pytest.mark.parametrize("attributes", ["", "* text=auto", "* filter=count"])
@pytest.mark.parametrize("line", [b"\0\r\n", b"text\n"])
def test_a_large_file_is_never_held_in_memory(repo, monkeypatch, attributes, line):
    monkeypatch.setattr("pointgit.git.worktree.status.LARGE_BYTES", 1000)
    repo.git("config", "filter.count.clean", shutil.which("wc", path=os.defpath) + " -c")
    repo.write(".git/info/attributes", attributes)
    size = repo.write("large", line * 2**21).stat().st_size
    tracemalloc.start()
    try:
        point_commit(repo, paths=["large"])
        os.utime(repo.path / "large", (1, 1))
        with pytest.raises(PointError, match="nothing to commit"):
            point_commit(repo, all=True)
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
    assert repo.git("rev-parse", "HEAD:large") == repo.git("hash-object", "large")
    assert not list(repo.path.rglob("*.keep"))
    repo.fsck()


def test_a_large_file_still_gets_its_line_ends_converted(repo, monkeypatch):
    monkeypatch.setattr("pointgit.git.worktree.status.LARGE_BYTES", 10)
    repo.git("config", "core.autocrlf", "input")
    repo.write("large", "text\r\n" * 10)
    assert_like_git(repo, paths=["large"])


@pytest.mark.parametrize("gc", ["gc -q", "gc -q --prune=now"])
@pytest.mark.parametrize("options", [{"all": True}, {"paths": ["README.md"]}])
def test_a_gc_during_a_hook_takes_nothing_that_only_an_old_pack_held(edited, gc, options):
    edited.git("stash", "-q")
    edited.git("gc", "-q")
    edited.git("stash", "pop", "-q")
    edited.write("staged", "x")
    edited.git("add", "staged")
    for path in edited.path.glob(".git/objects/pack/*"):
        os.utime(path, (1, 1))
    hook(edited, "pre-commit", f"unset GIT_INDEX_FILE; git {gc}")
    point_commit(edited, **options)
    assert edited.git("show", "HEAD:README.md") == "edited"
    edited.fsck()


def test_a_commit_is_refused_if_what_a_hook_staged_has_been_pruned(edited):
    hook(edited, "pre-commit", "echo new >new; git add new; rm new; unset GIT_INDEX_FILE; git prune")
    assert_refused(edited, "nothing was committed: object .* is missing", all=True)


@pytest.mark.parametrize("name", ["pre-commit", "reference-transaction"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_during_a_hook_leaves_nothing_in_the_way_of_git(edited, name, ending):
    before = state(edited)
    hook(edited, name, f"kill -{int(ending)} $PPID; sleep 0.2")
    assert edited.point("commit", "-am", "Change", check=False).returncode == -ending
    if ending == signal.SIGKILL:
        edited.stash("the next save")
    else:
        assert state(edited) == before
    assert not list(edited.path.rglob("*.lock"))


def test_a_new_file_joins_a_directory_of_another_case(repo):
    repo.commit("More", {"Docs/a": "a"})
    repo.git("config", "core.ignoreCase", "true")
    repo.write("docs/b", "b")
    point_commit(repo, paths=["."])
    assert repo.git("ls-files") == "Docs/a\nDocs/b\nREADME.md"


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout(repo, index):
    repo.commit("More", {"in/a": "a", "out/deep/b": "b", "far/c": "c"})
    repo.git("sparse-checkout", "set", index, "in")
    repo.write("in/a", "changed")
    assert_like_git(repo, all=True)
    repo.write("in/new", "new")
    assert_like_git(repo, paths=["."])
    repo.write("out/deep/b", "changed")
    assert_refused(repo, "outside the sparse checkout", paths=["out"])
    repo.write("in/a", "again")
    assert point_commit(repo, all=True)
    assert repo.git("status", "--porcelain") == " M out/deep/b"


def test_long_paths_in_a_version_4_index(repo):
    repo.git("update-index", "--index-version", "4")
    for name in ("a" * 127, "b" * 128, "c" * 200 + "/" + "d" * 200, "e"):
        repo.write(name, "x")
    assert_like_git(repo, paths=["."])


def test_a_racy_change_left_out_of_the_commit_stays_visible(repo):
    repo.git("config", "core.trustCtime", "false")
    file = repo.path / "README.md"
    os.utime(file, (1000, 1000))
    repo.git("add", "README.md")
    file.write_text("HELLO\n")
    for path in (file, repo.path / ".git/index"):
        os.utime(path, (1000, 1000))
    repo.write("new", "new")
    point_commit(repo, paths=["new"])
    assert repo.git("status", "--porcelain") == " M README.md"


def test_a_clean_filter_runs_and_must_succeed(repo):
    repo.write(".gitattributes", "*.up filter=up ident")
    repo.git("config", "filter.up.clean", "echo %f 100%%; sed s/a/A/")
    repo.write("it's $a.up", "a $Id: 1 $\n")
    assert_like_git(repo, paths=["."])
    repo.write("b.up", "secret")
    repo.git("config", "filter.up.clean", "echo no key >&2; false")
    assert_refused(repo, "no key", paths=["b.up"])
    long_running = {"GIT_CONFIG_PARAMETERS": "'filter.up.process=serve'"}
    assert_refused(repo, "only git can run", paths=["b.up"], env=long_running)


@pytest.mark.parametrize("autocrlf", ["true", "input"])
@pytest.mark.parametrize("content", ["a\n", "a\r\n", "a\r\nb\n"])
def test_safecrlf_refuses_what_git_refuses(repo, autocrlf, content):
    repo.git("config", "core.safecrlf", "true")
    repo.git("config", "core.autocrlf", autocrlf)
    repo.write("new", content)
    if repo.run_git("hash-object", "-w", "new", check=False).returncode:
        assert_refused(repo, "safecrlf", paths=["new"])
    else:
        assert_like_git(repo, paths=["new"])


def test_a_file_that_is_not_in_its_stated_encoding(repo):
    repo.write(".gitattributes", "*.rc working-tree-encoding=UTF-16")
    repo.write("a.rc", "é".encode("utf-16"))
    assert_like_git(repo, paths=["."])
    repo.write("a.rc", "é".encode("utf-16-le"))
    assert_refused(repo, "byte-order mark", all=True)


@pytest.mark.parametrize(
    "setting",
    [
        *("commit.cleanup=default", "commit.cleanup=strip", "commit.cleanup=verbatim", "commit.verbose=true"),
        *("commit.cleanup=scissors", "i18n.commitEncoding=ISO-8859-1", "author.name=A. N. Other"),
    ],
)
def test_messages_and_settings(edited, setting):
    edited.git("config", *setting.split("="))
    scissors = "# " + "-" * 24 + " >8 " + "-" * 24
    message = f"\n \n  Tïtle\t two \r\nmore\n\n\n# note\n\udce9\u2028\x0c\n{scissors}\nend"
    assert_like_git(edited, message, all=True)


@pytest.mark.parametrize(("message", "reason"), [(" \n", "is empty"), ("a\0b", "NUL")])
def test_bad_messages(edited, message, reason):
    assert_refused(edited, reason, message=message, all=True)


@pytest.mark.parametrize(
    "date",
    [
        *("@5 +0100", "1700000000", "2005-04-07T22:13:13", "2005-04-07 22:13:13.019 -0330"),
        *("2005-04-07T22:13:13Z", "Thu, 07 Apr 2005 22:13:13 +0200", "Thu Apr 7 22:13:13 2005 -0700"),
    ],
)
def test_dates(edited, date):
    assert_like_git(edited, env={"GIT_AUTHOR_DATE": date}, all=True)


def test_identity(edited, home):
    assert_refused(edited, "GIT_AUTHOR_DATE", env={"GIT_AUTHOR_DATE": "soon"}, all=True)
    assert_refused(edited, "not an author", author="Ada", all=True)
    point_commit(edited, all=True, author="Ada <ada@example.com>")
    assert edited.git("log", "-1", "--format=%an %ae %cn") == "Ada ada@example.com Dev"
    (home / ".gitconfig").unlink()
    edited.write("README.md", "again")
    assert "with no git" in assert_refused(edited, "name and email", all=True).hint
    point_commit(edited, all=True, author="Ada <ada@example.com>")
    assert edited.git("log", "-1", "--format=%cn") == "Ada"


@needs_ref_files
def test_no_reflog_is_started_where_they_are_off(edited):
    edited.git("config", "core.logAllRefUpdates", "false")
    shutil.rmtree(edited.path / ".git/logs/refs")
    assert_like_git(edited, all=True)


@pytest.fixture
def diverged(repo):
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("Side", {"README.md": "side\n"})
    repo.git("checkout", "-q", "main")
    repo.commit("Main", {"README.md": "main\n"})
    return repo


def test_a_merge_is_concluded_even_with_no_change(diverged):
    diverged.git("merge", "side", check=False)
    assert_refused(diverged, "unresolved conflict")
    assert_refused(diverged, "in part", paths=["README.md"])
    diverged.write("README.md", "main\n")
    merge_head = (diverged.path / ".git/MERGE_HEAD").read_bytes()
    assert len(point_commit(diverged, all=True).parents) == 2
    assert diverged.git("reflog", "-1", "--format=%gs") == "commit (merge): Change"
    assert not list(diverged.path.glob(".git/*MERGE*"))
    diverged.write(".git/MERGE_HEAD", merge_head)  # as a crash just after the commit leaves it
    with pytest.raises(PointError, match="nothing to commit"):
        point_commit(diverged)


@pytest.mark.parametrize("command", ["cherry-pick side", "-c rerere.enabled=true merge side"])
def test_what_only_git_can_conclude_is_refused(diverged, command):
    diverged.git(*command.split(), check=False)
    assert_refused(diverged, "only git can conclude", all=True)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("arguments", [[], ["-a"], ["a"]])
def test_hooks_see_what_they_see_under_git(repo, tmp_path, linked, arguments):
    for name in ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"):
        variables = "$PWD $GIT_DIR $GIT_PREFIX $GIT_EDITOR $GIT_AUTHOR_NAME $GIT_AUTHOR_DATE"
        hook(repo, name, f'echo {name} "$@" {variables}; git status --porcelain >&2')
    top = repo.worktree(tmp_path / "linked") if linked else repo
    below = Repo(top.path / "d")
    base = top.commit("More", {"d/a": "a", "b": "b"})

    def prepare():
        top.git("reset", "-q", "--hard", base)
        top.write("d/a", "changed")
        top.write("b", "changed")
        top.git("add", "b")

    prepare()
    expected = below.run_git("commit", "-qmChange", *arguments, env=DATES).stderr
    prepare()
    made = point_commit(below, all=arguments == ["-a"], paths=["a"] if arguments == ["a"] else [])
    assert made.hook_output == expected
    assert top.git("rev-parse", "HEAD", "HEAD@{0}", f"{made.branch}@{{0}}").split() == [made.id] * 3


@pytest.mark.parametrize("options", [{}, {"all": True}, {"paths": ["README.md"]}])
def test_hooks_may_restage_and_reword(edited, options):
    edited.git("config", "core.splitIndex", "true")
    edited.git("add", ".")
    hook(edited, "pre-commit", "echo formatted >README.md; git add README.md")
    hook(edited, "commit-msg", 'echo "\nChange-Id: 1" >>"$1"')
    twin = copy_of(edited)
    twin.git("commit", "-mChange", *["-a"] * ("all" in options), *options.get("paths", []), env=DATES)
    seen = []
    made = point_commit(edited, before_write=lambda _, tree: seen.append(tree), **options)
    assert (made.id, *seen) == tuple(twin.git("rev-parse", "HEAD", "HEAD^{tree}").split())
    assert edited.git("status", "--porcelain") == twin.git("status", "--porcelain")


@pytest.mark.parametrize("name", ["pre-commit", "prepare-commit-msg", "commit-msg", "reference-transaction"])
def test_a_refusing_hook_changes_nothing(edited, name, capfd):
    hook(edited, name, "echo $REASON; exit 1")
    options = {"all": True, "hook_env": {"REASON": "too long"}}
    assert_refused(
        edited, f"{name} hook refused.*\ntoo long", before_write=lambda *_: pytest.fail("called"), **options
    )
    assert point_commit(edited, skip_hook=lambda path: path.name == name, **options).hook_output == ""
    assert capfd.readouterr() == ("", "")


def test_a_failing_post_commit_hook_is_only_reported(edited):
    hook(edited, "post-commit", "echo sorry; exit 1")
    assert point_commit(edited, all=True).hook_output == "sorry\n"


def test_before_write_can_stop_the_commit(edited):
    def refuse(*_):
        raise PointError("input", "bad events")

    assert_refused(edited, "bad events", all=True, before_write=refuse)


def test_commits_at_the_same_time_form_one_line(repo):
    names = [repo.write(f"file{number}", "x").name for number in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        made = list(pool.map(lambda name: point_commit(repo, name, paths=[name]).id, names))
    assert set(made) == set(repo.git("rev-list", "--min-parents=1", "HEAD").split())
    assert repo.git("status", "--porcelain") == ""


@needs_ref_files
def test_a_shared_repository_stays_writable_for_the_group(edited):
    edited.git("config", "core.sharedRepository", "group")
    point_commit(edited, all=True)
    for name in ("index", "refs/heads/main", "logs/HEAD"):
        assert (edited.path / ".git" / name).stat().st_mode & 0o060 == 0o060


@needs_ref_files
@pytest.mark.parametrize("target", ["alias", "main"])
def test_a_head_that_names_its_branch_indirectly_is_refused(edited, target):
    edited.git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
    as_link = f"core.preferSymlinkRefs={target == 'main'}"
    edited.git("-c", as_link, "symbolic-ref", "HEAD", f"refs/heads/{target}")
    assert_refused(edited, "directly", all=True)


def test_a_branch_that_moved_meanwhile_is_not_overwritten(edited):
    edited.git("pack-refs", "--all")
    other = edited.git("commit-tree", "-pHEAD", "-mOther", "HEAD^{tree}")
    hook(edited, "commit-msg", f"git update-ref HEAD {other}; git pack-refs --all")
    with pytest.raises(PointError, match="HEAD moved"):
        point_commit(edited, all=True)
    assert edited.git("rev-parse", "HEAD") == other


@needs_ref_files
@pytest.mark.parametrize("name", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_lock_of_git_is_never_removed(edited, name, monkeypatch):
    monkeypatch.setattr("pointgit.git.files._PATIENCE_SECONDS", 0)
    lock = edited.write(f".git/{name}", "")
    os.utime(lock, (1, 1))
    assert_refused(edited, re.escape(name), all=True)
    assert lock.exists()


def test_a_file_system_without_hard_links(edited, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert_like_git(edited, all=True)


KILLED_AT_STEP = """
import os, pathlib, signal, sys
from pointgit.git.commit import commit
from pointgit.git.repository import GitRepository

steps = iter(range(int(sys.argv[1])))
def count(event, args):
    # A lock on an object takes seconds to be found stale, and has its own test.
    if event in ("os.link", "os.rename", "os.remove") and "objects" not in str(args[0]):
        if next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
commit(GitRepository(pathlib.Path.cwd(), os.environ), "Change", paths=["README.md"])
"""


def test_a_killed_commit_needs_no_clean_up(repo):
    for step in range(100):
        base = repo.git("rev-parse", "HEAD")
        repo.write("README.md", f"step {step}")
        done = run([sys.executable, "-c", KILLED_AT_STEP, step], repo.path, check=False)
        if done.returncode == 0:
            break
        assert done.returncode == -9, done.stderr
        if repo.git("rev-parse", "HEAD") == base:
            point_commit(repo, paths=["README.md"])
        else:
            with pytest.raises(PointError, match="nothing to commit"):
                point_commit(repo, paths=["README.md"])
        assert repo.git("rev-parse", "HEAD^") == base
        assert repo.git("status", "--porcelain") == ""
        assert not [*repo.path.rglob("*.lock"), *repo.path.glob(".git/index.*")]
    assert 8 < step < 99
    repo.fsck()
