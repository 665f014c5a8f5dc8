import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit.model.errors import PointError
from pointgit.model.events import encode
from pointgit.model.secrets.redactor import Redactor
from secret_samples import event, fill, samples

TOKEN = fill("ghp_<a36>", random.Random(1))
OTHER = fill("ghp_<a36>", random.Random(2))
MARK = "[REDACTED:github-token]"


def redacted(value, **settings):
    line, _ = Redactor(**settings).lines(encode(value))
    return json.loads(line)


def test_every_byte_but_the_secret_stays():
    before = b'{ "type" : "a", "n": 1.50e3, "text": "caf\\u00e9 \\ud83d\\ude00 \\/ \\ud800 \xc3\xa9"}\r\n'
    line = b'{"type":"b", "n":1.0, "n":2, "text":"\\u00e9\\n%s\\t\\"\xe2\x86\x92"}\n'
    result = Redactor().lines(before + line % TOKEN.encode() + before)
    assert result == (before + line % MARK.encode() + before, ["github-token"])


def test_each_find_is_counted():
    _, kinds = Redactor().lines(event(f"{TOKEN} {TOKEN}") + event("hello") + event("DB_PASS=otter77"))
    assert kinds == ["github-token", "github-token", "password"]


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_nested_json_stays_valid(depth):
    line, _ = Redactor().lines(event(f'a\n{TOKEN}\tpassword = "ot\\"ter77" C:\\', depth))
    assert line == event(f'a\n{MARK}\tpassword = "[REDACTED:password]" C:\\', depth)


@pytest.mark.parametrize("backslashes", [1, 2, 4])
def test_unicode_escapes_hide_nothing(backslashes):
    escaped = "".join("\\" * backslashes + f"u{ord(character):04X}" for character in f" {TOKEN}")
    line, _ = Redactor().lines(b'{"type":"a","text":"%s"}' % escaped.encode())
    assert json.loads(line)["text"].endswith(MARK)


def test_escaped_slashes_hide_nothing():
    line, _ = Redactor().lines(rb'{"type":"a","url":"redis:\/\/:otter77@cache\/0"}')
    assert line == rb'{"type":"a","url":"redis:\/\/:[REDACTED:url-password]@cache\/0"}'


def test_colour_inside_a_token_hides_nothing():
    assert Redactor().text(f"\x1b[31m{TOKEN[:4]}\x1b[m\x1b[K{TOKEN[4:]} ok")[0] == f"{MARK} ok"


def test_secrets_in_the_structure_of_the_event_are_found():
    arguments = {"password": "otter77", "pin_password": 83412907, "argv": ["--password", "otter77"], "n": 5}
    mark = "[REDACTED:password]"
    assert redacted({"type": "tool_call", "arguments": arguments})["arguments"] == {
        "password": mark,
        "pin_password": mark,
        "argv": ["--password", mark],
        "n": 5,
    }


def test_secret_keys_stay_distinct():
    assert redacted({"type": "a", TOKEN: 1, OTHER: 2}) == {
        "type": "a",
        MARK: 1,
        "[REDACTED:github-token#2]": 2,
    }


def test_no_setting_removes_the_type_or_a_mark():
    result = redacted({"type": "note", "ok": True}, patterns=[r"\w+"], literals=["type", "RED", "true"])
    assert result == {"type": "[REDACTED:custom]", "[REDACTED:custom]": True}


