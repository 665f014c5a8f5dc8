"""point redact, with real git as the judge of what is left."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

import pointgit
from pointgit import Incomplete, PointError
from pointgit.operations.project import Project
from pointgit.operations.rewrite import scan
from pointgit.operations.rewrite.redact import redact
from servers import install_hook
from support import POINT, Repo, chain, forge, jsonl, message

SECRET = "plum-velvet-4711"
MARK = "[REDACTED:literal]"


def run_redact(repo, literal=SECRET, **options):
    with closing(Project(repo.path, dict(os.environ))) as project:
        return redact(project, literal, **options)


def save(repo, text, session=None, *revisions, resume=False):
    with pointgit.open(repo.path) as opened:
        if resume or revisions:
            opened.session(session).resume(*revisions)
        return opened.session(session).stash([message(text)]).point


def files_with(repo, text):
    paths = [path for path in (repo.path / ".git").rglob("*") if "point" in path.parts and path.is_file()]
    return [path for path in paths if text.encode() in path.read_bytes()]


def assert_gone(repo, text=SECRET):
    repo.git("gc", "-q", "--prune=now")
    assert text not in repo.git("cat-file", "--batch-all-objects", "--batch")
    assert not files_with(repo, text)
    repo.fsck()


def test_replacements_keep_the_shape_authors_and_times(repo):
    token = "ghp_" + "x7Kq2Lm9Zp4Rt8Vb1Nc6Ws3Yd5Hf0Jg2Ae7U"

    def edit(name, files):
        files["session.jsonl"] = jsonl(f"b {token}" if name == "b" else name)

    old = forge(repo, {"a": [], "b": ["a"], "c": ["a"], "d": ["c", "b"]}, edit=edit)
    result = repo.json("redact")
    new = {each["old"]: each["new"] for each in result["replaced"]}
    assert list(new) == [old["b"], old["d"]] and result["redactions"] == 1
    assert repo.refs() == {"heads/master": new[old["d"]]}
    assert repo.manifest()["parents"] == [old["c"], new[old["b"]]]
    assert [repo.manifest(id)["redactions"] for id in new.values()] == [1, 0]
    for before, after in new.items():
        assert repo.manifest(after)["replaces"] == before
        signed = [repo.git("log", "-1", "--format=%an %ae %ai %ci %s", id) for id in (before, after)]
        assert signed[0] == signed[1]
    assert_gone(repo, token)
    assert repo.json("redact")["replaced"] == []


def test_a_literal_leaves_titles_branch_names_and_paths_and_the_commit_link_stays(repo):
    repo.git("checkout", "-q", "-b", f"fix/{SECRET}")
    commit = repo.commit("Add", {f"{SECRET}.txt": "x"})
    repo.point(
        "stash", "-", "--commit", "HEAD", "-m", f"{SECRET}!", "-m", f"Uses {SECRET}", input=jsonl(SECRET)
    )
    done = repo.point("redact", input=f"\ufeff{SECRET}\r\n")
    assert SECRET not in done.stdout + done.stderr and "git gc --prune=now" in done.stderr
    manifest = repo.manifest()
    assert (manifest["git"]["commit"], manifest["git"]["branch"]) == (commit, f"fix/{MARK}")
    assert manifest["change"]["files"][0]["path"] == f"{MARK}.txt" and manifest["redactions"] == 5
    assert repo.git("log", "--format=%B", "refs/points/heads/master") == f"{MARK}!\n\nUses {MARK}"


def test_a_title_that_was_cut_inside_the_secret_is_made_again(repo):
    save(repo, "x" * 58 + " " + SECRET)
    assert SECRET[:10] in repo.git("log", "--format=%s", "refs/points/heads/master")
    run_redact(repo)
    assert_gone(repo, SECRET[:10])


def test_sessions_go_on_from_the_replacements(repo, api):
    first = save(repo, SECRET, "a", resume=True)
    save(repo, "detached", "b", first)
    save(repo, "ahead", "c", resume=True)
    save(repo, "diverged", "a")
    run_redact(repo)
    assert_gone(repo)
    assert not api.session("c").resume(new=True).points
    for session in "abc":
        save(repo, f"more {session}", session)
    expected = [MARK, "detached", "ahead", "diverged", "more a", "more b", "more c"]
    assert sorted(repo.contents()) == sorted(expected) and len(repo.refs()) == 3


def test_captures_receipts_kept_segments_and_the_cache_are_cleaned_in_every_worktree(repo, tmp_path):
    forge(repo, chain(300))
    other = repo.worktree(tmp_path / "other")
    for session in ("kept", "linked"):
        repo.point("capture", "prepare", "-", "-m", SECRET, input=jsonl(SECRET), session=session)
    kept = repo.json("capture", "cancel", session="kept")["kept"]
    repo.commit()
    repo.point("capture", "finish", session="linked")
    other.point("capture", "prepare", "-", "-m", SECRET, input=jsonl(SECRET, "after"))
    repo.write(".git/point/captures/0.pending.1.tmp", SECRET)
    repo.point("log")
    assert {path.suffix for path in files_with(repo, SECRET)} >= {".sqlite", ".receipt", ".pending", ".jsonl"}
    run_redact(repo)
    assert_gone(repo)
    assert repo.json("capture", "finish", session="linked")["point"] == repo.refs()["heads/master"]
    other.commit()
    assert other.json("capture", "finish")["redactions"] == 2
    repo.point("stash", kept)
    assert repo.contents("-3", "refs/points/heads/master") == [MARK, MARK, "after", MARK]


def test_a_dry_run_writes_nothing(repo):
    point = save(repo, SECRET, "a", resume=True)
    repo.point("capture", "prepare", "-", input=jsonl(SECRET))

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in repo.path.rglob("*")}

    before = contents()
    result = repo.json("redact", "--dry-run", "--stdin", input=SECRET)
    assert contents() == before and result["redactions"] == 2 and result["branches"] == ["master"]
    assert [(each["old"], each["new"]) for each in result["replaced"]] == [(point, None)]


def test_a_published_point_stays_and_its_secret_must_be_rotated(repo, remote):
    published = save(repo, SECRET)
    repo.point("push")
    save(repo, f"again {SECRET}")
    error = repo.error("redact", input=SECRET)
    assert published[:12] in error["message"] and "rotate" in error["hint"]
    assert repo.points()[0] == published and repo.contents() == [SECRET, f"again {MARK}"]
    repo.point("push")


def test_a_point_that_a_push_may_have_sent_stays_and_can_be_published_once_allowed(repo, remote):
    tried = [save(repo, SECRET), save(repo, "next")]
    install_hook(remote, "pre-receive", "exit 1")
    repo.error("push")
    (remote.path / "hooks/pre-receive").unlink()
    repo.git("config", "point.secretPattern", "plum-[a-z0-9-]+")
    for command in ("push", "redact"):
        assert "rotate" in (hint := repo.error(command)["hint"]) and "point.secretAllow" in hint
    repo.git("config", "--add", "point.secretAllow", SECRET)
    repo.point("push")
    assert remote.points() == tried


def test_a_push_that_read_its_tips_before_a_redact_sends_nothing(repo):
    old = save(repo, SECRET)
    run_redact(repo)
    with (
        closing(Project(repo.path, dict(os.environ))) as project,
        pytest.raises(PointError, match="rewritten"),
    ):
        scan.note_sending(project, [old])


def test_a_string_in_a_point_branch_name_is_reported(repo, api):
    api.create_branch(SECRET, save(repo, "clean"))
    with pytest.raises(Incomplete, match="in its name") as caught:
        run_redact(repo)
    assert SECRET not in caught.value.message


@pytest.mark.parametrize(
    "damage", [{"manifest.json": "{"}, {"session.jsonl": jsonl("one", "too many")}], ids=min
)
def test_damage_elsewhere_is_reported_and_the_rest_is_cleaned(repo, damage):
    forge(repo, chain(1), "refs/points/heads/bad", lambda _, files: files.update(damage))
    save(repo, SECRET)
    assert repo.error("redact", input=SECRET)["kind"] == "damaged"
    assert_gone(repo)


def test_a_damaged_capture_is_reported_and_cleaned_once_it_is_set_aside(repo):
    repo.point("capture", "prepare", "-", "-m", SECRET, input=jsonl("first", SECRET))
    (path,) = repo.path.glob(".git/point/captures/*.pending")
    path.write_bytes(path.read_bytes().replace(b"\t", b" ", 1))
    assert "point doctor" in repo.error("redact", input=SECRET)["hint"]
    repo.point("doctor", "--fix")
    run_redact(repo)
    assert not files_with(repo, SECRET) and files_with(repo, MARK)


@pytest.mark.parametrize("given", [b"", b"\n", b"ab\n", b"\xff\xfe\x00a", b"a" * 500_000], ids=len)
def test_an_unusable_string_is_refused(repo, given):
    assert repo.error("redact", "--stdin", input=given)["kind"] == "input"


def test_a_string_given_as_an_argument_is_refused_and_not_repeated(repo):
    done = repo.point("redact", SECRET, check=False)
    assert done.returncode == 2 and SECRET not in done.stderr


def test_a_pipe_that_never_closes_does_not_hang(repo):
    save(repo, SECRET)
    with subprocess.Popen([POINT, "redact"], cwd=repo.path, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
    assert repo.contents() == [SECRET]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("save_between", [False, True])
def test_a_second_run_finishes_one_that_stopped_at_any_step(repo, tmp_path, monkeypatch, save_between):
    first = save(repo, SECRET, "a", resume=True)
    save(repo, "detached", "b", first)
    outcomes, real = set(), os.replace

    def stopping(*args, **options):
        if next(steps) >= stop:
            raise Killed
        return real(*args, **options)

    for stop in count():
        copy, steps = Repo(shutil.copytree(repo.path, tmp_path / str(stop))), count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", stopping)
            try:
                run_redact(copy)
                break
            except Killed:
                pass
        copy.git("prune", "--expire=now")
        between = [save(copy, "between", "a") and "between"] if save_between else []
        run_redact(copy)
        outcomes.add(tuple(copy.refs().items()))
        for session in "ab":
            save(copy, session, session)
        assert sorted(copy.contents()) == sorted([MARK, "detached", *between, "a", "b"])
        assert len(copy.refs()) == 2 and not files_with(copy, SECRET)
    assert stop > 8 and (save_between or len(outcomes) == 1)


def test_saves_alongside_are_kept_and_do_not_bring_the_secret_back(repo):
    save(repo, SECRET)

    def work(name):
        for number in range(8):
            save(repo, f"{name} {number}", f"{name}{number // 3}", resume=name != "c" and number % 3 == 0)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, name) for name in "abc"]
        run_redact(repo)
        for worker in workers:
            worker.result()
    assert sorted(repo.contents()) == [MARK, *(f"{name} {number}" for name in "abc" for number in range(8))]
    assert_gone(repo)


def test_a_secret_in_a_manifest_stops_the_push_until_it_is_replaced(repo, remote, api):
    commit = repo.commit("Add", {f"clients/{SECRET}.txt": "x"})
    api.session(f"job-{SECRET}").stash([message("clean")], commit=commit)
    repo.git("config", "point.secretPattern", r"plum-\w+-\d+")
    assert repo.error("push")["kind"] == "secret" and not remote.refs()
    assert run_redact(repo, None).redactions == 2
    repo.point("push")
    manifest = remote.manifest()
    assert SECRET not in str(manifest) and manifest["git"]["commit"] == commit


def test_what_replaces_what_is_on_record_before_a_ref_moves(repo, monkeypatch):
    old = [save(repo, SECRET), save(repo, "later")]
    run_redact(repo, dry_run=True)
    record = repo.path / ".git/point/replaced"
    assert not record.exists()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("pointgit.store.branches.Branches.move", lambda *_: 1 / 0)
        run_redact(repo)
    lines = record.read_text().strip().splitlines()
    run_redact(repo)
    assert lines == [f"{before} {after}" for before, after in zip(old, repo.points(), strict=True)]
