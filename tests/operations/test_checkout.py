"""Which work a resume marks as not in this checkout."""

import os
from contextlib import closing

import pytest

from agent_work import BASE, OTHER, RETRY, Team, append, call, shell, write
from pointgit.operations.project import Project
from pointgit.operations.query import checkout

FORMATTED = (
    RETRY.replace("    ", "\t")
    .replace("'", '"')
    .replace("(2**attempt + jitter())", "(\n2 ** attempt\n+ jitter(),\n)")
)


@pytest.fixture
def team(repo, api):
    return Team(repo, api)


def ask(repo, ids):
    with closing(Project(repo.path, dict(os.environ))) as project:
        found = checkout.code_in_checkout(project, map(project.load, ids))
    return [found.get(id) for id in ids]


def here(repo, *ids):
    """Ask with the answers that were kept, and without them."""
    found = ask(repo, ids)
    (repo.path / ".git/point/cache/checkout").unlink(missing_ok=True)
    assert ask(repo, ids) == found
    return found


def uploader(team, *calls, path="up.py"):
    """Write a new file in the worktree, and save the turn that did."""
    team.repo.write(path, OTHER)
    return team.turn("s", "Upload.", call("Write", file_path="up.py", content=OTHER), *calls)


def test_a_checkout_has_the_code_of_a_squashed_branch_and_not_of_an_abandoned_one(team, repo):
    points = {"talk": team.turn("talk", "Hello.")}
    for name, text in (("squashed", RETRY), ("abandoned", OTHER)):
        repo.git("switch", "-qc", name, "main")
        points[name] = team.turn(name, name, append(text))
        team.commit({"net.py": BASE + text})
    repo.git("switch", "-q", "main")
    commit = team.commit({"net.py": BASE + FORMATTED})
    points["committed"] = team.api.session("c").stash(team.events("Commit."), commit=commit).point
    assert here(repo, *points.values()) == [None, True, False, True]


@pytest.mark.parametrize("merge", ["--squash", "--no-ff"])
@pytest.mark.parametrize("branch_first", [True, False])
def test_merged_work_stays_unmarked_when_it_is_renamed_and_rewritten(team, repo, merge, branch_first):
    point = None if branch_first else uploader(team)
    repo.git("switch", "-qc", "feature")
    point = point or uploader(team)
    team.commit({"up.py": OTHER})
    repo.git("switch", "-q", "main")
    assert here(repo, point) == [False]
    repo.git("merge", "-q", "--no-commit", merge, "feature")
    assert here(repo, point) == [True]
    team.commit({})
    repo.git("mv", "up.py", "send.py")
    assert here(repo, point) != [False]
    for files in ({}, {"send.py": RETRY}):
        team.commit(files)
        assert here(repo, point) != [False]


def test_work_that_moved_before_it_was_merged_is_here(team, repo):
    repo.git("switch", "-qc", "feature")
    points = [team.turn("one", "Retry.", append(RETRY)), team.turn("two", "Up.", write(OTHER, "draft.py"))]
    repo.git("switch", "-q", "main")
    repo.git("mv", "net.py", "web.py")
    team.commit({})
    assert here(repo, *points) == [False, False]
    team.commit({"web.py": BASE + RETRY, "up.py": OTHER})
    assert here(repo, *points) == [True, True]


@pytest.mark.parametrize("start", ["main", "--detach"])
def test_edits_that_were_thrown_away_are_absent(team, repo, start):
    repo.git("switch", "-q", start)
    point = uploader(team)
    assert here(repo, point) == [True]
    repo.git("clean", "-qf")
    repo.git("switch", "-q", "main")
    assert here(repo, point) == [False]
    team.commit({"net.py": BASE + RETRY})
    assert here(repo, point) == [False]


def test_edits_that_a_person_reworded_or_moved_are_not_marked(team, repo):
    moved = uploader(team, shell("mv up.py send.py"), path="send.py")
    repo.write("net.py", BASE.replace("30", "90"))
    longer = call("Edit", file_path="net.py", old_string="timeout=30", new_string="timeout=60")
    reworded = team.turn("t", "Wait longer.", longer)
    assert False not in here(repo, moved, reworded)
    team.commit({"send.py": OTHER, "net.py": BASE.replace("30", "90")})
    assert False not in here(repo, moved, reworded)


def test_plans_and_scratch_files_are_not_marked(team, repo):
    scratch = uploader(team, shell("rm up.py"))
    plan = team.turn("t", "Plan.", call("Write", file_path="/home/someone/plans/a.md", content=RETRY))
    trial = call("Write", file_path="try.py", content=OTHER)
    scripted = team.turn("u", "Say get.", trial, shell("sed -i s/download/get/ net.py"))
    repo.git("clean", "-qf")
    team.commit({"net.py": BASE.replace("download", "get")})
    assert False not in here(repo, scratch, plan, scripted)


def test_an_abandoned_branch_is_found_behind_many_squashed_ones(team, repo, monkeypatch):
    repo.git("switch", "-qc", "feature")
    points = [team.turn("lost", "Upload.", write(OTHER, "up.py"))]
    points += [team.turn(f"s{number}", "Retry.", append(RETRY)) for number in range(25)]
    repo.git("switch", "-q", "main")
    team.commit({"net.py": BASE + RETRY})
    assert here(repo, *points) == [False] + [True] * 25
    monkeypatch.delattr(checkout, "read_actions")
    assert ask(repo, points) == [False] + [True] * 25


def test_work_older_than_the_commits_that_are_read_is_in_doubt(team, repo, monkeypatch):
    repo.git("switch", "-qc", "feature")
    point = team.turn("s", "Upload.", write(OTHER, "up.py"))
    repo.git("switch", "-q", "main")
    for text in (OTHER, RETRY, BASE):
        team.commit({"up.py": text})
    monkeypatch.setattr(checkout, "_MAX_COMMITS", 2)
    assert here(repo, point) == [None]


def test_a_commit_that_is_here_settles_the_edits_before_it_from_any_branch(team, repo):
    tried = uploader(team)
    repo.git("clean", "-qf")
    commit = team.commit({"net.py": BASE + RETRY})
    made = team.api.session("s").stash(team.events("Commit."), commit=commit).point
    repo.git("switch", "-qc", "feature")
    assert here(repo, tried, made) == [None, True]
