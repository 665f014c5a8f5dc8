"""The Skill, as the tools of the Agent Skills standard and the runtimes see it."""

import json

import pytest

from runtimes.programs import PROGRAMS, search_path
from skill_text import SKILL
from support import ROOT, Repo, run


def test_the_skill_is_valid():
    assert "Valid skill" in run(["agentskills", "validate", SKILL.parent], ROOT).stdout


def test_npx_skills_finds_the_skill_in_a_checkout(repo, tmp_path):
    checkout = Repo(tmp_path / "checkout")
    for name in Repo(ROOT).git("ls-files").splitlines():
        checkout.write(name, (ROOT / name).read_bytes())
    agents = [program.agent for program in PROGRAMS.values()]
    run(
        ["skills", "add", checkout.path, "-y", "-a", *agents],
        repo.path,
        {"PATH": search_path(), "DO_NOT_TRACK": 1},
    )
    for folder in (".agents", ".claude"):
        assert (repo.path / folder / "skills/point/SKILL.md").read_bytes() == SKILL.read_bytes()
    assert set(repo.json("init")["skills"].values()) == {"current"}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("options", [[], ["-g"]], ids=["project", "global"])
def test_each_runtime_offers_the_model_the_skill_that_init_installs(start, repo, name, options):
    def look():
        offered = json.dumps(runtime.model.requests[-1])
        # Codex gives only the name and the path.
        assert ("point/SKILL.md" if name == "codex" else "agent Sessions as Points in Git") in offered
        yield from ()

    runtime = start(name)
    repo.point("init", *options, env={"HOME": runtime.home.path})
    runtime.ask(repo, "Hello.", look())
