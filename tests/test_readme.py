"""The README, followed by a new user who has no git, from a real install outside the checkout."""

import re
import shlex
import shutil
import sys

import pytest

from support import OUTER_ENV, ROOT, Repo, run
from transcripts import append, claude_call, claude_row

README = (ROOT / "README.md").read_text(encoding="utf-8")
SET_UP, USE = (
    [shlex.split(line, comments=True) for line in block.splitlines()]
    for block in re.findall(r"```sh\n(.*?)```", README, re.S)
)
SOURCES = ["setup.cfg", "pyproject.toml", "README.md", "LICENSE", "pointgit", "hooks", "skill"]


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout, as a Git repository, so that building leaves nothing in the real one."""
    source = Repo.init(tmp_path / "source")
    for name in SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, source.path / name)
    source.git("add", "--", ".", ":!*.pyc")
    source.commit()
    return source


def pip(source, *args):
    run(
        [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *args], source.path, OUTER_ENV
    )


@pytest.mark.parametrize("route", ["as the README says", "wheel", "git URL"])
def test_an_install_runs_the_demo(source, tmp_path, route):
    venv = tmp_path / "venv"
    run([sys.executable, "-m", "venv", "--without-pip", venv], tmp_path)
    if route == "wheel":
        pip(source, "wheel", "--no-deps", "--wheel-dir", tmp_path, ".")
    arguments = {
        "wheel": ["install", *tmp_path.glob("*.whl")],
        "git URL": ["install", f"git+{source.path.as_uri()}"],
    }
    pip(source, "--python", venv / "bin/python", *arguments.get(route, SET_UP[0][1:]), "--no-compile")
    shutil.rmtree(source.path)
    if route == "wheel":
        for extension in venv.glob("lib/*/site-packages/dulwich/*.so"):
            extension.unlink()
    output = run(
        [ROOT / SET_UP[1][0]], tmp_path, {"POINT": venv / "bin/point", "PATH": "/usr/bin:/bin"}
    ).stdout
    assert "Hidden reasoning" not in output
    shown = re.search(r"```console\n(.*?)```", README, re.S)[1]
    lines = iter(re.sub("[0-9a-f]{7,}", "ID", output).splitlines())
    assert all(line in lines for line in re.sub("[0-9a-f]{7,}", "ID", shown).splitlines())
    assert (
        "worker-3 published" in run([venv / "bin/python", ROOT / "examples/agent_loop.py"], tmp_path).stdout
    )


def test_ci_runs_the_test_command():
    assert SET_UP[2][0] in (ROOT / ".ci/run").read_text().splitlines()


def test_each_command_works_in_an_agents_shell(repo, home, tmp_path):
    repo.commit("Start", {"retry.py": "RETRIES = 0\n"})
    remote = repo.clone(tmp_path / "remote.git", "--bare")
    repo.git("remote", "add", "origin", remote.path)
    repo.write("retry.py", "RETRIES = 3\n")
    transcript = append(
        home / ".claude/projects/repo/s1.jsonl", claude_row("u", "user", "Bound the retries.")
    )
    for number, command in enumerate(USE):
        append(transcript, claude_call(f"c{number}", shlex.join(command)))
        assert repo.point(*command[1:], env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"}).stdout
    assert remote.contents() == ["Bound the retries."]
    assert remote.manifest()["git"]["commit"] == remote.git("rev-parse", "main")


def test_links_between_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall("(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {target}#{anchor}"
