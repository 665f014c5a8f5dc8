"""Build a history with the traits of a real team's, around the Sessions in recall_sessions.txt.

It has 270 Sessions, half of them interleaved. The labelled ones are the newest. The rest, and every
Session's side tasks and detail, are the standard library's comments mixed with the project's own words.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

from conversations import Conversation, jsonl
from scratch import EMAIL, NAME

SESSIONS = 270

_EPOCH = 1_767_225_600
_DECLINED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file "
    "edit, the new_string was NOT written to the file). To tell you how to proceed, the user said:\n"
)
_TOPS = ["/Users/mara/ferry", "/home/ivo/src/ferry", "/Users/mara/ferry/.worktrees/next"]


class Script(NamedTuple):
    session: str
    files: list
    merged: bool
    lines: list
    """Pairs of a mark and a text."""

    def marked(self, mark):
        return [text for found, text in self.lines if found == mark]


def scripts():
    blocks = Path(__file__).with_name("recall_sessions.txt").read_text("utf-8").split("\n= ")[1:]
    for number, block in enumerate(blocks):
        head, *lines = block.splitlines()
        files = head.removesuffix(" unmerged").split()
        marked = [(line[0], line[2:].replace("|", "\n")) for line in lines]
        yield Script(f"labelled-{number:02}", files, not head.endswith(" unmerged"), marked)


def build(repo):
    """Write the code and the Points, one for each turn, into an empty repository."""
    labelled = list(scripts())
    writer = _Writer(labelled)
    everything = [*map(writer.filler, range(SESSIONS - len(labelled))), *labelled]
    history = History(repo)
    for first in range(0, len(everything), 2):
        pair = [
            [(script, turn) for turn in writer.turns(script, history.titles)]
            for script in everything[first : first + 2]
        ]
        while pair:
            turns = writer.random.choice(pair) if first % 4 else pair[0]
            history.add(*turns.pop(0))
            pair = list(filter(None, pair))
    repo.git("reset", "--hard")


def _words(script):
    return re.findall(r"\b[a-z]{4,}\b", " ".join(text for mark, text in script.lines if mark != "?").lower())


class Speaker(Conversation):
    """Make messages and tool calls."""

    def said(self, role, text):
        return self.event("message", role=role, content=text)

    def call(self, name, arguments, output, failed=False):
        call = {"call_id": self.id(), "name": name}
        result = self.event("tool_result", **call, content=output, **({"is_error": True} if failed else {}))
        return [self.event("tool_call", **call, arguments=arguments), result]


class _Writer(Speaker):
    """Each turn keeps coming back to the words of its topic."""

    def __init__(self, labelled):
        super().__init__("recall")
        self._words = [word for script in labelled for word in _words(script)]
        self._topic = self._words
        self._files = sorted({path for script in labelled for path in script.files})

    def sentence(self):
        words = re.findall(r"[A-Za-z']+", self.talk(self.random.randint(50, 130)))[:-1]
        sources = (self.random.choices([[word], self._topic, self._words], [85, 14, 1])[0] for word in words)
        mixed = map(self.random.choice, sources)
        return " ".join(mixed).capitalize() + "."

    def filler(self, number):
        self._topic = self.random.sample(self._words, 6)
        lines = [(">", self.sentence()), ("<", self.sentence()), ("+", self.sentence())]
        return Script(f"filler-{number:03}", self.random.sample(self._files, 2), True, lines)

    def turns(self, script, titles):
        """Return each turn's events, with the text that it adds to each file."""
        top, turns, events, pick = self.random.choice(_TOPS), [], [], self.random
        self._topic = _words(script)
        said = [line for line in script.lines if line[0] in "<>!/"]
        for at, (mark, text) in enumerate(said, 1):
            if mark == "!":
                events += self.call("Edit", {"file_path": f"{top}/{script.files[0]}"}, _DECLINED + text, True)
            elif mark != "<":
                kind = {"type": "command"} if mark == "/" else {"type": "message", "role": "user"}
                events += [{**kind, "content": text}, *self._looking(top, titles)]
            elif at < len(said):
                turns.append(([*events, self.said("assistant", text)], {}))
                events = []
            else:
                added = {path: f"{script.marked('+')[0]}\n{self.code(400)}\n" for path in script.files}
                turns.append(([*events, *self._edits(top, added), self._answer(text)], added))
        for _ in range(pick.choice([0, 1, 2, 4])):  # side tasks, before or after the main one
            self._topic = pick.sample(self._topic, 3) + pick.sample(self._words, 2)
            added = {pick.choice(self._files): self.code(500) + "\n"}
            prompt = pick.choice(["yes", "continue", "fix that", *(self.sentence() for _ in range(3))])
            work = [self.said("user", prompt), *self._looking(top, titles), *self._edits(top, added)]
            turn = [*work, self._answer(self.sentence())], added
            turns.insert(0 if pick.random() < 0.3 else len(turns), turn)
        if pick.random() < 0.5:
            turns.append(([self.said("user", "commit this"), self.said("assistant", "Committed.")], {}))
        return turns

    def _answer(self, text):
        """Put a list of details after the first sentence, as agents do."""
        first, _, rest = text.partition(". ")
        details = "".join(f"- {self.sentence()}\n" for _ in range(self.random.randint(3, 12)))
        return self.said("assistant", f"{first.rstrip('.')}.\n\n**Changes:**\n{details}\n{rest}".strip())

    def _looking(self, top, titles):
        events = [self.said("assistant", self.sentence())]
        for _ in range(self.random.randint(1, 5)):
            path = f"{top}/{self.random.choice(self._files)}"
            events += self.call("Read", {"file_path": path}, self.code(self.random.randint(500, 6000)))
            events += self.call("Bash", {"command": f"go test ./... # {self.code(200)}"}, self.code(900))
        # Later Sessions see the titles that searches ask for.
        if self.random.random() < 0.3:
            events += self.call("Bash", {"command": "git log --oneline -5"}, "\n".join(titles[-5:]))
        return events

    def _edits(self, top, added):
        edits = ({"file_path": f"{top}/{p}", "old_string": "", "new_string": new} for p, new in added.items())
        return [event for arguments in edits for event in self.call("Edit", arguments, "Updated.")]


