import os

import pytest

from pointgit.model.errors import PointError
from servers import SSH


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("setting", ["core.sshCommand", "GIT_SSH", "PATH"])
def test_the_users_ssh_runs_and_knows_its_aliases(setting, start, ours, side, home):
    theirs = side("it's here.git", "--bare")
    tip, server = theirs.grow(), start("ssh", theirs)
    wrapper = program(home / "ssh", f'echo "$@" > ~/arguments; exec {SSH} -F {server.ssh_config} "$@"')
    if setting == "core.sshCommand":
        ours.git("config", setting, "$HOME/ssh -4")
    env = {"GIT_SSH": {"GIT_SSH": wrapper}, "PATH": {"PATH": f"{home}:{os.environ['PATH']}"}}.get(setting)
    assert list(ours.fetch(f"Forge:{theirs.path}", env).values()) == [tip]
    assert "-o BatchMode=yes" in (home / "arguments").read_text()


@pytest.mark.parametrize("env", [{}, {"GIT_SSH_COMMAND": "absent-ssh -v"}])
def test_a_missing_ssh_program_is_named(env, ours):
    with pytest.raises(PointError, match="needs an ssh program") as caught:
        ours.fetch("127.0.0.1:repo", env)
    assert caught.value.kind == "unsupported"


def test_an_unknown_host_key_fails_with_no_prompt(start, ours):
    server = start("ssh")
    command = f"{server.env['GIT_SSH_COMMAND']} -o UserKnownHostsFile={os.devnull}"
    with pytest.raises(PointError, match="Host key verification failed") as caught:
        ours.fetch(server.url, {"GIT_SSH_COMMAND": command})
    assert caught.value.kind == "auth"


def test_a_host_cannot_pose_as_an_option(ours):
    with pytest.raises(PointError, match="dash"):
        ours.fetch("ssh://-V/repo")


def test_a_login_that_prints_is_explained(ours, home):
    with pytest.raises(PointError, match="does not speak Git's protocol"):
        ours.fetch("127.0.0.1:repo", {"GIT_SSH": program(home / "chatty", "echo Welcome")})
