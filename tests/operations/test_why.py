import pytest

from pointgit import PointError
from support import Repo, jsonl, message

CODE = "import time\n\nRETRIES = 3  # a fourth never succeeds\nDELAY_SECONDS = 0.25\n"


def call(name, **arguments):
    return {"type": "tool_call", "call_id": name, "name": name, "arguments": arguments}


EDITS = {
    "write": call("Write", file_path="/somewhere/src/retry.py", content=CODE),
    "edit": call("edit", filePath="src/retry.py", oldString="RETRIES = 0", newString=CODE.split("\n")[2]),
    "patch": call(
        "apply_patch",
        input="*** Begin Patch\n*** Add File: src/retry.py\n+"
        + CODE.replace("\n", "\n+")
        + "\n*** End Patch",
    ),
    "shell": call("Bash", command=f"cat > src/retry.py <<E\n{CODE}E"),
}


def work(repo, api, edit=EDITS["write"]):
    """The request and the edit go into a Stash Point, and only the last words into the Commit Point."""
    session = api.session("agent")
    other = call("Write", file_path="src/other.py", content=CODE)
    stash = session.stash(
        [message("Bound the retries."), message("Three will do.", "assistant"), edit, other]
    )
    repo.write("src/retry.py", CODE)
    return stash, session.commit("Bound retries", events=[message("Commit it.")], paths=["src"])


def links(answer):
    return [(linked.id, linked.link) for linked in answer.points]


@pytest.mark.parametrize("edit", EDITS)
def test_a_line_leads_to_its_request_and_its_edit_across_a_rename(repo, api, edit):
    stash, made = work(repo, api, EDITS[edit])
    repo.git("mv", "src/retry.py", "src/tries.py")
    repo.commit("Rename", {"src/tries.py": "# moved\n" + CODE})
    answer = Repo(repo.path / "src").json("why", "tries.py:4")
    assert answer["commit"] == made.commit == repo.git("blame", "-l", "-L4,4", "src/tries.py").split()[0]
    (point,) = answer["points"]
    assert (point["id"], point["link"]) == (made.point, "exact")
    assert [request["text"] for request in point["requests"]] == ["Bound the retries."]
    assert (point["edit"]["point"], point["edit"]["event"], point["remark"]["text"]) == (
        stash.point,
        3,
        "Three will do.",
    )


def test_the_trail_passes_over_what_other_sessions_saved_in_between(repo, api):
    stash = api.session("agent").stash([message("Bound the retries."), EDITS["write"]])
    api.session("other").stash([message("Something else."), EDITS["write"]])
    repo.write("src/retry.py", CODE)
    api.session("agent").commit("Bound retries", events=[message("Commit it.")], paths=["src"])
    reasons = api.why("src/retry.py:3").points[0].reasons
    assert [moment.point for moment in (*reasons.requests, reasons.edit)] == [stash.point] * 2


LINE = "if wait > limit: stop()"
WRITE = call("Write", file_path="/top/conf.py", content=LINE)
ECHO = call("Bash", command=f"echo '{LINE}' > conf.py")


@pytest.mark.parametrize(
    ("right", "later"),
    [
        (WRITE, call("Write", file_path="/top/sub/conf.py", content=LINE)),
        (WRITE, call("Write", file_path="/top/ignored/conf.py", content=LINE)),
        (WRITE, call("Write", file_path="ignored/conf.py", content=LINE)),
        (WRITE, call("Edit", file_path="/top/conf.py", old_string="x", new_string="wait > limit")),
        (ECHO, call("Write", file_path="/top/sub/conf.py", content=LINE)),
        (ECHO, call("Bash", command=f"echo '{LINE}' > sub/conf.py")),
        (ECHO, call("Bash", command=f"grep -n '{LINE}' conf.py 2>/dev/null")),
        (
            call("Bash", command=f"sed -i 's/x/{LINE}/' ./conf.py"),
            call("Bash", command=f"rg '{LINE}' conf.py"),
        ),
    ],
)
def test_a_later_call_that_only_resembles_the_edit_is_not_named(repo, api, right, later):
    for path in ("conf.py", "sub/conf.py"):
        repo.write(path, LINE + "\n")
    api.session("agent").commit("Limit", events=[right, later], paths=["conf.py", "sub"])
    assert api.why("conf.py:1").points[0].reasons.edit.event == right


def test_a_commit_shows_its_requests_in_order(repo, api):
    work(repo, api)
    quoted = [line[2:] for line in repo.point("why", "HEAD").stdout.splitlines() if line.startswith("╎ ")]
    assert quoted == ["Bound retries", "Bound the retries.", "Three will do.", "Commit it."]


def test_a_later_commit_of_one_request_still_shows_it(repo, api):
    work(repo, api)
    repo.write("more.py", "x = 1\n")
    api.session("agent").commit("More", events=[call("Bash", command="ls")], paths=["more.py"])
    assert [moment.event["content"] for moment in api.why("HEAD").points[0].reasons.requests] == [
        "Bound the retries.",
        "Commit it.",
    ]


def test_an_amend_is_found_and_an_unrelated_commit_is_not(repo, api):
    _, made = work(repo, api)
    assert links(api.why("HEAD")) == [(made.point, "exact")]
    repo.git("commit", "-q", "--amend", "-m", "Reworded")
    assert links(api.why("HEAD")) == [(made.point, "rewritten")]
    repo.commit("Unrelated", {"other.txt": "other\n"})
    assert links(api.why("HEAD")) == []
    assert "No Point" in repo.point("why", "HEAD").stdout


