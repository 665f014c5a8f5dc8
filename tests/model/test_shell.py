import pytest

from pointgit.model.links.edits import Edit
from pointgit.model.links.shell import commit_calls, runs_tests, shell_edits
from pointgit.model.segment import parse_time

ID = "3f2a1c9" + "0" * 33
PRINTED = "[main 3f2a1c9] Bound retries\n 1 file changed"
START = int(parse_time("2027-01-02T09:00:00Z"))


def ran(command, output, **more):
    call = {"type": "tool_call", "call_id": "c", "arguments": {"command": command}}
    result = {"type": "tool_result", "call_id": "c", "content": output, **more}
    return [{**call, "timestamp": "2027-01-02T09:00:00.4Z"}, {**result, "timestamp": "2027-01-02T09:00:05Z"}]


@pytest.mark.parametrize(
    ("events", "id", "second", "made"),
    [
        (ran("git commit -am x", PRINTED), ID, -999, True),
        (ran("git -C a commit -m x; false", PRINTED, is_error=True), ID, 0, True),
        (ran("git commit", "Output: [detached HEAD 3f2a1c9] Bound retries"), ID, 0, True),
        (ran("git commit -am x", PRINTED), "b" * 40, 2, True),  # rebased since
        (ran("git commit -am x", PRINTED), "b" * 40, 9, False),
        (ran("git commit -qm 'Bound retries'", ""), ID, 0, True),
        (ran("git commit -qm 'Bound retries'", "nothing to commit", is_error=True), ID, 0, False),
        (ran("git commit -qm Other", ""), ID, 0, False),
        (ran("make release", PRINTED), ID, 3, True),
        (ran("cat commit.log", PRINTED), ID, -1, False),
        (ran("git log --oneline", "3f2a1c9 Bound retries"), ID, 0, False),
        (ran("git cherry-pick a && git commit -m Other", PRINTED), ID, 0, False),
    ],
)
def test_a_call_made_a_commit_only_if_it_shows_that(events, id, second, made):
    calls = commit_calls(events)
    assert any(call.made(id, "Bound retries", START + second, START + second) for call in calls) == made


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("cd a && cat > f.py <<'E'\nx > y\nrm z\nE\nls", [Edit("a/f.py", "", "x > y\nrm z\n", "write")]),
        ('cat <<E >> "my f"\nx\nE', [Edit("my f", "", "x\n")]),
        ("echo 'a = 1' | tee -a f", [Edit("f", "", "a = 1")]),
        (r"printf 'a\nb' > f 2>&1", [Edit("f", "", "a\nb", "write")]),
        (
            r"sed -i '' 's/\bold\b/new/g' f",
            [Edit("f", "", "s/boldb/new/g", "script"), Edit("f", "old", "new")],
        ),
        ("sed s/a/b/ f > t && mv t f", [Edit("f", "", "s/a/b/", "script"), Edit("f", "a", "b")]),
        ("cat f | sed s/a/b/ >t; mv -f t f", [Edit("f", "", "s/a/b/", "script"), Edit("f", "a", "b")]),
        ('for f in *; do sed s/a/b/ "$f" > "$f~" && mv "$f~" "$f"; done', [Edit("*", "a", "b")]),
        ("jq '.a = 1' f > t && mv t f", [Edit("f", "", ".a = 1\nf", "script")]),
        (
            "mv f old; echo x > f; echo y > t; mv t d/",
            [Edit("f", "", "x", "write"), Edit("d/t", "", "y", "write")],
        ),
        ("sed s/a/b/ f > /tmp/look", []),
        ("git rm -q a; rm -rf b/", [Edit("a", "", "", "delete"), Edit("b/", "", "", "delete")]),
        ("git -C x checkout -- f", [Edit("x/f", "", "", "discard")]),
        ("git reset --hard HEAD", [Edit(".", "", "", "discard")]),
        ("git restore --staged f; git checkout -b f; git reset f", []),
        ("grep 'a > b' f 2>/dev/null > out; sed -n 1p f", []),
    ],
)
def test_a_command_s_plain_edits_are_read(command, edits):
    assert shell_edits(command) == edits


def test_a_script_writes_the_files_that_it_names():
    (edit,) = shell_edits("python - <<E\np = Path('src/a.py')\np.write_text('x = 1\\ny = 2')\nE")
    assert (edit.path, edit.kind) == ("src/a.py", "script") and "x = 1\ny = 2" in edit.new


def test_times_are_read_in_any_zone_and_nonsense_is_none():
    assert parse_time("2027-01-02T10:00:00.5+01:00") == parse_time("2027-01-02 09:00:00") + 0.5 == START + 0.5
    assert [parse_time(value) for value in (None, 7, "2027-13-02T09:00:00Z")] == [None] * 3


def test_a_test_run_is_told_from_a_mention_of_one():
    runs = [
        "cd a && CI=1 .venv/bin/pytest -q | tail",
        "npm run test:unit",
        "go test ./...",
        "scripts/test",
        "mise run test",
    ]
    others = ["cat pytest.ini", "pip install pytest", "git commit -m 'go test'", "test -f a", "tests = 1"]
    assert [command for command in runs + others if runs_tests(command)] == runs
