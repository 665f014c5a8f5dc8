"""Context follows code: which drafts a push publishes, and which a join selects."""

import os
from contextlib import closing
from itertools import count

import pytest

from agent_work import BASE, OTHER, RETRY, TOP, Team, append, call, edit, shell, write
from claude_sessions import Claude
from pointgit.operations.follow import drafts_behind
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import catch_up
from transcripts import claude_row

IMPORT = "from urllib.request import urlopen\n"
ELSEWHERE = [("import time\n", IMPORT + "import time\n"), ("30)\n", "30)\n" + RETRY)]
SIMILAR = (
    RETRY.replace("attempts=3", "attempts=5").replace("2**attempt", "3*attempt").replace("'polite', ", "")
)


class Day(Team):
    """Sessions whose turns are saved as drafts."""

    def __init__(self, repo, api, remote, home):
        super().__init__(repo, api)
        self.remote, self.home, self.ids = remote, home, count()

    def turn(self, session, request, *calls, saved=True):
        agent = Claude(self.home, self.repo, session)
        for event in self.events(request, *calls):
            role, content = event.get("role"), event.get("content")
            if event["type"] == "tool_call":
                given = {
                    key: str(value).replace(TOP, f"{self.repo.path}/")
                    for key, value in event["arguments"].items()
                }
                role, content = (
                    "assistant",
                    [{"type": "tool_use", "id": event["call_id"], "name": event["name"], "input": given}],
                )
            elif event["type"] == "tool_result":
                role, content = (
                    "user",
                    [{"type": "tool_result", "tool_use_id": event["call_id"], "content": content}],
                )
            agent.add(claude_row(f"row-{next(self.ids)}", role, content), at=event["timestamp"][:16])
        if saved:
            with self.project() as project:
                catch_up(project, agent.transcript)

    def tick(self):
        self.now += 60 - self.now % 60
        return self.now

    def project(self):
        return closing(Project(self.repo.path, dict(os.environ)))

    def published(self):
        """Push, and return the requests that the remote then holds."""
        self.api.push()
        events = (event for point in self.remote.points() for event in self.remote.events(point))
        return {event["content"] for event in events if event.get("role") == "user"}

    def abandon(self, session, *calls, committed=None):
        self.repo.git("switch", "-qc", "experiment")
        self.turn(session, "experiment", *calls)
        if committed:
            self.commit({"net.py": committed})
        self.repo.git("switch", "-q", "main")


@pytest.fixture
def day(repo, api, remote, home):
    return Day(repo, api, remote, home)


def test_a_push_takes_the_turns_behind_the_code_and_no_talk_around_them(day, repo):
    day.turn("before", "chat before")
    day.turn("work", "plan")
    day.turn("work", "retry", append(RETRY))
    day.turn("work", "remark after")
    day.turn("work", "never committed", write(OTHER, "up.py"))
    assert day.published() == set()
    day.commit({"net.py": BASE + RETRY})
    day.turn("after", "chat after", shell("git log -p", BASE + RETRY))
    rehearsed = repo.json("push", "--dry-run")
    assert [len(rehearsed[key]) for key in ("accepted", "points")] == [1, 2] and not repo.refs(
        "refs/points/heads/"
    )
    assert "Accepted 2 drafts of Session work, behind this code: plan" in repo.point("push").stdout
    assert day.published() == {"plan", "retry"}


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize(
    ("tried", "by_agent"), [(SIMILAR, False), (SIMILAR, True), (RETRY, True), (RETRY + OTHER, False)]
)
def test_an_abandoned_branch_stays_private_beside_a_like_edit(day, tried, by_agent, committed):
    day.abandon("abandoned", append(tried), committed=committed and BASE + tried)
    if by_agent:
        day.turn("work", "retry", append(RETRY))
    day.commit({"net.py": BASE + RETRY})
    assert day.published() == ({"retry"} if by_agent else set())


