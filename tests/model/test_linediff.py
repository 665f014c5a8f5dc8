import random
import re
from pathlib import Path

import pytest

from pointgit.git.linediff import changed_lines, kept_lines, split_lines
from support import GIT, run

SOURCE = split_lines(Path(random.__file__).read_bytes())


def edited(rng, lines, edits):
    """Blocks deleted, rewritten, duplicated in place and copied from elsewhere."""
    lines = list(lines)
    for _ in range(edits):
        at, size, elsewhere = rng.randint(0, len(lines)), rng.randint(1, 14), rng.randint(0, len(lines))
        fresh = [rng.choice([b"\n", *[b"\tnew %d\n" % rng.randrange(9999)] * 6]) for _ in range(size)]
        block = rng.choice([[], fresh, lines[at : at + size], lines[elsewhere : elsewhere + size]])
        lines[at : at + rng.choice([0, 0, 1, size])] = block
    return lines


def cases(rng, source, count):
    for _ in range(count):
        start = rng.randrange(len(source))
        old = source[start : start + rng.choice([10, 80, 600])]
        new = b"".join(edited(rng, old, rng.choice([1, 3, 20])))
        yield b"".join(old), new[: rng.choice([None, None, -1])]


def disagreements(directory, pairs):
    """The pairs for which Git marks other lines as changed."""
    for side, name in enumerate("ab"):
        (directory / name).mkdir(exist_ok=True)
        for number, pair in enumerate(pairs):
            (directory / name / str(number)).write_bytes(pair[side])
    output = run([GIT, "diff", "--no-index", "--text", "-U0", "a", "b"], directory, check=False).stdout
    expected = [([], []) for _ in pairs]
    pattern = r"^diff --git a/a/(\d+)|^@@ -(\d+),?(\d*) \+(\d+),?(\d*)"
    for name, *hunk in re.findall(pattern, output, re.MULTILINE):
        if name:
            sides = expected[int(name)]
        else:
            for side, (start, size) in zip(sides, (hunk[:2], hunk[2:]), strict=True):
                side.extend(range(int(start), int(start) + int(size or 1)))
    found = [
        tuple([n for n, flag in enumerate(f, 1) if flag] for f in changed_lines(*pair)) for pair in pairs
    ]
    return [number for number in range(len(pairs)) if found[number] != expected[number]]


def test_edits_of_source_code_are_placed_as_in_git(tmp_path):
    assert disagreements(tmp_path, list(cases(random.Random(1), SOURCE, 200))) == []


@pytest.mark.parametrize("kinds", [2, 6])
def test_repeated_lines_are_chosen_as_in_git(tmp_path, kinds):
    rng = random.Random(kinds)
    source = rng.choices([b"}\n", b"\n", b"  a\r\n", b"\t b\n", b" \n", b"\fc\n"][:kinds], k=300)
    assert disagreements(tmp_path, list(cases(rng, source, 60))) == []


def test_a_costly_search_is_cut_short_as_in_git(tmp_path):
    shuffled = random.Random(1).sample(SOURCE, len(SOURCE))
    assert disagreements(tmp_path, [(b"".join(SOURCE), b"".join(shuffled))]) == []


def test_lines_are_traced_to_their_old_places():
    tail = b"".join(b"%d\n" % n for n in range(1000))
    found = list(map(kept_lines(b"a\nb\nc\n" + tail, b"x\ny\na\nc\n" + tail).get, range(1004)))
    assert found == [None, None, 0, *range(2, 1003)]