def test_a_squash_on_the_server_is_found_from_a_clone_that_never_had_the_commits(repo, api, tmp_path):
    repo.git("checkout", "-q", "-b", "feature")
    _, first = work(repo, api)
    repo.write("src/jitter.py", "import random\nJITTER_SECONDS = random.random()\n")
    second = api.session("agent").commit("Add jitter", events=[message("Add jitter.")], paths=["src"])
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--squash", "feature")
    repo.git("commit", "-q", "-m", "Retry politely (#7)", "--author=Forge <forge@example.com>")
    teammate = repo.clone(tmp_path / "teammate", "--single-branch")
    teammate.point("fetch")
    assert teammate.run_git("cat-file", "-e", first.commit, check=False).returncode
    for target, points in (
        ("HEAD", [first, second]),
        ("src/retry.py:3", [first]),
        ("src/jitter.py:2", [second]),
    ):
        found = [(point["id"], point["link"]) for point in teammate.json("why", target)["points"]]
        assert found == [(made.point, "squashed") for made in points]


def test_the_index_follows_the_refs_and_may_be_destroyed(repo, api):
    _, made = work(repo, api)
    assert api.why("HEAD").points
    api.delete_branch("master", force=True)
    assert not api.why("HEAD").points
    api.create_branch("back", made.point)
    repo.write(".git/point/cache/links.sqlite", "rubbish" * 999)
    assert links(api.why("HEAD")) == [(made.point, "exact")]


@pytest.mark.parametrize(
    "command", ["why src/retry.py:3", "why HEAD --json", "search retries", "search retries --json"]
)
def test_what_why_and_search_print_is_not_saved_again(repo, api, command):
    work(repo, api)
    output = {"type": "tool_result", "content": repo.point(*command.split()).stdout}
    log = repo.write("../log.jsonl", jsonl(call("Bash", command=f"point {command}"), output))
    api.session("reader").stash(transcript=log)
    stored = repo.events()[1]["content"]
    assert "Bound the" in output["content"] and "Bound the" not in stored and "[restored from Point" in stored


def test_an_uncommitted_line_has_no_commit(repo, api):
    repo.write("README.md", "edited\n")
    assert api.why("README.md:1").commit is None


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("README.md:1-0", "no line 0"),
        ("README.md:1-3", "no line 3"),
        ("HEAD..nope", "nope"),
        ("README.md:9", "no line 9"),
        ("../x:1", "outside"),
        ("nope", "nope"),
    ],
)
def test_a_bad_target_is_explained(api, target, cause):
    with pytest.raises(PointError, match=cause):
        api.why(target)


def test_a_message_that_only_carries_a_tool_result_is_no_request(repo, api):
    result = message([{"type": "tool_result", "content": "ok"}])
    use = message([{"type": "tool_use", "name": "ls"}], "assistant")
    repo.write("a.py", CODE)
    events = [message("Bound the retries."), message("Done.", "assistant"), use, *[result] * 3]
    api.session("agent").commit("Bound retries", events=events, paths=["a.py"])
    assert [moment.number for moment in api.why("HEAD").points[0].reasons.moments] == [1, 2]


def test_a_failure_with_no_call_id_does_not_hide_an_edit(repo, api):
    edit = {key: value for key, value in EDITS["write"].items() if key != "call_id"}
    repo.write("src/retry.py", CODE)
    events = [edit, {"type": "tool_result", "content": "tests failed", "is_error": True}]
    api.session("agent").commit("Bound retries", events=events, paths=["src"])
    assert api.why("src/retry.py:3").points[0].reasons.edit.event == edit


@pytest.mark.parametrize("target", ["src/retry.py:3", "HEAD"])
def test_the_note_opens_the_talk_when_the_commit_point_holds_none(repo, api, target):
    session = api.session("agent")
    session.stash([message("Bound the retries."), EDITS["write"]])
    repo.commit("Bound retries", {"src/retry.py": CODE})
    session.stash([call("Bash", command="git commit")], commit="HEAD")
    command = repo.point("why", target).stderr.split(": point ")[1]
    assert "Bound the retries." in repo.point(*command.split()).stdout


def test_why_and_show_each_name_the_other_for_the_wrong_kind_of_id(repo, api):
    _, made = work(repo, api)
    assert repo.error("show", "HEAD")["hint"] == "point why HEAD"
    with pytest.raises(PointError, match="is a Point") as refusal:
        api.why(made.point[:7])
    assert refusal.value.hint == f"point show {made.point[:12]}"


def test_a_line_of_a_squash_leads_to_no_point_if_none_touched_its_file(repo, api):
    repo.git("switch", "-qc", "feature")
    _, made = work(repo, api)
    repo.commit("Add notes by hand", {"notes.txt": "written by hand\n"})
    repo.git("switch", "-q", "main")
    repo.git("merge", "--squash", "feature")
    repo.commit("Feature (#1)", env={"GIT_AUTHOR_NAME": "Maintainer"})
    assert links(api.why("src/retry.py:3")) == [(made.point, "squashed")]
    assert repo.point("why", "notes.txt:1").stdout.endswith("No Point is linked to this line.\n")
