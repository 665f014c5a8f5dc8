import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit.adapters.interface import Bookmark
from pointgit.adapters.records import LogFile, backwards
from pointgit.model.errors import PointError

ENCODINGS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log"


@given(
    # In UTF-16 the first three hold the byte of a line feed.
    lines=st.lists(st.text("\u010a\u0a00\u0a0a\u2028\u4e00a😀", max_size=5), max_size=6),
    encoding=st.sampled_from(ENCODINGS),
    end=st.sampled_from(["\n", "\r\n"]),
    cuts=st.lists(st.integers(0, 80), max_size=4),
)
def test_a_file_that_grows_by_any_steps_gives_each_line_once(tmp_path_factory, lines, encoding, end, cuts):
    path = tmp_path_factory.getbasetemp() / "growing"
    data = encoding[0] + "".join(line + end for line in lines).encode(encoding[1])
    bookmark, seen = Bookmark(), []
    for cut in [*sorted(cuts), len(data)]:
        path.write_bytes(data[:cut])
        seen += [(line.number, line.data.decode()) for line in LogFile(path, bookmark) if line.terminated]
    assert seen == [(number, line) for number, line in enumerate(lines, 1) if line]


def test_an_unterminated_line_comes_again_until_it_is_consumed(path):
    path.write_bytes(b"one\ntwo")
    bookmark = Bookmark()
    assert list(LogFile(path, bookmark)) == [(1, b"one", True), (2, b"two", False)]
    log = LogFile(path, bookmark)
    for line in log:
        assert line == (2, b"two", False)
        log.consume()
    path.write_bytes(b"one\ntwo\r\nthree\n")
    assert list(LogFile(path, bookmark)) == [(3, b"three", True)]
    assert not bookmark.restarted


@pytest.mark.parametrize("rewritten", [b"one\n", b"uno\ntwo\nthree\n"])
def test_a_rewritten_file_is_read_from_the_top(path, rewritten):
    path.write_bytes(b"one\ntwo\n")
    bookmark = Bookmark()
    list(LogFile(path, bookmark))
    stored = bookmark.cursor
    stored["extra"] = 1
    path.write_bytes(rewritten)
    assert next(iter(LogFile(path, bookmark))).number == 1
    assert bookmark.restarted
    assert bookmark.cursor == {}
    assert stored["offset"] == 8


def test_only_the_ends_of_what_was_read_are_looked_at_again(path):
    path.write_bytes(b"old\n" * 10_000)
    bookmark = Bookmark()
    list(LogFile(path, bookmark))
    path.write_bytes(b"old\n" * 4000 + b"OLD\n" * 2000 + b"old\n" * 4000 + b"new\n")
    assert list(LogFile(path, bookmark)) == [(10_001, b"new", True)]


@pytest.mark.parametrize(("mark", "encoding"), ENCODINGS)
def test_a_long_line_is_cut_but_stays_over_the_limit(path, mark, encoding):
    path.write_bytes(mark + f"{'x' * 10}\r\n{'y' * 500}\nz\n".encode(encoding))
    fits, long, after = LogFile(path, Bookmark(), limit=10)
    assert fits.data == b"x" * 10
    assert 10 < len(long.data) < 20
    assert after == (3, b"z", True)


def test_lines_come_backwards_across_blocks(path):
    lines = [b"a" * 200_000, b"b", b"c" * 70_000, b"d"]
    path.write_bytes(codecs.BOM_UTF8 + b"\n".join(lines))
    assert list(backwards(path)) == lines[::-1]


def test_a_missing_file_is_named(path):
    with pytest.raises(PointError, match=r"cannot read .*log: No such file"):
        list(LogFile(path, Bookmark()))
