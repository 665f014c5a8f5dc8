import pytest

from pointgit.cli import log, main
from support import message


@pytest.mark.parametrize("name", main.COMMANDS)
def test_every_command_has_help_outside_a_repository(name, capsys):
    assert main.dispatch([name, "--help"], {}) == 0
    assert capsys.readouterr().out.startswith(f"usage: point {name} ")


def test_the_overview_explains_what_all_commands_share(capsys):
    assert main.dispatch(["--help"], {}) == 0
    overview = capsys.readouterr().out
    assert all(term in overview for term in ("--version", "-C DIR runs", "A Session is", "POINT_SESSION"))


def test_running_out_of_memory_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(log, "run", lambda *_: bytes(2**62))
    assert main.dispatch(["log"], {}) == 1
    assert capsys.readouterr().err == "error: out of memory\n"


def test_search_says_when_it_took_a_mistyped_option_for_text(repo, api):
    api.session("writer").stash([message("Never push with --force.")])
    assert "did you mean --role?" in repo.point("search", "push", "--rol", "user").stderr
    assert "--newest is no option" in repo.point("search", "push", "--newest").stderr
    found = repo.point("search", "--force")
    assert "Never push" in found.stdout and "no option" not in found.stderr
