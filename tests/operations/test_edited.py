"""Links that need no Commit Point, and what `why` and `blame` make of them."""

import json
import os
import re

import pytest

from agent_work import BASE, LAST_LINE, OTHER, RETRY, TOP, Team, append, call, edit, shell, write
from pointgit.model.dag import Point
from pointgit.render.why import as_json, markdown
from support import GIT, ROOT, forge, run

PATCH = "*** Begin Patch\n*** Update File: net.py\n@@\n " + LAST_LINE + re.sub("(?m)^", "+", RETRY[:-1])
FORMATTED = (
    RETRY.replace("    ", "\t")
    .replace("'", '"')
    .replace("(2**attempt + jitter())", "(\n2 ** attempt\n+ jitter(),\n)")
)
SIMILAR = RETRY.replace("attempt", "round").replace("result", "answer")


@pytest.fixture
def team(repo, api):
    return Team(repo, api)


def writers(team, path="net.py"):
    return [line.session for line in team.api.blame(path).lines]


@pytest.mark.parametrize(
    ("calls", "committed"),
    [
        ([append(RETRY)], BASE + RETRY),
        ([append(RETRY)], (BASE + RETRY).replace("\n", "\r\n")),
        ([append(RETRY)], BASE + FORMATTED),
        (
            [append(RETRY), shell("cd /tmp/try && git reset --hard; rm net.py"), shell("git checkout main")],
            BASE + RETRY,
        ),
        ([append(FORMATTED)], BASE + RETRY),
        ([append(OTHER * 3 + SIMILAR + RETRY)], BASE + RETRY),
        ([call("Write", file_path="C:\\shop\\.worktrees\\a\\net.py", content=BASE + RETRY)], BASE + RETRY),
        ([call("apply_patch", input=PATCH + "\n*** End Patch")], BASE + RETRY),
        ([shell(f"cat >> net.py <<'E'\n{RETRY}E")], BASE + RETRY),
        ([shell(f"python - <<E\nopen('net.py', 'a').write({json.dumps(RETRY)})\nE")], BASE + RETRY),
        (
            [append(SIMILAR), edit("round", "attempt"), edit("answer", "result")],
            BASE + RETRY.replace("attempts", "rounds"),
        ),
        ([edit("=30", "=60")], BASE.replace("30", "60")),
        ([shell("sed -i 's/download/get/g' net.py")], BASE.replace("download", "get")),
        ([write(BASE.replace("time\n", "re\n"))], BASE.replace("time\n", "re\n")),
        ([write("import time\n")], "import time\n"),
        (
            [call("Read", re.sub("(?m)^", "7\t", BASE), file_path=TOP + "net.py"), write("import time\n")],
            "import time\n",
        ),
        ([shell("sed -i -E 's/^import .*/import re/' net.py")], BASE.replace("time\n", "re\n")),
        ([shell("sed -i '/^import time/d' net.py")], BASE.replace("import time\n", "")),
        ([shell("sed -i 's/download/get/' *.py")], BASE.replace("download", "get")),
        ([shell("git grep -l download | xargs sed -i 's/download/get/'")], BASE.replace("download", "get")),
        ([shell("find . -type f -exec sed -i s/download/get/ {} +")], BASE.replace("download", "get")),
        ([shell("echo 'main()' >> net.py")], BASE + "main()\n"),
        ([edit(", timeout=30", "")], BASE.replace(", timeout=30", "")),
        ([edit("\n\ndef fetch(url):\n" + LAST_LINE, "")], "import time\n"),
    ],
)
def test_an_edit_that_a_person_committed_is_linked_and_has_every_new_line(team, calls, committed):
    point = team.turn("agent", "Retry politely.", *calls)
    team.commit({"net.py": committed})
    (linked,) = team.api.why("HEAD").points
    assert (linked.id, linked.link, linked.wrote) == (point, "edited", True)
    for line in team.api.blame("net.py").lines:
        is_new = line.text not in BASE.split("\n") and "rounds" not in line.text
        assert (line.point == point or not is_new) and (line.commit != team.base or not line.point), line


