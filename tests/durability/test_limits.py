"""Long and oversized input, under a cap on address space and CPU time.

The segment is a fiftieth of the promised 500 MB, and so are its pieces. For the full size:

    POINT_TEST_STEPS=all scripts/test tests/durability/test_limits.py
"""

import json
import struct
import sys
import zlib
from contextlib import closing
from hashlib import sha1

import pytest

from pointgit.git.transport.incoming import Inbox
from pointgit.model.errors import PointError
from pointgit.store.points import Points, verify
from support import OUTER_ENV, Repo, forge, run

FULL = OUTER_ENV.get("POINT_TEST_STEPS") == "all"
MB = 10**6

CAPPED = """
import resource, sys
from pointgit.cli.main import run
from pointgit.model import segment

room, seconds, piece = map(int, sys.argv[1:4])
del sys.argv[1:4]
segment.batches.__defaults__ = (piece,)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
run()
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")


def capped(repo, *args, room=400 * MB, seconds=10, piece=48 * MB):
    done = run([sys.executable, "-c", CAPPED, room, seconds, piece, *args, "--json"], repo.path, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("way", "event_bytes"),
    [("stash", 50), ("stash", 200_000), ("transcript", 200_000), ("capture", 200_000)],
)
def test_a_long_segment_is_saved_as_a_chain_in_bounded_memory(repo, way, event_bytes):
    size, piece, room = (500 * MB, 48 * MB, 400 * MB) if FULL else (10 * MB, MB, 100 * MB)
    limits, count = {"room": room, "seconds": 280, "piece": piece}, size // event_bytes
    with (log := repo.path.parent / "log.jsonl").open("wb") as file:
        file.writelines(b'{"type":"x","n":"%0*d"}\n' % (event_bytes - 20, n) for n in range(count))
    if way == "capture":
        assert capped(repo, "capture", "prepare", log, **limits)["events"] == count
        repo.commit()
    command = {"stash": ["stash", log], "transcript": ["stash", "--transcript", log]}
    saved = capped(repo, *command.get(way, ["capture", "finish"]), **limits)
    assert saved["events"] == count and len(saved["points"]) >= 10
    assert way == "capture" or saved["title"] == f"{count} events"
    with log.open("rb") as file:
        for point in saved["points"]:
            stored = repo.run_git("cat-file", "blob", f"{point}:session.jsonl").raw
            assert stored == file.read(len(stored))
        assert not file.read()


@pytest.mark.parametrize("source", [["stash"], ["stash", "--transcript"]], ids=" ".join)
@pytest.mark.parametrize("cause", ["over 32 MB", "levels deep"])
def test_an_event_past_a_limit_is_refused_at_once(repo, source, cause):
    with (log := repo.path.parent / "log.jsonl").open("wb") as file:
        file.write(b'{"type":"x"}\n{"type":"x","n":' + b"[" * MB * (cause == "levels deep"))
        if cause == "over 32 MB":
            file.seek((4000 if source == ["stash"] else 40) * MB)  # a hole, which takes no room
        file.write(b"\n")
    message = capped(repo, *source, log)["error"]["message"]
    assert cause in message and "line 2" in message
    assert repo.refs() == {}


@pytest.fixture
def remote(repo, tmp_path):
    repo.git("remote", "add", "origin", tmp_path / "remote")
    return Repo.init(tmp_path / "remote", "--bare")


@pytest.mark.parametrize("cause", ["over 32 MB", "levels deep"])
def test_a_fetched_event_past_a_limit_is_refused(repo, remote, cause):
    value = "[" * 300 + "]" * 300 if cause == "levels deep" else json.dumps("x" * 32 * MB)
    forge(remote, {"a": []}, edit=lambda _, files: files.update({"session.jsonl": f'{{"type":{value}}}\n'}))
    assert cause in capped(repo, "fetch")["error"]["message"]
    assert repo.refs() == {}


def inflating_to(gigabytes, header=b""):
    """A zlib stream of zeros, made by repeating one compressed block. It has no end, so reading it fails."""
    deflater = zlib.compressobj()
    start = deflater.compress(header) + deflater.flush(zlib.Z_FULL_FLUSH)
    return start + (deflater.compress(bytes(MB)) + deflater.flush(zlib.Z_FULL_FLUSH)) * 1000 * gigabytes


def point_with_a_bomb(repo, name):
    point = forge(repo, {"a": []})["a"]
    repo.write(f"objects/bb/{'b' * 38}", inflating_to(2, b"blob 2000000000\0"))
    listing = repo.git("ls-tree", point).replace(repo.git("rev-parse", f"{point}:{name}"), "b" * 40)
    point = repo.git("commit-tree", "-m", "Bomb", repo.git("mktree", input=listing + "\n"))
    repo.git("update-ref", "refs/points/heads/master", point)
    return point


@pytest.mark.parametrize("name", ["manifest.json", "session.jsonl"])
def test_a_file_that_would_inflate_to_gigabytes_is_neither_fetched_nor_verified(repo, remote, name):
    point = point_with_a_bomb(remote, name)
    assert "over 100 MB" in capped(repo, "fetch")["error"]["message"]
    assert repo.refs() == {}
    with remote.open() as git, pytest.raises(PointError, match=r"is over \d+ MB"):
        verify(Points(git), point)


def size_field(value):
    return bytes([value & 0x7F | 0x80]) + size_field(value >> 7) if value > 0x7F else bytes([value])


def entry(kind, size, body):
    return bytes([0x80 | kind << 4 | size & 15]) + size_field(size >> 4) + body


@pytest.mark.parametrize("form", ["whole", "delta"])
def test_a_pack_from_a_server_is_measured_before_it_is_inflated(repo, form):
    base = bytes(2**16)
    delta = size_field(len(base)) + size_field(2**32) + b"\x80" * 2**16  # each byte copies the whole base
    id = sha1(b"blob %d\0" % len(base) + base).digest()
    bomb = (
        entry(3, 2000 * MB, inflating_to(2))
        if form == "whole"
        else entry(7, len(delta), id + zlib.compress(delta))
    )
    data = b"PACK" + struct.pack(">II", 2, 2) + entry(3, len(base), zlib.compress(base)) + bomb
    with repo.open() as git, closing(Inbox(git)) as inbox, pytest.raises(PointError, match="over 100 MB"):
        inbox.receive([data, sha1(data).digest()])
    assert not list(repo.path.glob(".git/objects/pack/*"))


def test_sizes_agree_with_git_for_loose_packed_and_delta_objects(repo):
    text = "".join(f"line {number}\n" for number in range(5000))
    repo.commit(files={"a": text + "more", "b": text, "empty": ""})
    for _ in ("loose", "packed"):
        with repo.open() as git:
            sizes = [git.objects.size(repo.git("rev-parse", f"HEAD:{name}")) for name in ("a", "b", "empty")]
        assert sizes[0] == len(text) + 4 and len(text) <= sizes[1] <= sizes[0] and sizes[2] == 0
        repo.git("gc", "-q")
