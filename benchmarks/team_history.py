"""A seeded history of code and Sessions in which the Session behind each commit is known.

The code changes come from a real repository, or are made of the standard library's source. Each is played in
a scene, such as a formatter before the commit, and many beside a decoy Session that did not write them.
"""

import difflib
import json
import random
import re
import subprocess
import time
from collections import defaultdict
from typing import NamedTuple

from conversations import Conversation
from scratch import EMAIL, NAME

HOT_FILE = "src/retry.py"
# How often each comes. In `unseen` a generator wrote the code and a person committed it, so no call shows it.
SCENES = {
    "plain": 22,
    "agent-commit": 14,
    "formatter": 12,
    "partial": 6,
    "rebase": 6,
    "squash": 6,
    "rename": 3,
    "shell": 5,
    "tweaked": 6,
    "handover": 3,
    "generated": 3,
    "unseen": 4,
    "person": 25,
}
DECOYS = ["read", "reverted", "discarded", "similar", "refused", "later"]

_EPOCH = 1_767_225_600
_TOPS = ["/Users/a/src/shop", "/home/b/shop/.worktrees/fix", "C:\\work\\shop", "/workspace"]
_REQUESTS = ["yes", "do 1 and 3", None, None, None]


class Label(NamedTuple):
    scene: str
    sessions: list[str]
    """Those that wrote or made the commit. None did if a person wrote it."""


def real_changes(path, start, count):
    """Yield a repository's changes, each a title and the old and new text of its files."""

    def git(*arguments):
        return subprocess.run(["git", "-C", path, *arguments], capture_output=True, check=True).stdout

    def text(id):
        return git("cat-file", "blob", id).decode(errors="replace") if id.strip("0") else None

    commits = git("rev-list", "--reverse", "--first-parent", "HEAD").decode().split()
    for commit in commits[start : start + count]:
        title, *rows = (
            git("show", "--raw", "--no-abbrev", "--no-renames", "--format=%s", commit).decode().split("\n")
        )
        files = {
            row.split("\t")[1]: tuple(map(text, row.split()[2:4])) for row in rows if row.startswith(":")
        }
        if files := {name: pair for name, pair in files.items() if "\0" not in "".join(filter(None, pair))}:
            yield title, files


def made_changes(seed, count):
    """Yield changes to 60 files. HOT_FILE gets 200 revisions in 550, and ends with about 1,000 lines."""
    talk, files = Conversation(seed), {}
    rng = talk.random
    for number in range(count):
        paths = {
            f"src/part{rng.randrange(6)}/module{rng.randrange(10)}.py"
            for _ in range(rng.choice([1, 1, 2, 4]))
        }
        change = {}
        for path in sorted(paths | ({HOT_FILE} if number % 11 < 4 else set())):
            lines = files.get(path, "").splitlines(keepends=True)
            for _ in range(1 if path == HOT_FILE else rng.choice([1, 1, 2, 3])):
                at, kind = rng.randint(0, len(lines)), rng.choice("aaabcd") if lines else "a"
                added = f"{talk.code(rng.choice([60, 300, 900]))}\n".splitlines(keepends=True)
                if kind == "d":
                    added = [
                        re.sub(r"[a-z]{3,}", rf"\g<0>_{number}", line, count=1) for line in lines[at : at + 1]
                    ]
                lines[at : at + {"a": 0, "d": 1}.get(kind, rng.randint(1, 6))] = [] if kind == "c" else added
            if (new := "".join(lines)) != files.get(path):
                change[path], files[path] = (files.get(path), new), new
        if change:
            yield talk.talk(50), change


