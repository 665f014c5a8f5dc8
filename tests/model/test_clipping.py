import re

from pointgit.model.recall.tokens import clip, shorten


def test_a_shortened_text_keeps_both_ends_or_the_match():
    text = "start " + "filler " * 500 + "needle " + "filler " * 500 + "end"
    assert re.fullmatch(r"start (filler )+\[…\] (filler )+end", shorten(text, 100))
    assert "needle" in shorten(text, 100, re.compile("needle"))


def test_only_a_clipped_event_is_marked():
    event = {"type": "tool_call", "name": "Bash", "arguments": {"command": "x" * 500, "timeout": 5}}
    assert clip(event, 500) is event
    clipped = clip(event, 100)
    assert clipped["trimmed"] and clipped["arguments"]["timeout"] == 5
    assert len(clipped["arguments"]["command"]) == 100
