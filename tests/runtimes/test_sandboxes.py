"""What a runtime's own restrictions do to Point, and whether the remedies that it prints work."""

import re

from servers import PASSWORD, USER, serve
from skill_text import blocks
from support import ROOT

((SAVE,),) = blocks("Save")


def shell(*commands):
    for command in commands:  # noqa: UP028 (a tuple cannot be sent the outputs)
        yield command


def test_codex_is_told_the_rule_that_lets_it_save(start, project, remote):
    codex = start("codex", strict=True)
    settings = (codex.home.path / ".codex/config.toml").read_text()
    (fetch, resume), (*_, publish) = blocks("Resume")[0], blocks("Publish")[0]
    prepare, (commit,) = blocks("Commit")[0][1], blocks("Commit")[-1]
    project.write("retry.py", "retries = 3\n")
    remote.stash("a teammate's work")
    codex.ask(
        project, "Save.", shell("point status", "point log", SAVE, resume, fetch, prepare, commit, publish)
    )
    status, log, *refusals = (output for _, output in codex.model.outputs)
    assert "error:" not in status + log
    assert all("Codex's sandbox" in output for output in refusals), refusals
    assert project.refs() == {}
    assert not (codex.home.path / ".codex/rules").exists()
    assert (codex.home.path / ".codex/config.toml").read_text().startswith(settings)

    rule, file = re.search(r"(prefix_rule\(.*\)) in ~/(\S+\.rules)", refusals[0]).groups()
    codex.home.write(file, rule)
    codex.ask(project, "Try again.", shell(SAVE), again=True)
    assert "Saved Stash Point" in codex.model.outputs[-1][1]
    assert project.events()[0]["content"].startswith("Save.")


def test_the_narrower_rule_in_the_docs_lets_codex_save_but_not_publish(start, project, remote):
    codex = start("codex", strict=True)
    *_, rule = re.findall(r"prefix_rule.*", (ROOT / "docs/adapters.md").read_text("utf-8"))
    codex.home.write(".codex/rules/point.rules", rule)
    codex.ask(project, "Save and publish.", shell(SAVE, "point push"))
    (_, saved), (_, refused) = codex.model.outputs
    assert "Saved Stash Point" in saved and "Codex's sandbox" in refused
    assert remote.refs() == {}


def test_codex_is_told_that_its_sandbox_has_no_network(start, project, remote):
    codex = start("codex", strict=True)
    project.stash("work")
    with serve("http", remote, auth=False) as server:
        codex.ask(project, "Publish.", shell(f"point push {server.url}"))
    assert "Codex's sandbox" in codex.model.outputs[-1][1] and "prefix_rule" in codex.model.outputs[-1][1]
    assert remote.refs() == {}


def test_under_gemini_no_hook_runs_and_finish_links_the_commit(start, project):
    gemini = start("gemini")
    *committing, finish = blocks("Commit")[0]
    project.write("retry.py", "retries = 3\n")
    gemini.ask(project, "Commit.", shell(*committing, "point status", finish))
    status = gemini.model.outputs[-2][1]
    assert "turned off" in status and "no Points yet" in status
    assert project.manifest()["git"]["commit"] == project.git("rev-parse", "HEAD")


def test_under_gemini_a_push_that_needs_a_credential_helper_explains_itself(start, project, remote):
    gemini = start("gemini")
    project.git(
        "config", "credential.helper", f"!f() {{ echo username={USER}; echo password='{PASSWORD}'; }}; f"
    )
    with serve("http", remote) as server:
        project.git("remote", "set-url", "origin", server.plain_url)
        gemini.ask(project, "Save and publish.", shell(SAVE, "point push"))
        assert "Gemini CLI turns off credential helpers" in gemini.model.outputs[-1][1]
        assert remote.refs() == {}
        project.point("push")  # as the hint says, in the user's own terminal
    assert remote.refs() == {"heads/master": project.points()[0]}