class Team:
    """Plays changes. `turns` then has each Session's events, and `labels` the truth of each commit."""

    def __init__(self, seed, reading=0):
        """`reading` is the bytes of other calls' output in each turn."""
        self._talk, self._reading = Conversation(seed), reading
        self._random = random.Random(seed)
        self._now, self._stream, self._tree, self._open = _EPOCH, [], {}, []
        self.turns, self.labels = defaultdict(list), []

    def play(self, repo, changes):
        """Commit the changes to `main`, and return the ids of the commits."""
        changes = iter(changes)
        for title, files in changes:
            if older := {
                path: (None, old) for path, (old, _) in files.items() if old and path not in self._tree
            }:
                self._commit("Add earlier files", older, None)
            (scene,) = self._random.choices(list(SCENES), SCENES.values())
            decoy = self._random.choice(DECOYS) if scene == "person" or self._random.random() < 0.25 else None
            if decoy and decoy != "later":
                self._decoy(decoy, files)
            self._scene(scene, title, files, changes)
            if decoy == "later":
                self._decoy(decoy, files)
        marks = repo.path / ".git" / "marks"
        repo.git("fast-import", "--quiet", f"--export-marks={marks}", input=b"".join(self._stream))
        repo.git("reset", "--hard")
        ids = dict(line.split() for line in marks.read_text().splitlines())
        for event in (event for turns in self.turns.values() for turn in turns for event in turn):
            if "mark" in event:
                event["content"] = f"[main {ids[event.pop('mark')][:7]}] {event['content']}\n 1 file changed"
        return [ids[f":{number}"] for number in range(1, len(ids) + 1)]

    def _scene(self, scene, title, files, following):
        session, rng, authored = self._session(), self._random, None
        sessions, written = [session], files
        if scene == "person":
            return self._commit(title, files, Label(scene, []))
        if scene == "formatter":
            written = {
                path: (old, new and _restyled(old or "", new, _unformat))
                for path, (old, new) in files.items()
            }
        elif scene == "tweaked":
            written = {
                path: (old, new and self._altered(old, new, 0.25)) for path, (old, new) in files.items()
            }
        elif scene == "rename":
            written = {f"{path}.old": pair for path, pair in files.items()}
        calls = [] if scene in ("generated", "unseen") else self._edits(session, written, scene == "shell")
        self._turn(session, calls or [("Bash", {"command": "make generate"}, "ok")])
        if scene == "handover":
            sessions.append(session := self._talk.id())
        if scene in ("agent-commit", "generated", "handover", "rebase"):
            self._turn(session, [("Bash", {"command": "git commit -a -F message"}, title)], "commit this")
            result, authored = self.turns[session][-1][-2], self._now - 20
            if scene == "rebase":
                result["content"] = f"[main {rng.getrandbits(28):07x}] {title}"
                self._now += 86_400
            else:
                result["mark"] = f":{len(self.labels) + 1}"
        if scene == "partial":
            first = {path: (old, _half(old or "", new)) for path, (old, new) in files.items() if new}
            if first := {path: pair for path, pair in list(first.items())[:2] if pair[1] != (pair[0] or "")}:
                self._commit(title, first, Label(scene, sessions))
            files = {path: pair for path, pair in files.items() if self._tree.get(path) != pair[1]}
        if scene == "squash" and (more := next(following, None)):
            sessions.append(self._session())
            self._turn(sessions[-1], self._edits(sessions[-1], more[1], False))
            files, self._now = {**files, **more[1]}, self._now + 3 * 86_400
        return files and self._commit(title, files, Label(scene, sessions), authored)

    def _decoy(self, kind, files):
        session, path = self._talk.id(), next(iter(files))
        new = files[path][1]
        if kind == "similar":
            files = {
                path: (old, new and self._altered(old, new, 0.7)) for path, (old, new) in files.items() if new
            }
        calls = self._edits(session, files, False)
        if kind == "read":
            shown = "".join(f"{n}\t{line}\n" for n, line in enumerate((new or "").split("\n"), 1))
            calls = [
                ("Read", {"file_path": path}, shown),
                ("Write", {"file_path": path, "content": new or ""}, "ok"),
            ]
        elif kind == "refused":
            calls = [(name, arguments, None) for name, arguments, _ in calls]
        elif kind == "later":
            self._now += 3600
        self._turn(session, calls)
        if kind == "reverted":
            self._turn(
                session, self._edits(session, {path: pair[::-1] for path, pair in files.items()}, False)
            )
        elif kind == "discarded":
            self._turn(session, [("Bash", {"command": "git reset --hard && git clean -fd"}, "ok")])

    def _session(self):
        """Sessions are interleaved, and most make more than one commit."""
        if not self._open or self._random.random() < 0.5:
            self._open = [*self._open[-2:], self._talk.id()]
            return self._open[-1]
        return self._random.choice(self._open)

    def _altered(self, old, new, share):
        def alter(line):
            return re.sub(r"[a-z]{3,}", r"\g<0>x", line, count=1) if self._random.random() < share else line

        return _restyled(old or "", new, alter)

    def _edits(self, session, files, by_shell):
        style = random.Random(session)
        top, patches, calls = style.choice(_TOPS), style.random() < 0.25, []
        for path, (old, new) in files.items():
            full = f"{top}/{path}".replace("/", "\\") if "\\" in top else f"{top}/{path}"
            if new is None:
                calls.append(("Bash", {"command": f"git rm {path}"}))
            elif not old and by_shell:
                calls.append(("Bash", {"command": f"cat > {path} <<'END_OF_IT'\n{new}END_OF_IT"}))
            elif not old:
                calls.append(("Write", {"file_path": full, "content": new}))
            for before, after in _hunks(old, new, style.choice([0, 1, 3])) if old and new is not None else ():
                if by_shell:
                    script = f"p = Path('{path}')\np.write_text(p.read_text().replace({before!r}, {after!r}))"
                    calls.append(("Bash", {"command": f"python - <<'END'\n{script}\nEND"}))
                elif patches:
                    diff = "".join(list(difflib.unified_diff(_lines(before), _lines(after), n=99))[3:])
                    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n{diff}*** End Patch"
                    calls.append(("apply_patch", {"input": patch}))
                else:
                    before, after = _fragments(before, after)
                    calls.append(("Edit", {"file_path": full, "old_string": before, "new_string": after}))
        return [(*call, "ok") for call in calls]

    def _turn(self, session, calls, request=None):
        """Add a turn. A call whose output is None was refused."""
        request = request or (self.turns[session] and self._random.choice(_REQUESTS)) or self._talk.talk(200)
        events = [{"type": "message", "role": "user", "content": request}]
        events += self._talk.events(self._reading)[1:-1] if self._reading and request != "commit this" else []
        for name, arguments, output in calls:
            call = {"call_id": self._talk.id(), "name": name}
            result = {"content": "refused", "is_error": True} if output is None else {"content": output}
            events += [
                {"type": "tool_call", **call, "arguments": arguments},
                {"type": "tool_result", **call, **result},
            ]
        events.append({"type": "message", "role": "assistant", "content": self._talk.talk(300)})
        for event in events:
            event["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(self._now))
            self._now += 10
        self.turns[session].append(events)

    def _commit(self, title, files, label, authored=None):
        self.labels.append(label)
        committed = self._now if authored is None or self._now - authored > 60 else authored
        script = f"commit refs/heads/main\nmark :{len(self.labels)}\n"
        for role, when in (("author", authored or committed), ("committer", committed)):
            script += f"{role} {NAME} <{EMAIL}> {when} +0000\n"
        self._stream += [script.encode(), _data(title)]
        for path, (_, new) in files.items():
            self._tree[path], name = new, json.dumps(path, ensure_ascii=False)
            self._stream += (
                [f"D {name}\n".encode()]
                if new is None
                else [f"M 100644 inline {name}\n".encode(), _data(new)]
            )
        self._now += self._random.randrange(300, 7200)


def _data(text):
    return b"data %d\n%s\n" % (len(text.encode()), text.encode())


def _lines(text):
    return re.findall(r".*\n|.+", text)


def _steps(old, new):
    return difflib.SequenceMatcher(None, _lines(old), _lines(new))


def _hunks(old, new, context):
    before, after = _lines(old), _lines(new)
    for group in _steps(old, new).get_grouped_opcodes(context):
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        # An insertion needs a line to hold on to.
        reach = int(a == b and a > 0)
        yield "".join(before[a - reach : b]), "".join(after[c - reach : d])


def _fragments(before, after):
    """Cut a change within one line down to the words that differ, as agents often do."""
    if before.count("\n") != 1 or after.count("\n") != 1:
        return before, after
    old, new = before.split(" "), after.split(" ")
    while min(len(old), len(new)) > 2 and old[0] == new[0]:
        del old[0], new[0]
    while min(len(old), len(new)) > 2 and old[-1] == new[-1]:
        del old[-1], new[-1]
    return " ".join(old), " ".join(new)


def _restyled(old, new, change):
    """Return `new` with `change` applied to each of the lines that it adds."""
    after = _lines(new)
    steps = _steps(old, new).get_opcodes()
    return "".join(
        line if step == "equal" else change(line) for step, _, _, c, d in steps for line in after[c:d]
    )


def _unformat(line):
    """Write a line as it may have been before a formatter ran."""
    line = line.replace('"', "'").replace("    ", "  ").replace(" = ", "=")
    if len(line) > 70:
        return line.replace(", ", ",\n  ")
    return line.rstrip("\n") if line.endswith(("(\n", ",\n")) else line


def _half(old, new):
    """Return the file with only the first half of the lines that a change adds."""
    before, after, steps = _lines(old), _lines(new), _steps(old, new).get_opcodes()
    room, lines = sum(d - c for step, _, _, c, d in steps if step != "equal") // 2, []
    for step, a, b, c, d in steps:
        lines += before[a:b] if step == "equal" or room <= 0 else after[c:d][:room]
        room -= 0 if step == "equal" else d - c
    return "".join(lines)
