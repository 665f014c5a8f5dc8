import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit import PointError
from pointgit.adapters import given as reader
from pointgit.model.events import MAX_EVENT_BYTES
from support import jsonl, message

CLEAN = '{"type":"message", "content":"é\u2028\u0a0a \\ud83d"}\n{ "z":1.50,"type":"other"}\n'


def save(api, repo, how, content):
    path = repo.write("../events.jsonl", content)
    return api.session().stash(path) if how == "segment" else api.session().stash(transcript=path)


@pytest.mark.parametrize("how", ["segment", "transcript"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        ("\n" + CLEAN.replace("\n", "\n \t\n")).encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\r").encode(),
        b"".join(f"{line}\n".encode("utf-8-sig") for line in CLEAN.split("\n")),
    ],
    ids=[
        "clean",
        "crlf",
        "bom",
        "powershell",
        "utf-16-be",
        "blank lines",
        "no last newline",
        "cr",
        "joined files",
    ],
)
def test_files_as_people_save_them_store_the_same_bytes(repo, api, how, content):
    save(api, repo, how, content)
    assert api.show().point.segment == CLEAN.encode()


def nested(depth):
    return b'{"type":"x","a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize("how", ["segment", "transcript"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"type":"x",}', "invalid JSON"),
        (b'{"type":"x","n":NaN}', "invalid JSON"),
        (b'{"role":"user"}', "'type' is a required property"),
        (b'{"type":""}', "'type' is empty"),
        (b'{"type":3}', "'type' must be of type"),
        (b'["type"]', 'must be of type "object"'),
        (b'{"type":"\xff"}', "not UTF-8"),
        (nested(201), "200 levels"),
        (nested(100_000), "200 levels"),
        (b'{"type":"' + b"x" * MAX_EVENT_BYTES + b'"}', "over 32 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_line_and_moves_nothing(repo, api, how, line, cause):
    good = jsonl("one").encode()
    with pytest.raises(PointError, match=f"line 3: .*{cause}"):
        save(api, repo, how, good + b"\n" + line + b"\n" + good)
    assert repo.refs() == {}
    assert save(api, repo, how, good).events == 1


def test_an_event_at_the_depth_limit_is_saved(repo, api):
    assert save(api, repo, "segment", nested(200)).events == 1


@pytest.mark.parametrize("how", ["segment", "transcript"])
@pytest.mark.parametrize("content", [b"", b"\n\r\n", b"\xef\xbb\xbf"])
def test_an_empty_segment_is_refused(repo, api, how, content):
    with pytest.raises(PointError) as raised:
        save(api, repo, how, content)
    assert raised.value.kind == "empty"


@pytest.mark.parametrize("event", [{"type": "x", "a": {1}}, {"type": "x", "a": float("nan")}, {}, "text"])
def test_a_bad_python_event_is_named_by_its_place(api, event):
    with pytest.raises(PointError, match="event 2"):
        api.session().stash([message("one"), event])


values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(
    st.lists(st.fixed_dictionaries({"type": st.text(min_size=1), "value": values}), max_size=5),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_any_events_come_back_as_they_were_written(events, line_end, encoding, ascii):
    lines = [json.dumps(event, ensure_ascii=ascii) for event in events]
    stream = io.BytesIO(line_end.join(lines).encode(encoding))
    assert list(reader.read(stream)) == [line.encode() for line in lines]
    assert not stream.closed


@given(st.binary())
def test_any_bytes_give_events_or_a_clear_error(content):
    try:
        lines = list(reader.read(io.BytesIO(content)))
    except PointError as error:
        assert "line" in error.message
    else:
        assert all(json.loads(line)["type"] for line in lines)
