"""Credential helpers, as git-credential(1) describes them."""

import base64
import os
import re

import pytest

from pointgit.model.errors import PointError
from servers import PASSWORD, USER

GOOD = f"username={USER}\npassword={PASSWORD}\n"
STALE = f"username={USER}\npassword=stale\noauth_refresh_token=refresh\n"
BEARER = "capability[]=authtype\ncapability[]=state\nauthtype=Bearer\ncredential="
# For each scene: the helpers' answers to each `get`, and the calls that they receive.
SCENES = {
    "plain": ([[GOOD], [""]], "0 get, 0 store, 1 store"),
    "in two parts": ([[f"username={USER}\n"], [f"password={PASSWORD}\n"]], "0 get, 1 get, 0 store, 1 store"),
    "expired": (
        [[STALE + "password_expiry_utc=1000\n"], [GOOD + "password_expiry_utc=9999999999\n"]],
        "0 get, 1 get, 0 store, 1 store",
    ),
    "only expired": ([[STALE + "password_expiry_utc=1000\n"]], "0 get"),
    "refused": ([[STALE], [GOOD]], "0 get, 0 erase, 1 erase"),
    "bearer": ([[BEARER + "good\nephemeral=1\n"]], "0 get, 0 store"),
    "refused bearer": ([[BEARER + "stale\n"]], "0 get, 0 erase"),
    "two stages": (
        [[BEARER + "first\ncontinue=1\nstate[]=mine:1\n", BEARER + "good\n"]],
        "0 get, 0 get, 0 store",
    ),
    "quit": ([["quit=1\n"], [GOOD]], "0 get"),
    "blank line": ([["\n" + STALE], [GOOD.replace("\n", "\r\n")]], "0 get, 1 get, 0 store, 1 store"),
}


@pytest.fixture
def server(start):
    server = start("http")
    server.accepted.add(("Bearer", "good"))
    return server


def play(scene, repo, home, fetch):
    """Return what the helpers were told, call by call, and whether the fetch succeeded."""
    log = home / "log"
    log.write_text("")
    repo.git("config", "--replace-all", "credential.helper", "")
    for number, answers in enumerate(SCENES[scene][0]):
        for turn, answer in enumerate(answers, 1):
            (home / f"answer-{number}-{turn}").write_text(answer)
        reply = f'test $1 != get || cat ~/answer-{number}-$(grep -c "# {number} get" {log})'
        helper = f'!f() {{ PATH={os.defpath}; echo "# {number} $1" >> {log}; cat >> {log}; {reply}; }}; f'
        repo.git("config", "--add", "credential.helper", helper)
    try:
        succeeded = fetch()
    except PointError as error:
        assert error.kind == "auth"
        succeeded = False
    return [call.splitlines() for call in log.read_text().split("# ")[1:]], succeeded


@pytest.mark.parametrize("scene", SCENES)
def test_helpers_are_told_what_git_tells_them(scene, server, ours, home):
    calls, succeeded = ours_played = play(scene, ours, home, lambda: ours.fetch(server.plain_url) == {})
    assert ", ".join(call[0] for call in calls) == SCENES[scene][1]
    assert succeeded == SCENES[scene][1].endswith("store")
    assert 'wwwauth[]=Basic realm="git"' in calls[0]
    if "expired" in scene:
        stale = base64.b64encode(f"{USER}:stale".encode()).decode()
        assert f"Basic {stale}" not in server.seen("Authorization")
        assert all("oauth_refresh_token=refresh" in call for call in calls[1:])
    if tuple(map(int, re.findall(r"\d+", ours.git("version"))[:2])) >= (2, 46):  # it knows all of these
        by_git = play(
            scene, ours, home, lambda: not ours.run_git("ls-remote", server.plain_url, check=False).returncode
        )
        assert ours_played == by_git


def test_the_store_is_read_as_git_writes_it(server, ours, home):
    ours.git("config", "credential.helper", "store")
    ours.git("credential", "approve", input=f"url={server.plain_url}\n{GOOD}")
    assert f"%3a{server.port}" in (home / ".git-credentials").read_text()
    assert ours.fetch(server.plain_url) == {}


def test_no_helper_hears_of_a_token_or_a_typed_password(server, ours, home):
    ours.git("config", "credential.helper", "!f() { echo $1 >> ~/asked; }; f")
    ours.git("config", "credential.username", USER)
    askpass = ours.write("ask", f"#!/bin/sh\necho '{PASSWORD}'\n")
    askpass.chmod(0o755)
    assert ours.fetch(server.plain_url, token=PASSWORD) == {}
    assert ours.fetch(server.plain_url, {"GIT_ASKPASS": askpass}) == {}
    assert (home / "asked").read_text() == "get\n"


@pytest.mark.parametrize("user", ["", "alice@"])
def test_a_token_serves_a_host_that_wants_bitbuckets_user_name(user, server, ours):
    server.accepted = {("x-token-auth", PASSWORD)}
    assert ours.fetch(server.plain_url.replace("://", f"://{user}"), {"POINT_TOKEN": PASSWORD}) == {}