def test_one_file_of_an_abandoned_turn_does_not_publish_it(day):
    day.abandon("abandoned", append(RETRY), write(OTHER, "up.py"))
    day.commit({"net.py": BASE + RETRY})
    assert day.published() == set()


def test_a_one_line_edit_on_an_abandoned_branch_is_not_taken_for_the_person_s(day):
    day.abandon("abandoned", edit("=30", "=60"), committed=BASE.replace("30", "60") + OTHER)
    day.commit({"net.py": BASE.replace("30", "60")})
    assert day.published() == set()


def test_two_sessions_with_the_same_edit_both_stay_private_and_the_push_says_so(day, repo):
    for name in ("one", "two"):
        day.turn(name, name, append(RETRY))
    day.commit({"net.py": BASE + RETRY})
    assert day.published() == set() and "until point accept names them: two" in repo.point("push").stdout


@pytest.mark.parametrize(
    ("turns", "committed"),
    [
        ([[edit("import time\n", "import os\nimport time\n")]], "import os\n" + BASE),
        ([[append(OTHER + "            return result\n    pass\n")]], BASE + RETRY + "    pass\n"),
        ([[edit("import time\n", IMPORT + "import time\n"), append(OTHER)]], IMPORT + BASE + RETRY),
        (
            [
                [
                    call("Edit", file_path="/mount/net.py", old_string=old, new_string=new)
                    for old, new in ELSEWHERE
                ]
            ],
            IMPORT + BASE,
        ),
        ([[append(RETRY)], [edit(RETRY, "")]], BASE + RETRY),
        ([[append(RETRY)], [shell("git checkout .")]], BASE + RETRY),
        ([[append(SIMILAR)]], BASE + RETRY),
        ([[edit("=30", "=60")]], BASE.replace("30", "90")),
    ],
)
def test_trivial_reverted_and_merely_similar_edits_publish_nothing(day, turns, committed):
    for calls in turns:
        day.turn("private", "private", *calls)
    day.commit({"net.py": committed})
    assert day.published() == set()


def test_an_edit_just_after_the_commit_publishes_nothing(day):
    day.repo.commit("Work", {"net.py": BASE + RETRY}, env={"GIT_COMMITTER_DATE": f"{day.now + 100} +0000"})
    day.turn("late", "late", write(BASE + RETRY))
    assert day.published() == set()


@pytest.mark.parametrize("way", ["merge --no-ff", "merge --squash", "cherry-pick"])
def test_work_that_came_from_another_branch_is_published(day, repo, way):
    day.abandon("feature", append(RETRY), committed=BASE + RETRY)
    day.commit({"other": "x\n"})
    day.git(*way.split(), "experiment")
    day.commit({})
    repo.git("branch", "-D", "experiment")
    assert day.published() == {"experiment"}


def test_a_typo_fix_is_published_from_a_branch_that_was_made_after_it(day, repo):
    day.turn("work", "typo", edit("download", "load"))
    repo.git("switch", "-qc", "fix")
    day.commit({"net.py": BASE.replace("download", "load")})
    assert day.published() == {"typo"}


def test_a_turn_that_made_a_commit_counts_only_while_that_is_in_the_history(day, repo):
    commit = day.commit({"generated": "1\n"})
    day.turn("work", "generate", shell("make && git commit -a", f"[main {commit[:7]}] Work"))
    repo.git("reset", "-q", "--hard", "HEAD~")
    assert day.published() == set()
    with day.project() as project:
        assert len(drafts_behind(project, [commit], without=[day.base, "1" * 40]).accepted) == 1
        assert not drafts_behind(project, [commit], without=[commit]).accepted
    repo.git("reset", "-q", "--hard", commit)
    assert day.published() == {"generate"}


def test_an_imported_session_stays_private_even_if_it_goes_on(day):
    day.turn("old", "imported", append(RETRY), saved=False)
    day.api.import_sessions()
    day.turn("old", "goes on", write(OTHER, "up.py"))
    day.commit({"net.py": BASE + RETRY, "up.py": OTHER})
    assert day.published() == set()


