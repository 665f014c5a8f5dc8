import random
import zlib
from contextlib import closing

import pytest

from pointgit.git.objects import reading as module
from pointgit.git.objects.reading import Packs
from support import Repo


def fill(repo):
    rng = random.Random(1)
    lines = [f"{rng.random()}\n" for _ in range(5000)]
    for n in range(8):
        lines[rng.randrange(len(lines))] = "edited\n"
        repo.commit(files={"big": "".join(lines), f"d/{n}": ""})
    repo.git("tag", "-am", "Tag", "v1")
    return repo.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()


def opened(git):
    packs = Packs(git.objects.path, git.objects.format.oid_length)
    assert packs.scan()
    return closing(packs)


@pytest.mark.parametrize(("format", "offsets"), [("sha1", "true"), ("sha1", "false"), ("sha256", "true")])
def test_every_packed_object_hashes_to_its_id(tmp_path, monkeypatch, format, offsets):
    for name, small in {"_SCANNED_IDS": 1, "_CHUNK": 1000, "_CACHE_BYTES": 200_000}.items():
        monkeypatch.setattr(module, name, small)
    repo = Repo.init(tmp_path / "repo", f"--object-format={format}")
    ids = fill(repo)
    repo.git("-c", f"repack.useDeltaBaseOffset={offsets}", "repack", "-adfq")
    with repo.open() as git:
        (pack,) = git.objects.path.glob("pack/*.pack")
        pack.with_suffix(".idx").unlink()
        repo.git("index-pack", "--index-version=2,5000", pack)  # 64-bit offsets from byte 5000 on
        with opened(git) as packs:
            assert [git.objects.hash(*packs.read(id)) for id in ids] == ids
            assert packs.read("f" * len(ids[0])) is None


def test_reading_goes_on_through_a_repack(repo):
    old = repo.commit()
    repo.git("gc", "-q")
    with repo.open() as git, opened(git) as packs:
        new = repo.commit()
        repo.git("gc", "-q", "--prune=now")
        assert packs.read(old)[0] == "commit"
        assert packs.read(new) is None
        assert packs.scan()
        assert packs.read(old)[0] == packs.read(new)[0] == "commit"
        assert not packs.scan()


def test_damage_is_an_error(repo):
    head = repo.commit()
    repo.git("gc", "-q")
    with repo.open() as git:
        (pack,) = git.objects.path.glob("pack/*.pack")
        content = bytearray(pack.read_bytes())
        content[40] ^= 0xFF
        pack.chmod(0o644)
        pack.write_bytes(content)
        with opened(git) as packs, pytest.raises((ValueError, zlib.error)):
            packs.read(head)
