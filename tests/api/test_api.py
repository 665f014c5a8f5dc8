"""What the API adds to the operations, whose own tests go through it too."""

import os
import sys

import pytest

import pointgit
from support import message, run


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
