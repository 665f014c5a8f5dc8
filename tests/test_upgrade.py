"""A repository that release 0.1.0 wrote, with its real code taken from this project's history."""

import io
import json
import sys
import tarfile

import pytest

from support import GIT, ROOT, jsonl, run
from transcripts import append, claude_call, claude_result, claude_row

RELEASE = "3cc5515"
CLAUDE = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The folder from which the release can be imported."""
    folder = tmp_path_factory.mktemp("release")
    git = [GIT, "-c", f"safe.directory={ROOT}"]
    if run([*git, "cat-file", "-e", RELEASE], ROOT, check=False).returncode:
        pytest.skip(f"needs a clone that holds commit {RELEASE}")
    archive = run([*git, "archive", RELEASE, "pointgit", "hooks", "skill"], ROOT).raw
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            path = folder / "pointgit" / member.name.removeprefix("pointgit/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files.extractfile(member).read())
    return folder


@pytest.fixture
def old(repo, release):
    """Runs the release's `point` in the repository."""

    def point(*args, env=None, **options):
        env = {"PYTHONPATH": release, **(env or {})}
        return run([sys.executable, "-m", "pointgit", *args], repo.path, env, **options)

    where = "import pointgit.hooks; print(pointgit.hooks.__file__)"
    assert run([sys.executable, "-c", where], repo.path, {"PYTHONPATH": release}).stdout.startswith(
        str(release)
    )
    return point


@pytest.fixture
def transcript(repo, home):
    folder = "".join(letter if letter.isalnum() else "-" for letter in str(repo.path))
    return home / ".claude/projects" / folder / "s1.jsonl"


def say(repo, transcript, *texts):
    append(transcript, *(claude_row(text, "user", text, cwd=str(repo.path)) for text in texts))


def upgrade(repo, release):
    """An upgrade puts the new code where the old was, and that is where a capture's launcher looks."""
    for launcher in (repo.path / ".git/point").rglob("launch"):
        launcher.write_text(launcher.read_text().replace(str(release), str(ROOT)))


def test_work_goes_on_with_its_points_sessions_capture_and_caches(repo, remote, old, release, transcript):
    old("init")
    say(repo, transcript, "Bound the retries")
    repo.write("retry.py", "RETRIES = 3\n")
    append(transcript, claude_call("c1", "point commit -m Bound retry.py"))
    old("commit", "-m", "Bound", "retry.py", env=CLAUDE)
    append(transcript, claude_result("c1", "committed"))
    old("push", env={"POINT_SESSION": "worker"})
    old("resume", "master", "--branch", "idea", env={"POINT_SESSION": "worker"})
    old("stash", "-", input=jsonl("Try jitter"), env={"POINT_SESSION": "worker"})
    for command in (["search", "retries"], ["why", "HEAD"], ["resume", "--budget", "2000"], ["log", "--all"]):
        old(*command, env={"POINT_SESSION": "reader"})
    assert list((repo.path / ".git/point/cache").iterdir())
    say(repo, transcript, "Add a deadline")
    repo.write("retry.py", "RETRIES = 3\nDEADLINE = 60\n")
    repo.git("add", "retry.py")
    append(transcript, claude_call("c2", "point capture prepare && git commit -m Deadline"))
    old("capture", "prepare", env=CLAUDE)
    stored = repo.points()
    upgrade(repo, release)

    repo.git("commit", "-m", "Deadline", env=CLAUDE)
    assert repo.manifest()["git"]["commit"] == repo.git("rev-parse", "HEAD")
    assert repo.json("capture", "finish", env=CLAUDE)["point"] == repo.refs()["heads/master"]
    append(transcript, claude_result("c2", "committed"))
    say(repo, transcript, "Thanks")
    append(transcript, claude_call("c3", "point stash"))
    repo.point("stash", env=CLAUDE)
    said = [text for text in repo.contents("refs/points/heads/master") if text != "committed"]
    assert said == ["Bound the retries", "Add a deadline", "Thanks"]
    assert repo.stash("Full jitter", session="worker")["parents"] == [stored[-1]]
    assert repo.contents("refs/points/heads/idea")[-2:] == ["Try jitter", "Full jitter"]

    assert "Add a deadline" in repo.point("search", "deadline").stdout
    assert "Bound the retries" in repo.point("why", "retry.py:1").stdout
    assert "Thanks" in repo.point("resume", "--budget", "2000", session="reader").stdout
    repo.point("init")
    repo.point("doctor")
    repo.point("push", "--all", session="worker")
    assert set(stored) < set(remote.points())
    repo.fsck()


def test_what_it_imported_is_not_stored_again(repo, old, transcript):
    say(repo, transcript, "Long ago")
    old("import")
    say(repo, transcript, "Today")
    repo.point("import")
    assert sorted(repo.contents()) == ["Long ago", "Today"]


def test_it_reads_and_accepts_every_point_written_today(repo, remote, old, transcript, tmp_path):
    answer = claude_row("a", "assistant", [{"type": "text", "text": "Done"}])
    answer["message"].update(model="claude", usage={"input_tokens": 5, "output_tokens": 2})
    say(repo, transcript, "Bound the retries")
    append(transcript, answer)
    repo.point("import")
    say(repo, transcript, "Go on")
    repo.point("stash", "--transcript", transcript)
    repo.point("push", "--all")
    reader = tmp_path / "reader"
    remote.git("clone", "-q", "--no-local", remote.path, reader)
    assert json.loads(old("-C", reader, "fetch", "--json").stdout)["points"] == len(remote.points())
    assert "Go on" in old("-C", reader, "resume").stdout
    old("-C", reader, "doctor")
