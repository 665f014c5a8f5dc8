"""Seeded repositories to measure on. Each is made once in a work directory; change only a copy.

python benchmarks/repositories.py WORK NAME...
"""

import hashlib
import shutil
import struct
import sys
import time
import zlib
from functools import partial
from pathlib import Path

from conversations import Conversation, jsonl
from pointgit.git.repository import GitRepository
from pointgit.model.dag import VERSION
from pointgit.model.secrets.redactor import Redactor
from pointgit.store.changes import describe
from scratch import EMAIL, NAME, Repo, environment
from team_history import HOT_FILE, Team, made_changes

MASTER = "refs/points/heads/master"
NEEDLE = "quarantine the flaky uploader"
"""Only the middle Point of a history holds this."""

_EPOCH = 1_767_225_600
_MAX_COMMITS = 20_000
_PACKED_TYPES = {"commit": 1, "tree": 2, "blob": 3}


def repository(work, name):
    """The repository of that name in RECIPES, made now unless an earlier run made it from the same code."""
    sources = b"".join(
        Path(__file__).with_name(f"{n}.py").read_bytes()
        for n in ("conversations", "repositories", "team_history")
    )
    path = Path(work).resolve() / "data" / name
    env, stamp, version = environment(path.parent.parent), path / ".git" / "made", str(zlib.crc32(sources))
    if not stamp.exists() or stamp.read_text() != version:
        print(f"making {name}", file=sys.stderr)
        if path.exists():
            shutil.rmtree(path)
        RECIPES[name](Repo.init(path, env))
        stamp.write_text(version)
    return Repo(path, env)