class History:
    """People commit the edits themselves, so no Point names a commit."""

    def __init__(self, repo):
        self._repo, self._files, self._tip, self._count = repo, {}, None, 0
        self.titles = []
        self._head = self._commit("refs/heads/main", "Start", {"go.mod": "module ferry\n"}, None)

    def add(self, script, turn):
        events, added = turn
        self._count += 1
        branch = "main" if script.merged else script.session
        manifest = {
            "version": 1,
            "type": "stash",
            "created": f"2026-{1 + self._count // 280:02}-{1 + self._count // 10 % 28:02}T09:00:00Z",
            "parents": [self._tip] if self._tip else [],
            "generation": self._count,
            "branch": "master",
            "source": {"agent": "claude-code", "session": script.session, "resumed": True, "range": None},
            "events": len(events),
            "redactions": 0,
            "git": {"branch": branch, "head": self._head, "dirty": bool(added), "commit": None},
        }
        files = {"manifest.json": json.dumps(manifest), "session.jsonl": jsonl(events).decode()}
        title = " ".join(events[0]["content"].split())
        title = title if len(title) <= 72 else title[:71] + "…"
        self._tip = self._commit("refs/points/heads/master", title, files, self._tip)
        if added:
            files = {path: self._files.get(path, "") + text for path, text in added.items()}
            is_main_task = script.marked("+")[0] in "".join(added.values())
            title = next(iter(script.marked("?")), "Tidy up") if is_main_task else "Tidy up"
            commit = self._commit(f"refs/heads/{branch}", title, files, self._head)
            if script.merged:
                self._head, self._files = commit, self._files | files
                self.titles.append(f"{commit[:7]} {title}")

    def _commit(self, ref, title, files, parent):
        def data(text):
            return f"data {len(text.encode())}\n{text}\n"

        stream = f"commit {ref}\nmark :1\ncommitter {NAME} <{EMAIL}> {_EPOCH + 8640 * self._count} +0000\n"
        stream += data(title + "\n") + (f"from {parent}\n" if parent else "")
        stream += "".join(f"M 100644 inline {path}\n{data(text)}" for path, text in files.items())
        return self._repo.git("fast-import", "--quiet", "--force", input=f"{stream}\nget-mark :1\n".encode())