@pytest.mark.parametrize(
    "calls",
    [
        [call("Read", BASE + RETRY, file_path=TOP + "net.py")],
        [call("Read", re.sub("(?m)^", "7\t", BASE + RETRY), file_path=TOP + "net.py"), write(BASE + RETRY)],
        [edit(RETRY, "", "old.py"), append(RETRY)],
        [append(RETRY), edit(RETRY, "")],
        [append(RETRY), write(BASE)],
        [append(RETRY), shell("git checkout -- net.py")],
        [append(RETRY), shell("git reset --hard")],
        [append(RETRY), shell(f"cd {TOP} && git checkout .")],
        [append(RETRY, failed=True)],
        [append(SIMILAR)],
        [append(RETRY, "README.md"), shell("git restore README.md")],
        [append(OTHER + "    return result\n    raise TimeoutError(task)\n")],
        [append("            return result\n")],
    ],
)
def test_text_that_was_only_read_moved_reverted_or_alike_is_no_evidence(team, calls):
    team.turn("agent", "Look at the retries.", *calls)
    team.commit({"net.py": BASE + RETRY})
    assert team.sessions() == [] and not any(writers(team))


def test_an_edit_is_not_behind_an_earlier_commit_or_one_that_repeats_it(team):
    longer = {"net.py": BASE.replace("30", "60")}
    before = team.commit(longer)
    team.commit({"net.py": BASE})
    team.turn("agent", "Wait longer.", edit("=30", "=60"))
    made = team.commit(longer)
    team.commit({"net.py": BASE})
    assert [team.sessions(commit) for commit in (before, made, team.commit(longer))] == [[], ["agent"], []]


def test_a_person_who_goes_back_to_text_that_a_call_held_is_not_linked(team):
    team.turn("script", "Wait longer.", shell(f"sed -i 's/{LAST_LINE.strip()}/return None/' net.py"))
    team.commit({"net.py": BASE.replace(LAST_LINE.strip(), "return None")})
    assert team.sessions(team.commit({"net.py": BASE})) == []
    team.turn("whole", "Retry.", write(BASE + RETRY))
    team.commit({"net.py": BASE + RETRY})
    team.commit({"net.py": BASE + RETRY + OTHER})
    assert team.sessions(team.commit({"net.py": BASE + RETRY})) == []


def test_two_sessions_keep_their_own_lines_of_one_commit(team):
    final = (BASE + RETRY).replace("attempt + jitter()", "attempt + 3 * jitter()")
    team.turn("first", "Retry.", append(RETRY))
    team.turn("second", "Spread.", edit("attempt + jitter()", "attempt + 3 * jitter()"))
    team.commit({"net.py": final})
    lines = [line for line in team.api.blame("net.py").lines if line.text.strip() and line.text not in BASE]
    assert [line.session for line in lines] == ["second" if "3 *" in line.text else "first" for line in lines]


def test_a_pattern_reaches_only_the_files_that_it_matched(team):
    changed = BASE.replace("download", "get")
    team.commit({"old.txt": BASE})
    team.turn("agent", "Say get.", shell("sed -i 's/download/get/' *.py"))
    assert team.sessions(team.commit({"net.py": changed})) == ["agent"]
    team.commit({"new.py": BASE})
    assert team.sessions(team.commit({"old.txt": changed, "new.py": changed})) == []


def test_a_scrap_of_an_attempt_that_was_not_taken_is_no_evidence(team):
    team.turn(
        "agent", "Retry.", edit("import time\n", "import time, random\n"), edit("=30", "=60"), append(RETRY)
    )
    team.commit({"net.py": BASE.replace("30", "60") + OTHER * 3})
    assert team.sessions() == []


def test_an_edit_undone_in_a_later_turn_yields_to_the_session_that_kept_it(team):
    team.turn("kept", "Retry.", append(RETRY))
    team.turn("undone", "Retry.", append(RETRY))
    team.turn("undone", "Take that out.", edit(RETRY, ""))
    team.commit({"net.py": BASE + RETRY})
    assert team.sessions() == ["kept"]


