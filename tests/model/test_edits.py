import json

import pytest

from pointgit.model.links.edits import (
    Diff,
    Edit,
    call_results,
    changed_files,
    commands_of,
    diffs_of,
    edits_of,
)
from pointgit.model.recall.query import searchable
from pointgit.render.conversation import body

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n keep\n-x = 0\n+x = 3\n*** End Patch\n"
OLD, NEW = "keep\nx = 0", "keep\nx = 3"
CALLS = {
    "claude": ("Edit", {"file_path": "a.py", "old_string": OLD, "new_string": NEW, "replace_all": False}),
    "claude, several": (
        "MultiEdit",
        {"file_path": "a.py", "edits": [{"old_string": OLD, "new_string": NEW}]},
    ),
    "gemini": ("replace", {"file_path": "a.py", "old_string": OLD.replace("\n", "\r\n"), "new_string": NEW}),
    "opencode": ("edit", {"filePath": "a.py", "oldString": OLD, "newString": NEW}),
    "opencode, patch": ("apply_patch", {"patchText": PATCH}),
    "codex": ("apply_patch", {"input": PATCH}),
    "codex, script": ("exec", {"input": f"text(await tools.apply_patch({json.dumps(PATCH)}));"}),
    "codex, template": ("exec", {"input": f"await tools.apply_patch(`{PATCH}`)"}),
    "codex, shell": ("shell", {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}EOF"]}),
}


@pytest.mark.parametrize("tool", CALLS.values(), ids=CALLS)
def test_each_runtime_s_edit_gives_the_same_diff(tool):
    diffs, rest = diffs_of(call(tool[0], **tool[1]))
    assert diffs == [Diff("a.py", [" keep", "-x = 0", "+x = 3"])]
    assert "x = " not in str(rest)


@pytest.mark.parametrize("key", ["file_path", "filePath"])
def test_a_written_file_is_all_new_lines(key):
    assert diffs_of(call("write", **{key: "a"}, content="1\n\n2\n")) == ([Diff("a", ["+1", "+", "+2"])], {})


def test_a_patch_may_add_move_and_delete_files():
    patch = (
        "*** Begin Patch\n*** Add File: new\n+é😀\\n\n*** Update File: old\n*** Move to: moved\n"
        "@@ def f\n-a\n*** Delete File: gone\n*** End Patch"
    )
    diffs, rest = diffs_of(call("exec", input=f"tools.apply_patch({json.dumps(patch)}); check()"))
    assert diffs == [
        Diff("new", ["+é😀\\n"]),
        Diff("old", ["@Move to: moved", "@def f", "-a"]),
        Diff("gone", ["@deleted"]),
    ]
    assert rest == {"input": 'tools.apply_patch("…"); check()'}


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "a.py"},
        {"file_path": "a.py", "old_string": 1, "new_string": None},
        {"file_path": "a.py", "edits": [{"old_string": "a", "new_string": "b"}, 7]},
        {"command": f"cat <<EOF\n{PATCH}EOF"},
        {"command": "apply_patch '*** Begin Patch\n*** Update File: a"},
    ],
)
def test_a_call_that_is_no_edit_keeps_all_its_arguments(arguments):
    assert diffs_of(call("tool", **arguments)) == ([], arguments)


def call(name, **arguments):
    return {"type": "tool_call", "call_id": name, "name": name, "arguments": arguments}


@pytest.mark.parametrize(
    "event",
    [
        call("Edit", file_path="a.py"),
        call("NotebookEdit", notebook_path="a.py"),
        call("replace", file_path="a.py"),
        call("write_file", file_path="a.py"),
        call("edit", filePath="a.py"),
        call("apply_patch", input=PATCH),
        call("apply_patch", patchText=PATCH),
        call("exec", input=f"text(await tools.apply_patch({json.dumps(PATCH)}));"),
    ],
)
def test_each_runtimes_edits_name_their_file(event):
    assert changed_files({}, [event, call("Read", file_path="b.py")]) == ["a.py"]


