"""What the API adds to the operations, whose own tests go through it too."""

import os
import re
import sys
from pathlib import Path

import pytest

import pointgit
from support import message, run


def test_type_checkers_see_the_same_names_and_each_loads_only_what_it_needs(tmp_path):
    typed = re.findall(r"from pointgit\.(\S+) import \w+ as (\w+)", Path(pointgit.__file__).read_text())
    assert {name: module for module, name in typed} == pointgit._MODULES
    code = "import sys; from pointgit import Event, Session, open; print(*sys.modules)"
    assert "pointgit.operations.remote.push" not in run([sys.executable, "-c", code], tmp_path).stdout


def test_every_name_is_there_and_documented_methods_print_nothing(repo, api, capfd):
    assert all(getattr(pointgit, name) for name in pointgit.__all__)
    session = api.session("loop")
    session.stash([message("The door code is XYZZY-4711.")])
    assert api.redact("XYZZY-4711").redactions == 1
    assert [hit.point.id for hit in api.search("door", role="user")] == [api.show().point.id]
    assert b"The door code" in api.view().html
    assert not api.doctor().damage and not api.import_sessions().points
    assert capfd.readouterr() == ("", "")


def test_the_handshake_works_around_real_git(repo, api):
    session = api.session("loop")
    session.prepare([message("dropped")])
    assert session.cancel().kept.exists()
    session.prepare([message("why")])
    commit = repo.commit()
    assert session.finish().commit == commit and repo.contents() == ["why"]


def test_the_environment_is_an_argument(repo):
    with pointgit.open(repo.path, env={**os.environ, "POINT_SESSION": "given"}) as opened:
        assert opened.session().status().session == "given"
    assert "POINT_SESSION" not in os.environ


def test_a_named_session_is_not_the_runtime_that_started_the_program(repo):
    with pointgit.open(repo.path, env={**os.environ, "CLAUDECODE": "1"}) as opened:
        with pytest.raises(pointgit.PointError, match="no events were given"):
            opened.session("loop").stash()
        assert opened.session("loop").stash([message("own")]).events == 1


def test_saving_loads_no_transport_index_or_page(repo):
    script = "import pointgit, sys; pointgit.open().session().resume(); print(*sys.modules)"
    loaded = run([sys.executable, "-c", script], repo.path).stdout.split()
    assert not {"jsonschema", "urllib3", "sqlite3", "markdown_it", "dulwich.repo"} & set(loaded)


def test_a_pattern_that_is_added_later_counts_at_once(repo, remote, api):
    session = api.session("loop")
    session.stash([message("ACME-1")])
    repo.git("config", "point.secretPattern", r"ACME-\d")
    with pytest.raises(pointgit.PointError, match="secrets in"):
        api.push()
    repo.git("config", "--add", "point.secretPattern", r"INC-\d")
    assert session.stash([message("ACME-2 INC-3")]).redactions == 2


def test_a_token_argument_is_a_known_secret(remote, api):
    session, first, second = api.session("loop"), "q8Lw2nX5vB7k", "z3Hd9mT1cR6p"
    api.fetch(token=first)
    assert session.stash([message(f"{first} and {second}")]).redactions == 1
    with pytest.raises(pointgit.PointError, match="secrets in"):
        api.push(token=second)


def test_push_does_not_guess_between_the_branches_of_sessions(remote, api):
    public, private = api.session("public"), api.session("private")
    tip = public.stash([message("for all")]).point
    assert api.push(dry_run=True).branches == {"master": "master"}
    for choice in ({"branch": "private"}, {}):
        private.resume(tip, **choice)
        with pytest.raises(pointgit.PointError, match="different branches"):
            api.push()
    public.push()
    assert remote.refs() == {"heads/master": tip}


@pytest.mark.parametrize("kind", [str, Path])
def test_commit_takes_a_lone_path(repo, api, kind):
    repo.write("retry.py", "retries = 3\n")
    api.session("loop").commit("Retry", events=[message("why")], paths=kind("retry.py"))
    assert repo.git("show", "--format=", "--name-only") == "retry.py"


def test_an_unknown_format_is_refused_before_anything_changes(api):
    with pytest.raises(pointgit.PointError, match="unknown format"):
        api.session().resume(budget=1000, format="html")
    assert not api.session().status().resumed


def test_a_commit_has_the_fields_of_a_save(repo, api):
    first = api.session("s").stash([message("one")])
    made = api.session("s").commit("Work", events=[message("two")], paths=[repo.write("new", "x")])
    assert (made.point, made.commit) == (repo.points()[-1], repo.git("rev-parse", "HEAD"))
    assert (made.type, made.parents, made.branch, made.events) == ("commit", [first.point], "master", 1)


@pytest.mark.parametrize("field", ["id", "agent", "author"])
def test_a_session_is_described_only_by_strings(api, field):
    with pytest.raises(pointgit.PointError, match="strings"):
        api.session(**{field: 17})