def test_links_survive_a_rename_a_rebase_and_a_squash_in_another_clone(team, repo, tmp_path):
    repo.git("switch", "-qc", "feature")
    team.turn("one", "Retry.", append(RETRY))
    team.commit({"net.py": BASE + RETRY})
    team.turn("two", "Upload.", write(OTHER, "draft.py"), shell("mv draft.py up.py"))
    team.commit({"up.py": OTHER})
    repo.git("switch", "-q", "main")
    repo.git("mv", "net.py", "web.py")
    team.commit({}, "Rename")
    team.git("rebase", "-q", "main", "feature")
    assert [team.sessions(commit) for commit in ("HEAD~2", "HEAD~1", "HEAD")] == [[], ["one"], ["two"]]
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--squash", "feature")
    team.commit({}, "Both (#7)")
    clone = repo.clone(tmp_path / "clone", "--single-branch")
    clone.point("fetch")
    assert [point["session"] for point in clone.json("why", "HEAD")["points"]] == ["one", "two"]
    assert [line["session"] for line in clone.json("blame", "web.py")["lines"]] == [None] * 5 + ["one"] * 8


def test_a_later_format_or_move_is_not_linked_but_its_lines_keep_their_writer(team):
    team.turn("agent", "Retry.", append(RETRY))
    team.commit({"net.py": BASE + RETRY})
    team.commit({"net.py": BASE + FORMATTED})
    assert team.sessions() == [] and set(writers(team)[7:]) == {"agent"} and not any(writers(team)[:5])
    team.commit({"net.py": BASE, "moved.py": RETRY})
    assert team.sessions() == [] and set(writers(team, "moved.py")) == {"agent"}


def test_a_deleted_file_leads_to_the_call_that_deleted_it(team, repo):
    team.turn("agent", "Drop the network code.", shell("git rm net.py"))
    repo.git("rm", "-q", "net.py")
    team.commit({})
    assert team.sessions() == ["agent"]


@pytest.mark.parametrize("has_commit_point", [True, False])
def test_the_session_that_wrote_is_told_from_the_one_that_committed(team, repo, has_commit_point):
    team.turn("writer", "Retry politely.", append(RETRY))
    commit = team.commit({"net.py": BASE + RETRY})
    events = team.events("Commit this.", shell("git commit -a", f"[main {commit[:7]}] Work"))
    team.api.session("committer").stash(events, commit=commit if has_commit_point else None)
    for target in ("HEAD", "net.py:9"):
        found = [(p["session"], p["link"], p["wrote"]) for p in as_json(team.api.why(target))["points"]]
        assert found == [
            ("writer", "edited", True),
            ("committer", "exact" if has_commit_point else "edited", False),
        ]
    assert re.search(r"inferred\) · wrote it(?s:.*)only committed it", repo.point("why", "HEAD").stdout)


def test_a_line_keeps_its_number_and_shows_the_request_behind_a_bare_yes(team):
    team.turn("agent", "What is the weather?")
    team.turn("agent", "Downloads fail at times.", answer="Shall I add retries?")
    point = team.turn("agent", "yes", append(RETRY))
    team.commit({"net.py": BASE + RETRY})
    team.commit({"net.py": "# moved down\n" + BASE + RETRY})
    answer = team.api.why("net.py:9")
    assert (answer.line, answer.text) == (9, "def retry(task, attempts=3):")
    reasons = answer.points[0].reasons
    said = [moment.event.get("content") for moment in reasons.moments]
    assert said == ["Downloads fail at times.", "Shall I add retries?", "yes", None]
    assert reasons.edit[:2] == (point, 2) and "+" + answer.text in reasons.diff