@pytest.mark.parametrize("value", ["otter-77-lantern", 'p"a\\ss/wörd{}', "top\nsecret 77", "83412907"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_secret_variables_are_removed_wherever_they_occur(value, depth):
    line, kinds = Redactor(env={"DB_PASSWORD": value}).lines(event(f"got {value}!", depth))
    assert (line, kinds) == (event("got [REDACTED:env]!", depth), ["env"])


def test_ordinary_variables_stay():
    env = {
        "PWD": "/tmp/x9Kq2Zr7/Ab3Xy81LmN0p",
        "SSH_AUTH_SOCK": "/tmp/ssh-Xq7Zr2Lm9/agent.41",
        "CLAUDE_CODE_SESSION_ID": "cecec5d4-3fe6-426f-bea2-ad90bfebd368",
        "GIT_CONFIG_KEY_0": "credential.helper",
        "GOOGLE_APPLICATION_CREDENTIALS": "keys/service.json",
        "POSTGRES_PASSWORD": "postgres",
        "USE_TOKEN": "true",
        "MAX_OUTPUT_TOKENS": "12800000",
        "API_KEY": "dummy",
    }
    assert Redactor(env=env).text(" ".join(env.values()))[1] == []


def test_a_literal_is_removed_after_a_backslash_and_in_a_number():
    result = redacted({"type": "a", "user": "CORP\\topaz", "n": -12345.5}, literals=["topaz", "234", ""])
    assert result == {"type": "a", "user": "CORP\\[REDACTED:literal]", "n": "[REDACTED:literal]"}


def test_patterns_match_lines_of_unicode_text():
    redactor = Redactor(patterns=[r"^clé-\w+$", "x*"])
    assert redactor.text("é\nclé-été\nsa clé-a") == ("é\n[REDACTED:custom]\nsa clé-a", ["custom"])


def test_a_mark_is_not_read_as_a_secret_name():
    assert Redactor().text("password=otter77: mango12: harbor9")[1] == ["password"]


@pytest.mark.parametrize("pattern", [r"^a|(?<=\])a", r"a$|a(?=\[)"])
def test_finds_that_bring_on_more_finds_end_after_a_few_rounds(pattern):
    line, kinds = Redactor(patterns=[pattern]).lines(encode({"type": "x", "n": 12, "text": "a" * 1000}))
    assert json.loads(line) == {"type": "x", "n": 12, "text": "[REDACTED:custom]" * 6}
    assert len(kinds) == 6


def test_a_bad_pattern_is_a_config_error():
    with pytest.raises(PointError, match=r"point\.secretPattern '\(a'") as raised:
        Redactor(patterns=["(a"])
    assert raised.value.kind == "config"


def test_allowed_values_stay():
    url = "postgres://app:otter77@db"
    redactor = Redactor(allowed=[TOKEN, url], env={"GH_TOKEN": TOKEN}, patterns=[r"ghp_\w+"])
    assert redactor.text(f"token={TOKEN} {url} {OTHER}")[0] == f"token={TOKEN} {url} {MARK}"


@pytest.mark.parametrize("unit", ["a\n", "\x01", "key=", "😀 password ", "QUJD"])
def test_memory_is_a_small_multiple_of_the_input(unit):
    line = event(unit * (30_000 // len(unit)) + f" {TOKEN}")
    redactor = Redactor()
    redactor.lines(event(unit * 99 + f" {TOKEN}"))
    tracemalloc.start()
    try:
        redactor.lines(line)
        assert tracemalloc.get_traced_memory()[1] < 12 * len(line)
    finally:
        tracemalloc.stop()


FRAGMENTS = [
    TOKEN,
    "password",
    "--token ",
    "://a:",
    "@",
    "otter77",
    "type",
    "[REDACTED:",
    "]",
    "\x1b[0m",
    "u0022",
]
FRAGMENTS += [*"=:\"'\\\n n,é😀\ud800", *(sample.text for sample in samples(3, 20))]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=10).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


def shape(value):
    if isinstance(value, dict):
        return {"object": [shape(child) for child in value.values()]}
    if isinstance(value, list):
        return [shape(child) for child in value]
    return value if value is None or isinstance(value, bool) else "scalar"


@given(st.lists(VALUES, min_size=1, max_size=3), st.lists(TEXTS, max_size=2), st.booleans())
def test_redaction_keeps_the_structure_and_leaves_nothing_to_find(values, literals, only_ascii):
    events = [{"type": "note", "value": value} for value in values]
    lines = [json.dumps(item).encode() if only_ascii else encode(item) for item in events]
    redactor = Redactor(literals=literals, patterns=[r"n\W"])
    result, kinds = redactor.lines(b"\n".join(lines))
    assert result.split(b"\n") == [redactor.lines(line)[0] for line in lines]
    assert bool(kinds) == (result != b"\n".join(lines))
    assert redactor.lines(result) == (result, [])
    for before, line in zip(events, result.split(b"\n"), strict=True):
        after = json.loads(line.decode())
        assert after["type"]
        assert shape(after) == shape(before)


@given(TEXTS, TEXTS, st.integers(0, 2))
def test_a_token_is_removed_from_any_text(before, after, depth):
    line, _ = Redactor().lines(event(f"{before} {OTHER} {after}".replace("\ud800", ""), depth))
    assert OTHER[4:].encode() not in line
