import os

import pytest

from pointgit.git import hooks
from pointgit.git.repository import GitRepository
from support import Repo


def install(repo, text, path=".git/hooks/pre-push", mode=0o755):
    repo.write(path, text).chmod(mode)


@pytest.mark.parametrize("first_line", ["#!/bin/sh\n", ""])
def test_a_hook_gets_arguments_stdin_and_variables(repo, first_line):
    install(repo, first_line + 'echo "$1|$2|$EXTRA"; cat >&2; exit 3')
    result = hooks.run(repo.open(), "pre-push", ["a b", "$(c)"], b"lines\n", {"EXTRA": "x"})
    assert result == (3, "a b|$(c)|x\nlines\n")


def test_absent_unexecutable_and_skipped_hooks_do_not_run(repo):
    assert hooks.run(repo.open(), "pre-push") is None
    install(repo, "exit 1", mode=0o644)
    assert hooks.run(repo.open(), "pre-push") is None
    install(repo, "exit 1")
    assert hooks.run(repo.open(), "pre-push", skip=lambda path: path.name == "pre-push") is None


def test_a_missing_interpreter_is_a_failure(repo):
    install(repo, "#!/no/such/shell\n")
    status, output = hooks.run(repo.open(), "pre-push")
    assert status and "cannot run" in output


def test_what_a_hook_leaves_running_is_not_waited_for(repo):
    os.mkfifo(repo.path / "gate")
    install(repo, "cat gate &\necho started")
    assert hooks.run(repo.open(), "pre-push") == (0, "started\n")
    repo.write("gate", "")


@pytest.mark.parametrize("setting", [None, ".husky/_", "~/hooks", "/dev/null"])
def test_the_directory_is_the_one_git_uses(repo, tmp_path, setting):
    linked = repo.worktree(tmp_path / "linked")
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": setting}
    env = env if setting else {}
    below = Repo(linked.write("below/file", "").parent)
    expected = below.git("rev-parse", "--path-format=absolute", "--git-path", "hooks", env=env)
    assert str(hooks.directory(GitRepository(below.path, {**os.environ, **env}))) == expected


def test_hooks_from_the_config_run_before_the_script(repo):
    for name in ("on", "off"):
        repo.git("config", f"hook.{name}.event", "pre-push")
        repo.git("config", f"hook.{name}.command", f"echo {name}")
    repo.git("config", "hook.off.enabled", "false")
    install(repo, "echo script")
    assert hooks.run(repo.open(), "pre-push", ["origin"]) == (0, "on origin\nscript\n")


def test_turning_an_event_off_stops_its_configured_hooks(repo):
    repo.write(".git/hooks/pre-commit", "#!/bin/sh\necho script\n").chmod(0o755)
    for setting in ("lint.event=pre-commit", "lint.command=echo lint", "pre-commit.enabled=false"):
        repo.git("config", *f"hook.{setting}".split("="))
    assert hooks.run(repo.open(), "pre-commit").output == "script\n"
    assert repo.run_git("hook", "run", "pre-commit").stderr == "script\n"
