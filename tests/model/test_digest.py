from pointgit.model.dag import Point
from pointgit.model.recall.digest import digest
from support import message

POINT = Point("0" * 40, (), 1, 0, "", "", b"{}", "", bytes)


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
    notes = [note[:2] for note in digest(POINT, events).notes]
    assert notes == [(1, "request"), (4, "failure"), (5, "answer"), (7, "request")]