def test_a_join_selects_committed_and_uncommitted_work_and_accepts_none(day, repo):
    day.turn("done", "committed", append(RETRY))
    day.commit({"net.py": BASE + RETRY, ".gitignore": "notes/\n"})
    day.turn("doing", "uncommitted", write(OTHER, "up.py"))
    day.turn("gone", "thrown away", write(SIMILAR, "gone.py"))
    day.turn("notes", "ignored", write(SIMILAR, "notes/mine.md"))
    day.turn("chat", "chat")
    repo.write("up.py", OTHER)
    repo.write("notes/mine.md", SIMILAR)
    assert {point.title for point in day.api.session("next").resume(join=True)} == {
        "committed",
        "uncommitted",
    }
    assert not day.api.session("plain").resume() and not repo.refs("refs/points/heads/")


def test_a_sub_agent_s_edit_publishes_the_turn_that_started_it(day, repo):
    day.turn("main", "delegate", call("Task", prompt="retry"))
    day.now -= 150
    day.turn("main.child", "retry", *[shell("ls")] * 4, append(RETRY))
    day.now -= 480
    day.turn("main", "remark while it works")
    day.now += 600
    day.commit({"net.py": BASE + RETRY})
    assert day.published() - {"retry"} == {"delegate"} and len(day.remote.points()) == 2


def test_a_call_that_made_another_commit_with_the_same_title_and_second_publishes_nothing(day):
    day.turn("private", "private", shell("git -C ../other commit -am Work", "[main 1234567] Work"))
    day.now -= 180
    day.commit({"net.py": BASE + RETRY})
    assert day.published() == set()


def test_a_small_new_file_is_published_after_its_branch_was_squashed_and_deleted(day, repo):
    day.abandon("feature", write("LIMIT = 3 * MINUTES\n", "limits.py"))
    repo.git("branch", "-D", "experiment")
    day.commit({"limits.py": "LIMIT = 3 * MINUTES\n"})
    assert day.published() == {"experiment"}


@pytest.mark.parametrize(
    ("written", "on_its_branch", "on_main"),
    [
        ("3.11\n", {}, {}),
        ("LIMIT = 3 * MINUTES\n", {}, {"mine.py": OTHER}),
        (RETRY, {"net.py": BASE + OTHER}, {}),
    ],
)
def test_a_new_file_that_a_person_also_makes_does_not_publish_an_abandoned_turn(
    day, repo, written, on_its_branch, on_main
):
    repo.git("switch", "-qc", "experiment")
    day.turn("abandoned", "experiment", write(written, "new"))
    day.commit({"new": written, **on_its_branch})
    repo.git("switch", "-q", "main")
    day.commit({"new": written, **on_main})
    assert day.published() == set() and "until point accept names them" in repo.point("push").stdout


@pytest.mark.parametrize("way", ["merge --squash", "cherry-pick"])
def test_a_new_file_of_one_line_is_published_when_its_branch_is_brought_in(day, repo, way):
    day.abandon("feature", write("3.11\n", "version"))
    repo.git("switch", "-q", "experiment")
    day.commit({"version": "3.11\n", "mine.py": OTHER})
    repo.git("switch", "-q", "main")
    day.commit({"other": "x\n"})
    day.git(*way.split(), "experiment")
    if way != "cherry-pick":
        day.git("commit", "--no-edit")
    assert day.published() == {"experiment"}


def test_a_colleague_s_squash_with_the_same_small_file_publishes_nothing(day, repo):
    day.abandon("abandoned", write("LIMIT = 3 * MINUTES\n", "limits.py"))
    repo.git("branch", "-D", "experiment")
    colleague = {"GIT_AUTHOR_NAME": "Colleague", "GIT_AUTHOR_EMAIL": "colleague@example.com"}
    repo.commit("Add a limit (#12)", {"limits.py": "LIMIT = 3 * MINUTES\n"}, env=day.dates() | colleague)
    assert day.published() == set()