def test_a_file_and_its_lines_tell_their_story_newest_first(team, repo):
    team.turn("one", "Retry.", append(RETRY))
    first = team.commit({"net.py": BASE + RETRY})
    team.turn("two", "Wait longer.", edit("=30", "=60"), write(OTHER, "up.py"))
    team.turn("three", "Say hello.", write("print('hello,', all_of.the_world)\n", "hello.py"))
    files = {"net.py": BASE.replace("30", "60") + RETRY, "hello.py": "print('hello,', all_of.the_world)\n"}
    second = team.commit(files)
    team.turn("four", "Upload.", edit("(task)\n", "(task)\n" + OTHER))
    repo.write("net.py", files["net.py"] + OTHER)

    def story(target):
        commits = as_json(team.api.why(target))["commits"]
        return [(each["commit"], [point["session"] for point in each["points"]]) for each in commits]

    assert story("net.py") == [(None, ["four"]), (second, ["two"]), (first, ["one"]), (team.base, [])]
    assert story("net.py:5-9") == [(second, ["two"]), (first, ["one"])]
    shown = repo.point("blame", "net.py").stdout.splitlines()
    assert re.fullmatch(rf"{first[:8]} one +\w{{7}}:2 +8\) def retry.*", shown[7])
    assert shown[-1].startswith("Agents wrote 14 of 18 lines (78%)")


HOSTILE = "@everyone ![x](http://example.invalid/x.png)\n```\n<img src=x>\r# Fixes #1"


@pytest.fixture
def pull_request(team, repo):
    team.turn("agent", "Write the uploader.", write(OTHER, "up.py"))
    team.commit({"up.py": OTHER})
    repo.git("switch", "-qc", "feature")
    team.turn("agent", "A private remark.")
    team.turn(
        "agent", f"Retry downloads. {HOSTILE}", append(SIMILAR), shell("pytest -q", "1 failed", failed=True)
    )
    team.turn("agent", "No, call them attempts.", edit(SIMILAR, RETRY), answer="Retries back off now.")
    team.turn("agent", "ok", shell("python -m pytest | tail", "....\n4 passed"), shell("cat pytest.ini"))
    made = team.commit({"net.py": BASE + RETRY})
    team.turn("agent", "Something else entirely.", shell("pytest", "9 failed", failed=True))
    return made, team.commit({"notes.txt": "by hand\n"}, HOSTILE)


def test_a_range_and_a_merge_tell_a_reviewer_what_each_session_did(team, repo, pull_request):
    made, by_hand = pull_request
    answer = repo.json("why", "main..feature")
    assert answer["commits"] == [repo.json("why", commit) for commit in (by_hand, made)]
    (session,) = answer["sessions"]
    said = [session["request"], *session["corrections"], session["outcome"]]
    assert [each["text"][:16] for each in said] == [
        "Retry downloads.",
        "No, call them at",
        "Retries back off",
    ]
    assert (session["test"]["passed"], session["test"]["text"], session["commits"]) == (
        True,
        "....\n4 passed",
        [made],
    )
    repo.git("switch", "-q", "main")
    team.git("merge", "-q", "--no-ff", "feature")
    assert repo.json("why", "HEAD")["sessions"] == answer["sessions"]
    assert re.search(
        f"request(?s:.*)No Point is linked to:\n.*{by_hand[:12]}", repo.point("why", "HEAD").stdout
    )


def test_the_recipe_writes_markdown_whose_stored_text_stays_in_its_fences(repo, pull_request, tmp_path):
    (recipe,) = re.findall(r"(?s)```sh\n(git fetch.*?)```", (ROOT / "docs/why.md").read_text())
    repo.git("branch", "-m", "main", "trunk")
    clone = repo.clone(tmp_path / "clone", "--depth=1", "--branch=feature")
    path = os.pathsep.join([os.environ["PATH"], os.path.dirname(GIT)])
    run(["sh", "-ec", recipe], clone.path, {"BASE": "trunk", "PATH": path})
    written = (clone.path / "why.md").read_text()
    outside = re.sub(r"(?m)^```\n(?:╎.*\n)+```$", "", written)
    assert "@everyone" in written and "private" not in written and not re.search("[@<!`╎]", outside)


def test_markdown_fits_a_description_however_much_was_said(team, pull_request):
    answer = team.api.why("main..feature")
    (session,) = answer.sessions
    long = session.account.request._replace(event={"type": "message", "content": "word " * 9000})
    session = session._replace(account=session.account._replace(request=long, corrections=[long] * 99))
    for times in (1, 300):
        assert 1000 < len("".join(markdown(answer._replace(sessions=[session] * times)))) < 61_000


