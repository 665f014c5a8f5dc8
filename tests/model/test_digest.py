import json
import re

import pytest

from pointgit.model.digest import changed_files, clip, digest, shorten
from pointgit.model.point import Point
from support import message

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** End Patch\n"


def point(**manifest):
    return Point("0" * 40, (), 1, 0, "", "", json.dumps(manifest).encode(), "", bytes)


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
    assert changed_files(point(), [event, call("Read", file_path="b.py")]) == ["a.py"]


def test_a_committed_file_is_listed_once_and_a_failed_edit_not_at_all():
    failure = {"type": "tool_result", "call_id": "Write", "is_error": True}
    events = [call("Edit", file_path="/work/src/a.py"), call("Write", file_path="b.py"), failure]
    assert changed_files(point(change={"files": [{"path": "src/a.py"}]}), events) == ["src/a.py"]


def test_a_digest_keeps_requests_conclusions_and_failures():
    events = [
        message("Fix it."),
        message("Looking.", "assistant"),
        message([{"type": "tool_result", "content": "text"}]),
        {"type": "tool_result", "content": "no such file", "is_error": True},
        message("Fixed.", "assistant"),
        message([{"type": "tool_use", "name": "save"}], "assistant"),
        message("Thanks."),
    ]
    notes = [note[:2] for note in digest(point(), events).notes]
    assert notes == [(1, "request"), (4, "failure"), (5, "answer"), (7, "request")]


def test_a_shortened_text_keeps_both_ends_or_the_match():
    text = "start " + "filler " * 500 + "needle " + "filler " * 500 + "end"
    assert re.fullmatch(r"start (filler )+\[…\] (filler )+end", shorten(text, 100))
    assert "needle" in shorten(text, 100, re.compile("needle"))


def test_only_a_clipped_event_is_marked():
    event = call("Bash", command="x" * 500, timeout=5)
    assert clip(event, 500) is event
    clipped = clip(event, 100)
    assert clipped["trimmed"] and clipped["arguments"]["timeout"] == 5
    assert len(clipped["arguments"]["command"]) == 100