def _code(repo, commits):
    """A line of commits, each of which adds a few lines to one of up to 500 files.

    HOT_FILE grows at its end, by up to 200 commits.
    """
    conversation, files, stream = Conversation("code"), {}, []
    step = max(10, commits // 200)
    for number in range(commits):
        path = f"src/part{number % 20}/module{conversation.random.randrange(25)}.py"
        if number % step == step - 1:
            path = HOT_FILE
        files[path] = files.get(path, "") + f"# change {number}\n{conversation.code(120)}\n"
        stream.append(_import_commit(number, conversation.talk(50), {path: files[path]}))
    _import(repo, stream)


def _wide(repo):
    conversation = Conversation("wide")
    files = {f"src/a{n // 1000}/b{n // 20 % 50}/file{n}.py": conversation.code(300) for n in range(50_000)}
    _import(repo, [_import_commit(0, "Add the files", files)])
    # Git reads again any file that is as new as the index, which a settled worktree has none of.
    time.sleep(1.1)
    repo.git("update-index", "--refresh", "--force-write-index")


def _import_commit(number, title, files):
    head = f"commit refs/heads/main\ncommitter {_signature(number)}\ndata {len(title) + 1}\n{title}\n"
    return head + "".join(
        f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items()
    )


def _import(repo, stream):
    repo.git("fast-import", "--quiet", input="".join(stream).encode())
    repo.git("reset", "--hard")


def _signature(number):
    return f"{NAME} <{EMAIL}> {_EPOCH + 60 * number} +0000"


def _history(repo, count, size, packed):
    """`count` Points that hold `size` bytes in all, over twice as many code commits, up to 20,000."""
    _code(repo, min(2 * count, _MAX_COMMITS))
    _store(repo, lambda write: {MASTER: _points(repo, count, size, write)}, packed)


def _edited(repo):
    """Real's size, as an import leaves it: Sessions whose edits are in 550 commits, and no Commit Point."""
    team = Team("edited", reading=105_000)
    team.play(repo, made_changes("edited", 590))
    store_sessions(repo, team.turns)


def store_sessions(repo, sessions):
    """Store each turn of each Session as an imported draft, dated long after its events."""

    def fill(write):
        refs = {}
        for session, turns in sessions.items():
            ids = []
            for events in turns:
                manifest = {
                    "version": VERSION,
                    "type": "stash",
                    "created": "2037-01-01T00:00:00Z",
                    "parents": ids[-1:],
                    "generation": len(ids) + 1,
                    "branch": "master",
                    "source": {
                        "agent": "any",
                        "session": session,
                        "resumed": False,
                        "range": None,
                        "imported": True,
                    },
                    "events": len(events),
                    "git": {"branch": None, "head": None, "dirty": False, "commit": None},
                }
                ids.append(_point(write, manifest, events, events[0]["content"][:50], _signature(0)))
            refs |= {f"refs/points/sessions/{session}/{id}": id for id in ids[-1:]}
        return refs

    _store(repo, fill, packed=True)


def _store(repo, fill, packed):
    """Store the objects that `fill(write)` writes, and make the refs that it returns."""
    entries = {}

    def write(kind, content):
        id = hashlib.sha1(f"{kind} {len(content)}\0".encode() + content).hexdigest()
        entries[id] = _pack_header(kind, len(content)) + zlib.compress(content, 1)
        return id

    refs = fill(write)
    pack = b"PACK" + struct.pack(">II", 2, len(entries)) + b"".join(entries.values())
    pack += hashlib.sha1(pack).digest()
    repo.git(*(["index-pack", "--stdin"] if packed else ["unpack-objects"]), input=pack)
    repo.git(
        "update-ref", "--stdin", input="".join(f"update {ref} {id}\n" for ref, id in refs.items()).encode()
    )
    if packed:
        # gc looks for deltas among loose objects, but not among those that share a pack.
        repo.git("repack", "-adf")
        repo.git("gc")


def _pack_header(kind, size):
    header, size = [_PACKED_TYPES[kind] << 4 | size & 15], size >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def _points(repo, count, size, write):
    """Every fifth is a Commit Point, and in every hundred two Sessions part and are joined."""
    conversation, git = Conversation("points"), GitRepository(repo.path, repo.env)
    commits = repo.git("rev-list", "--reverse", "main").split()
    # The mean of real segments is about 1.6 times their median.
    weights = [conversation.random.lognormvariate(0, 0.95) for _ in range(count)]
    scale, ids, generations = size / sum(weights), [], {}
    for number, weight in enumerate(weights):
        events = conversation.events(weight * scale)
        if number == count // 2:
            events[0]["content"] += f" Then {NEEDLE}."
        parents = {50: ids[-2:-1], 51: ids[-2:]}.get(number % 100, ids[-1:])
        head = commits[(number + 1) * len(commits) // count - 1]
        commit = head if number % 5 == 4 else None
        source = {"agent": "claude-code", "session": f"session-{number // 10}", "resumed": True}
        manifest = {
            "version": VERSION,
            "type": "commit" if commit else "stash",
            "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_EPOCH + 60 * number)),
            "parents": parents,
            "generation": 1 + max(map(generations.get, parents), default=0),
            "branch": "master",
            "source": {**source, "range": [events[0]["id"], events[-1]["id"]]},
            "events": len(events),
            "redactions": 0,
            "git": {"branch": "main", "head": head, "dirty": not commit, "commit": commit},
            **({"change": describe(git, git.objects.commit(commit))} if commit else {}),
        }
        ids.append(_point(write, manifest, events, conversation.talk(50), _signature(number)))
        generations[ids[-1]] = manifest["generation"]
    git.close()
    return ids[-1]


def _point(write, manifest, events, title, signature):
    # A line of source that is cut short can pass for a secret, which a save would remove.
    segment, finds = Redactor().lines(jsonl(events))
    files = {b"manifest.json": jsonl([{**manifest, "redactions": len(finds)}]), b"session.jsonl": segment}
    tree = b"".join(
        b"100644 %s\0%s" % (name, bytes.fromhex(write("blob", content))) for name, content in files.items()
    )
    parents = "".join(f"parent {parent}\n" for parent in manifest["parents"])
    text = f"tree {write('tree', tree)}\n{parents}author {signature}\ncommitter {signature}\n\n{title}\n"
    return write("commit", text.encode())


RECIPES = {
    "small": partial(_code, commits=20),
    "code": partial(_code, commits=_MAX_COMMITS),
    "wide": _wide,
    "real-packed": partial(_history, count=543, size=75e6, packed=True),
    "real-loose": partial(_history, count=543, size=75e6, packed=False),
    "real-edited": _edited,
    "long-packed": partial(_history, count=10_000, size=10e6, packed=True),
    "long-loose": partial(_history, count=10_000, size=10e6, packed=False),
    **{f"points-{n}": partial(_history, count=n, size=n * 1000, packed=True) for n in (10, 1000, 100_000)},
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or not RECIPES.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nNames: {', '.join(RECIPES)}")
    for name in sys.argv[2:]:
        print(repository(sys.argv[1], name).path)
