import struct
import zlib
from contextlib import closing
from hashlib import sha1

import pytest

from pointgit.git.transport.incoming import Inbox
from pointgit.model.errors import PointError


def test_a_damaged_pack_is_refused_and_leaves_nothing(ours, theirs):
    data = theirs.run_git("pack-objects", "--revs", "--stdout", input=theirs.grow(2) + "\n").raw
    damaged = [data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :] for at in range(0, len(data), 5)]
    with ours.open() as git:
        for bad in damaged + [data[:at] for at in range(0, len(data), 7)]:
            with closing(Inbox(git)) as inbox, pytest.raises(PointError, match="corrupt"):
                inbox.receive([bad])
    assert ours.pack_files() == []


def test_a_malformed_object_is_unpacked_as_it_came(ours, theirs):
    id = theirs.git("hash-object", "-w", "--literally", "-t", "commit", "--stdin", input="nonsense")
    with ours.open() as git, closing(Inbox(git)) as inbox:
        inbox.receive([theirs.run_git("pack-objects", "--stdout", input=id + "\n").raw])
    assert (ours.git("cat-file", "commit", id), ours.pack_files()) == ("nonsense", [])


def test_gc_spares_a_pack_that_is_still_arriving(ours, theirs):
    tip = theirs.grow()

    def chunks():
        ours.git("gc", "-q", "--prune=now")
        yield theirs.run_git("pack-objects", "--revs", "--stdout", input=tip + "\n").raw

    with ours.open() as git, closing(Inbox(git)) as inbox:
        inbox.receive(chunks())
    assert ours.git("cat-file", "-t", tip) == "commit"


def pack_of(*entries):
    data = b"PACK" + struct.pack(">II", 2, len(entries)) + b"".join(entries)
    return data + sha1(data).digest()


def blob(content):
    return bytes([0x30 | len(content)]) + zlib.compress(content)


def delta(base, result):
    """On a blob, by its id."""
    content = bytes([len(base), len(result), len(result)]) + result
    return (
        bytes([0x70 | len(content)]) + sha1(b"blob %d\0" % len(base) + base).digest() + zlib.compress(content)
    )


def test_deltas_may_come_in_any_order_and_rest_on_what_is_here(ours):
    ours.git("config", "fetch.unpackLimit", "1")
    for content in ("here", "both"):
        ours.git("hash-object", "-w", "--stdin", input=content)
    entries = [
        delta(b"b", b"c"),
        delta(b"a", b"b"),
        blob(b"a"),
        delta(b"both", b"d"),
        delta(b"here", b"both"),
    ]
    with ours.open() as git, closing(Inbox(git)) as inbox:
        inbox.receive([pack_of(*entries)])
    (index,) = ours.path.glob(".git/objects/pack/*.idx")
    assert ours.git("verify-pack", "-v", index).count(" blob ") == 6


UNSOUND = {
    "no base": [delta(b"absent", b"a")],
    "circle": [delta(b"here", b"a"), delta(b"a", b"here")],
    "longer": [b"\x31" + zlib.compress(bytes(10**6))],
    "shorter": [b"\x35" + zlib.compress(b"a")],
    "type": [b"\x51" + zlib.compress(b"a")],
    "endless size": [b"\xb1" + b"\xff" * 10**6],
    "own base": [b"\x64\x00" + zlib.compress(b"\1\1\1a")],
    "uncounted": [blob(b"a") + blob(b"b")],
    "twice": [delta(b"a", b"a"), blob(b"a")],
    "empty delta": [b"\x72" + sha1(b"blob 4\0here").digest() + zlib.compress(b"\4\0")],
}


@pytest.mark.parametrize("entries", UNSOUND.values(), ids=UNSOUND)
def test_a_pack_with_a_sound_checksum_may_still_be_refused(ours, entries):
    ours.git("hash-object", "-w", "--stdin", input="here")
    with ours.open() as git, closing(Inbox(git)) as inbox, pytest.raises(PointError, match="corrupt"):
        inbox.receive([pack_of(*entries)])
    assert ours.pack_files() == []
