import json

import pytest

from pointgit.model.edits import Diff, split_edits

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


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_runtime_s_edit_gives_the_same_diff(call):
    diffs, rest = split_edits(*call)
    assert diffs == [Diff("a.py", [" keep", "-x = 0", "+x = 3"])]
    assert "x = " not in str(rest)


@pytest.mark.parametrize("key", ["file_path", "filePath"])
def test_a_written_file_is_all_new_lines(key):
    assert split_edits("write", {key: "a", "content": "1\n\n2\n"}) == ([Diff("a", ["+1", "+", "+2"])], {})


def test_a_patch_may_add_move_and_delete_files():
    patch = (
        "*** Begin Patch\n*** Add File: new\n+é😀\\n\n*** Update File: old\n*** Move to: moved\n"
        "@@ def f\n-a\n*** Delete File: gone\n*** End Patch"
    )
    diffs, rest = split_edits("exec", {"input": f"tools.apply_patch({json.dumps(patch)}); check()"})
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
    assert split_edits("tool", arguments) == ([], arguments)
