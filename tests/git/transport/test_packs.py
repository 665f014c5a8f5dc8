from contextlib import closing

import pytest

from pointgit.git.transport.packs import Inbox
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