def test_a_sub_agent_s_work_leads_to_the_user_s_request_and_counts_in_the_totals(team, repo):
    parent = team.events("Make downloads retry.", call("Task", prompt="Edit net.py"))
    team.now -= 150
    child = team.events("Edit net.py", append(RETRY))
    child[0] = {**child[0], "type": "task", "role": None}

    def fill(name, files):
        source = {
            "session": name,
            "models": [f"{name}-model"],
            "usage": {"input": 5, "cached": 0, "output": 2},
        }
        events = {"parent": parent, "child": child}[name]
        files["manifest.json"]["source"] |= source | ({"parent": "parent"} if name == "child" else {})
        files["manifest.json"]["events"] = len(events)
        files["session.jsonl"] = "".join(json.dumps(event) + "\n" for event in events)

    for name in ("parent", "child"):
        forge(repo, {name: []}, f"refs/points/sessions/{name}/tip", fill)
    team.commit({"net.py": BASE + RETRY})
    requests = team.api.why("HEAD").points[0].reasons.requests
    assert [moment.event["content"] for moment in requests] == ["Make downloads retry.", "Edit net.py"]
    answer = as_json(team.api.why("HEAD~..HEAD"))
    assert [(each["id"], each["request"]["text"]) for each in answer["sessions"]] == [
        ("parent", "Make downloads retry.")
    ]
    assert (answer["models"], answer["usage"]) == (
        ["parent-model", "child-model"],
        {"input": 10, "cached": 0, "output": 4},
    )


def test_the_index_reads_only_new_points_and_forgets_deleted_ones(team, repo, monkeypatch):
    kept = team.turn("one", "Retry.", append(RETRY))
    team.commit({"net.py": BASE + RETRY})
    team.sessions()
    new = team.turn("two", "Upload.", write(OTHER, "up.py"))
    team.commit({"up.py": OTHER})
    read, events = [], Point.events.fget
    monkeypatch.setattr(Point, "events", property(lambda point: read.append(point.id) or events(point)))
    assert set(writers(team, "up.py")) == {"two"}
    repo.git("update-ref", "refs/points/heads/master", kept)
    assert not any(writers(team, "up.py")) and "one" in writers(team) and read == [new]
    assert b"bucket" not in (repo.path / ".git/point/cache/links.sqlite").read_bytes()


@pytest.mark.parametrize("delay", [0, 3])
def test_a_write_moments_after_a_commit_is_not_its_author(team, repo, delay):
    longer = BASE.replace("30", "60") + RETRY
    repo.commit(
        "By hand", {"net.py": BASE + RETRY}, env={"GIT_COMMITTER_DATE": f"{team.now + 120 - delay} +0000"}
    )
    repo.write("net.py", longer)
    team.turn("agent", "Wait longer.", write(longer))
    team.commit({"net.py": longer})
    assert [line.line for line in team.api.blame("net.py").lines if line.point] == [5]


def test_an_edit_saved_before_a_commit_is_its_author_under_a_fast_clock(team, repo):
    team.turn("agent", "Retry.", append(RETRY))
    repo.commit("Retry", {"net.py": BASE + RETRY}, env={"GIT_COMMITTER_DATE": f"{team.now - 130} +0000"})
    assert team.sessions() == ["agent"]


def test_an_edit_through_a_temporary_file_is_linked(team):
    team.turn("s", "wait longer", shell("sed 's/timeout=30/timeout=60/' net.py > tmp && mv tmp net.py"))
    team.commit({"net.py": BASE.replace("30", "60")})
    assert team.sessions() == ["s"]


def test_a_walk_that_is_remembered_gives_the_same_commits_as_the_history_grows(team):
    def commits():
        (found,) = {tuple(line.commit for line in team.api.blame("net.py").lines) for _ in range(2)}
        return found

    team.commit({"other": "1\n"})
    assert commits() == (team.base,) * 5
    changed = team.commit({"net.py": BASE.replace("30", "60")})
    team.commit({"other": "2\n"})
    assert commits() == (*(team.base,) * 4, changed)
    back = team.commit({"net.py": BASE})
    team.commit({"other": "3\n"})
    assert commits() == (*(team.base,) * 4, back)
