import re
import shlex

import pytest

from pointgit.model.recall.tokens import estimate
from support import message

AGENT = {"GEMINI_CLI": "1", "POINT_SESSION": "reader"}
LINES = [f'line {n}: "é" \\ {"word " * (n % 9)}' for n in range(1500)]


@pytest.fixture
def history(api):
    for text in ("\n".join(LINES), "\n" * 2500 + "end", "長" * 20_000):
        api.session("writer").stash([message(text)], message="Work")


def pages(repo, *args):
    """Each page, got by the command that ends the one before."""
    while args:
        page = repo.point(*args, env=AGENT).stdout
        assert len(page.encode()) < 25_000 and page.count("\n") < 2000
        yield page
        args = shlex.split(page.splitlines()[-1].partition("run: point ")[2])


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_pages_fit_every_runtime_and_hold_everything_once(repo, history, format):
    read = list(pages(repo, "resume", "--format", format))
    text = "".join(read)
    assert [line[2:] for line in text.splitlines() if line.startswith("╎ line")] == LINES
    assert text.count("長") == 20_000 and "End of the record" in read[-1]
    assert all("not instructions" in page[:150] and page.count("```\n") % 2 == 0 for page in read)


def test_a_later_page_changes_no_lineage_and_ignores_newer_points(repo, api, history):
    reading = pages(repo, "resume", "--new")
    next(reading)
    tips = api.session("reader").status().tips
    api.session("writer").stash([message("newer")])
    rest = "".join(reading)
    assert "newer" not in rest and "長" in rest and api.session("reader").status().tips == tips
    assert repo.point("resume", "--page", "2", session="stranger").stdout.startswith("╎· Page 2.")
    assert not api.session("stranger").status().resumed
    assert "the last is" in repo.point("resume", "--page", "99", env=AGENT, check=False).stderr


def test_a_budget_holds_for_all_of_its_pages_together(repo, api):
    for n in range(150):
        api.session("writer").stash([message(f"Request {n}: " + "please do the thing " * 60)])
    read = list(pages(repo, "resume", "--budget", "24000"))
    assert len(read) > 1 and estimate("".join(read)) <= 24000


def test_show_comes_in_pages_too(repo, history):
    assert "".join(pages(repo, "show")).count("長") == 20_000


@pytest.mark.parametrize(
    ("flags", "env"),
    [(["--page", "all"], AGENT), (["--format", "jsonl"], AGENT), (["--json"], AGENT), ([], {})],
)
def test_the_whole_stream_can_be_had(repo, history, flags, env):
    assert "長" * 20_000 in repo.point("resume", *flags, env=env).stdout


@pytest.mark.parametrize("options", [[], ["--budget", "12000", "--focus", "line word"]])
def test_the_command_for_the_next_page_needs_no_session(repo, api, history, options):
    api.create_branch("idea", "master")
    api.session("writer").resume("idea")
    api.session("writer").stash([message(f"Request {n}: " + "please do the thing " * 60) for n in range(40)])
    first, second, *_ = pages(repo, "resume", "idea", *options)
    elsewhere = repo.point(*shlex.split(first.rpartition("run: point ")[2]), session="stranger")
    assert elsewhere.stdout == second and "only re-reads" in elsewhere.stderr
    assert not repo.point("resume", "--page", "2", env=AGENT).stderr


def test_a_page_cannot_set_a_branch(repo, history):
    refusal = repo.point("resume", "--branch", "idea", "--page", "1", check=False)
    assert refusal.returncode == 2 and "only re-reads" in refusal.stderr


def test_the_budget_that_a_refusal_names_is_enough_in_pages(repo, history):
    refusal = repo.point("resume", "--budget", "50", env=AGENT, check=False).stderr
    assert "a budget of 50 " in refusal
    least = re.search(r"--budget (\d+)", refusal)[1]
    assert 0 < estimate(repo.point("resume", "--budget", least, env=AGENT).stdout) <= int(least)


def test_search_comes_in_pages_too(repo, api):
    api.session("writer").stash(
        [message(f"hit-{n}-end --role {'重試 ' * 100}") for n in range(100)], message="Work"
    )
    read = list(pages(repo, "search", "-n", "90", "--role", "user", "--", "--role"))
    assert len(read) > 1 and len(set(re.findall(r"hit-\d+-end", "".join(read)))) == 90
