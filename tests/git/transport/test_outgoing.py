import random

import pytest

from pointgit.git.transport.outgoing import ObjectWalk, build_pack


def objects_of(repo, *revisions):
    return {line.split()[0] for line in repo.git("rev-list", "--objects", *revisions).splitlines()}


def test_nothing_needed_is_left_out_whatever_the_clocks_say(ours):
    chance, stream = random.Random(4), ""
    for mark in range(1, 61):
        parents = chance.sample(
            range(max(1, mark - 8), mark), min(mark - 1, chance.choice([0, 1, 1, 1, 2, 3]))
        )
        stream += (
            f"commit refs/heads/c{mark}\nmark :{mark}\ncommitter D <d@e> {chance.randrange(1, 9)} +0000\n"
        )
        stream += f"data 2\n{mark:02}\n"
        stream += "".join(f"{'merge' if at else 'from'} :{parent}\n" for at, parent in enumerate(parents))
        # So few paths and contents that trees come back.
        stream += f"M 644 inline {chance.choice(['a', 'd/a', 'd/e/a'])}\ndata 1\n{chance.randrange(3)}\n"
    ours.git("fast-import", "--quiet", input=stream)
    reached = {id: objects_of(ours, id) for id in ours.refs("refs/heads/").values()}
    with ours.open() as git:
        for _ in range(150):
            wants, haves = (chance.sample(sorted(reached), chance.randrange(least, 4)) for least in (1, 0))
            wanted, had = (set().union(*map(reached.get, tips)) for tips in (wants, haves))
            assert wanted - had <= set(ObjectWalk(git).missing(wants, [*haves, "1" * 40])) <= wanted


@pytest.mark.parametrize("step", [1, 0, -1])
def test_the_walk_stays_near_the_fork(step, ours, monkeypatch):
    old = ours.grow(200, "old", step=step)
    fork = ours.grow(400, start=old, step=step)
    haves = [old, ours.grow(10, step=step)]
    tip = ours.grow(3, "topic", start=fork, step=step)
    with ours.open() as git:
        reads, commit = [], git.objects.commit
        monkeypatch.setattr(git.objects, "commit", lambda id: reads.append(id) or commit(id))
        assert set(ObjectWalk(git).missing([tip], haves)) == objects_of(ours, tip, f"^{fork}")
    assert len(reads) < 80


def test_a_submodules_commit_is_not_looked_for(ours):
    ours.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    tip = ours.commit()
    with ours.open() as git:
        assert set(ObjectWalk(git).missing([tip], [])) == objects_of(ours, tip)


@pytest.mark.parametrize("bases", ["--delta-base-offset", "--no-delta-base-offset"])
def test_packed_deltas_are_copied_only_along_with_their_bases(ours, side, bases):
    text = random.Random(1).randbytes(3000)
    ids = [ours.git("hash-object", "-w", "--stdin", input=text + bytes(300 * n)) for n in range(4)]
    ours.git("pack-objects", "-q", bases, ".git/objects/pack/pack", input="\n".join(ids) + "\n")
    ours.git("prune-packed")
    for name, going in {"all": ids, "deltas": ids[:2]}.items():
        with ours.open() as git:
            data = b"".join(build_pack(git.objects, going, None))
        (other := side(name)).git("index-pack", "--stdin", "--strict", input=data)
        assert other.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split() == sorted(
            going
        )
        assert name != "all" or len(data) < 2 * len(text)
