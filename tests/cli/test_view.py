import os
import shutil
import stat
from contextlib import closing
from pathlib import Path

import pytest

from hooked import source
from pointgit.operations.project import Project
from pointgit.operations.query.view import gather
from support import chain, forge, jsonl, message, snapshot


def commit_url(repo):
    with closing(Project(repo.path, dict(os.environ))) as project:
        return gather(project).commit_url


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_by_default_every_point_goes_into_a_private_file_outside_the_worktree(repo):
    repo.git("config", "core.sharedRepository", "all")
    forge(repo, chain(2))
    forge(repo, {"fetched": []}, ref="refs/points/remotes/origin/idea")
    before = snapshot(repo), repo.refs()
    done = repo.point("view")
    path = repo.path / ".git/point/cache/view.html"
    assert (done.stdout, done.stderr, mode(path)) == (f"{path}\n", "", 0o600)
    assert all(id in path.read_text() for id in repo.points())
    assert (snapshot(repo), repo.refs()) == before
    path.chmod(0o644)
    facts = {
        "bytes": path.stat().st_size,
        "points": 3,
        "drafts": 0,
        "trimmed": 0,
        "markdown": True,
        "notes": [],
    }
    assert repo.json("view") == {"path": str(path), **facts}
    assert mode(path) == 0o600
    assert not list(path.parent.glob("*.tmp"))


def test_revisions_and_a_limit_choose_the_points(repo):
    ids = forge(repo, chain(5))
    result = repo.json("view", "master~1", "-n", "2")
    html = Path(result["path"]).read_text()
    assert [name for name, id in ids.items() if f'["{id}","' in html] == [2, 3]
    assert "without -n" in result["notes"][0]
    assert repo.json("view", "-n", "5")["notes"] == []


def talk(session, *events, **source):
    """An `edit` for `forge` that gives each Point these events and this Session."""

    def edit(name, files):
        files["manifest.json"]["source"].update(session=session, **source)
        if name in dict(events):
            files["session.jsonl"] = jsonl(dict(events)[name])

    return edit


def test_only_the_private_page_holds_drafts_unasked_and_the_command_says_which(repo):
    forge(repo, {"accepted": []})
    assert "holds no drafts" in repo.point("view", "-o", "page.html").stderr
    forge(repo, {"remark": []}, ref="refs/points/sessions/key/tip", edit=talk("s1", automatic=True))
    private = repo.point("view")
    assert "holds 1 private draft" in private.stderr
    assert "remark" in Path(private.stdout.strip()).read_text()
    shared = repo.point("view", "-o", "-")
    assert "holds no drafts" in shared.stderr
    assert "accepted" in shared.stdout and "remark" not in shared.stdout
    assert repo.json("view", "-o", "page.html", "--drafts")["drafts"] == 1


def test_a_range_of_commits_or_a_session_chooses_the_points(repo):
    line = "RETRIES = bounded(3, deadline=60)\n"
    write = {
        "type": "tool_call",
        "name": "Write",
        "arguments": {"file_path": "/app/retry.py", "content": line},
    }
    write["timestamp"] = "2020-01-01T00:00:00Z"
    graph = {"asked": [], "wrote": ["asked"], "went on": ["wrote"]}
    ids = forge(repo, graph, edit=talk("s1", ("wrote", write)))
    ids |= forge(repo, {"other": []}, ref="refs/points/heads/idea", edit=talk("s2"))
    repo.commit("Bound retries", {"retry.py": line}, env={"GIT_COMMITTER_DATE": "2020-01-01T00:05:00Z"})

    def listed(*arguments):
        html = repo.point("view", "-o", "-", *arguments).stdout
        return [name for name, id in ids.items() if f'["{id}","' in html]

    assert listed("HEAD~..HEAD") == ["asked", "wrote"]
    assert listed("HEAD..") == []
    assert listed("--session", "s2") == ["other"]
    assert repo.point("view", "HEAD~..", "master", check=False).returncode == 2


def test_undated_events_that_were_saved_long_after_their_commits_keep_their_links(repo, api):
    then = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2020-01-01T00:00:00Z")
    commit = {"type": "tool_call", "name": "shell", "arguments": {"command": "git commit -m Printed"}}
    write = {"type": "tool_call", "name": "write", "arguments": {"path": "a.py", "content": source("a")}}
    printed = repo.commit("Printed", env=then)
    written = repo.commit("Written", {"a.py": source("a")}, env=then)
    api.session("earlier").stash([message("Hello", timestamp="2019-01-01T00:00:00Z")])
    api.session("s").stash(
        [commit, {"type": "tool_result", "content": f"[main {printed[:7]}] Printed"}, write]
    )
    linked = [each for each in (written, printed) if api.why(each).points]
    with closing(Project(repo.path, dict(os.environ))) as project:
        assert [each.id for each in gather(project, session="s").commits] == linked == [written, printed]


def test_a_named_file_is_private_and_holds_what_stdout_would(repo):
    forge(repo, chain(1))
    (repo.path / "sub").mkdir()
    repo.point("-C", "sub", "view", "-o", "page.html")
    path = repo.path / "sub/page.html"
    assert (path.read_bytes(), mode(path)) == (repo.point("view", "-o", "-").raw, 0o600)


def test_a_page_that_cannot_be_written_is_explained(repo):
    assert repo.error("view", "-o", "missing/page.html")["kind"] == "io"
    shutil.rmtree(repo.path / ".git/point", ignore_errors=True)
    (repo.path / ".git/point").write_text("")
    assert repo.error("view")["hint"] == "point view -o FILE"
    assert repo.point("view", "-o", "-", "--open", check=False).returncode == 2


def test_open_gives_the_page_to_the_browser(repo, tmp_path):
    program = tmp_path / "browser"
    program.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    program.chmod(0o755)
    result = repo.json("view", "--open", env={"BROWSER": program})
    assert (tmp_path / "opened").read_text() == Path(result["path"]).as_uri() + "\n"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("git@github.com:team/app.git", "https://github.com/team/app/commit/"),
        ("https://me:s3cret@GitHub.com/team/app.js/", "https://github.com/team/app.js/commit/"),
        ("ssh://git@gitlab.com:22/team/sub/app.git", "https://gitlab.com/team/sub/app/-/commit/"),
        ("https://s3cret@bitbucket.org/team/app.git", "https://bitbucket.org/team/app/commits/"),
        ("git@git.sr.ht:~me/app", "https://git.sr.ht/~me/app/commit/"),
        ("https://github.com/team/app?token=s3cret", "https://github.com/team/app/commit/"),
        ("https://me:s3/cret@github.com/team/app", None),
        ("https://github.com.example.invalid/team/app", None),
        ("https://github.com@example.invalid/team/app", None),
        ("/srv/github.com/team/app", None),
    ],
)
def test_commits_link_to_a_known_forge_and_never_with_a_credential(repo, url, expected):
    repo.git("remote", "add", "upstream", url)
    assert commit_url(repo) == expected


def test_of_several_remotes_only_the_default_gives_links(repo):
    repo.git("config", "url.git@github.com:.insteadOf", "gh:")
    for name in ("a", "b", "origin"):
        repo.git("remote", "add", name, f"gh:{name}/app")
    assert commit_url(repo) == "https://github.com/origin/app/commit/"
    repo.git("remote", "remove", "origin")
    assert commit_url(repo) is None