def test_a_committed_file_is_listed_once_and_a_failed_edit_not_at_all():
    failure = {"type": "tool_result", "call_id": "Write", "is_error": True}
    events = [call("Edit", file_path="/work/src/a.py"), call("Write", file_path="b.py"), failure]
    assert changed_files({"change": {"files": [{"path": "src/a.py"}]}}, events) == ["src/a.py"]


def test_a_patch_names_both_ends_of_a_move_and_a_windows_path_whole():
    patch = "*** Begin Patch\n*** Update File: src\\new.py\n*** Move to: b.py\n*** End Patch"
    assert changed_files({}, [call("apply_patch", input=patch)]) == ["src/new.py", "b.py"]


@pytest.mark.parametrize(
    ("event", "edit"),
    [
        (call("NotebookEdit", notebook_path="a", new_source="x", cell_id="1"), Edit("a", "", "x")),
        (call("write", target_file="a", contents="x"), Edit("a", "", "x", "write")),
        (call("str_replace_editor", command="create", path="a", file_text="x"), Edit("a", "", "x", "write")),
        (call("edit_file", path="a", edits=[{"oldText": "w", "newText": "x"}]), Edit("a", "w", "x")),
    ],
)
def test_a_call_with_no_roles_is_read_by_the_usual_names(event, edit):
    assert (edits_of(event), commands_of(event)) == ([edit], [])


def test_roles_say_what_unusual_arguments_hold():
    roles = {"path": "page", "parts": "steps", "old": "was", "new": "now"}
    event = {**call("amend", page="a", steps=[{"was": "w", "now": "x"}], why="speed"), "roles": roles}
    assert diffs_of(event) == ([Diff("a", ["-w", "+x"])], {"why": "speed"})
    assert changed_files({}, [event]) == ["a"]
    assert changed_files({}, [{**call("amend", text=PATCH), "roles": {"patch": "text"}}]) == ["a.py"]
    assert commands_of({**call("run", line="make"), "roles": {"command": "line"}}) == ["make"]


@pytest.mark.parametrize("roles", [{"path": []}, {"path": "n", "new": "n"}, {"path": "p", "parts": "p"}, 7])
def test_roles_that_fit_nothing_give_no_edit(roles):
    event = {**call("amend", p="a", n=1), "roles": roles}
    assert (edits_of(event), commands_of(event), diffs_of(event)[0]) == ([], [], [])


@pytest.mark.parametrize("roles", [["admin"], {"ann": "admin"}, {"path": ["admin"]}])
def test_an_agents_own_roles_are_shown_and_searched_and_hide_no_edit(roles):
    write = call("write", path="a", content="x")
    for event in ({**write, "roles": roles}, {"type": "grant", "content": "Done", "roles": roles}):
        assert "admin" in body(event) and "admin" in searchable(event)
    assert edits_of({**write, "roles": roles}) == edits_of(write) != []
    assert changed_files({}, [{**call("read", path="a"), "roles": roles}]) == []
    ours = {**write, "roles": {"path": "admin"}}
    assert (body(ours), searchable(ours)) == (body(write), searchable(write))


def test_a_result_answers_the_call_with_its_id_or_else_its_name_or_else_the_last():
    calls = [{"call_id": "1", "name": "a"}, {"name": "a"}, {"name": "b"}, {"call_id": "2"}]
    results = [{"call_id": "1"}, {"name": "a"}, {}, {"call_id": "3"}]
    events = [{**each, "type": "tool_call"} for each in calls] + [
        {**r, "type": "tool_result"} for r in results
    ]
    assert list(call_results(events)) == [(0, 4), (1, 5), (2, 6)]


def test_a_tool_that_runs_a_command_in_a_folder_edits_no_file():
    event = call("create_process", command="make", dir_path="src")
    assert (commands_of(event), changed_files({}, [event])) == (["make"], [])
