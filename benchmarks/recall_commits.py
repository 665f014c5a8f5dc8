"""Build a history of Sessions around this project's own commits, whose titles are then the queries.

Each commit's diff becomes an agent's edits. Its body, and the comments and test names that it adds, become
the talk: a request, a pasted plan, a review comment, or a proposal that "yes" answers. No Session makes its
commits, as when people commit an agent's edits themselves. A model wrote the commits, for another purpose.
"""

import random
import re
from pathlib import Path
from typing import NamedTuple

from recall_history import History, Script, Speaker
from scratch import Repo

COMMITS = 254
"""How many of the first commits are used."""

_TOPS = ["/Users/mara/point", "/home/ivo/src/point", "/Users/mara/point/.worktrees/next"]
_AGREEING = ["yes", "do 1 and 3", "go ahead", "ok do it", "fix that", "yes please"]
_CALL_BYTES = 40_000
# These bodies give reasons and never restate the title, so with none of its words the baseline finds 70%.
# This share was set by the baseline's score alone, to match its 76% on a real history.
_OWN_WORDS = 0.27
_PROSE = r'(?m)"""(.{20,}?)(?:"""|$)|# ([A-Za-z].{20,})|def test_(\w+)|^([A-Z`][^=\n]{50,})$'


class Hunk(NamedTuple):
    path: str
    old: str
    new: str
    added: str


class Commit(NamedTuple):
    id: str
    title: str
    body: str
    hunks: list

    @property
    def files(self):
        return list(dict.fromkeys(hunk.path for hunk in self.hunks))


def sessions(env):
    """Map each Session to its commits. A commit often goes on with a recent Session that had its files."""
    source, pick, found = Repo(Path(__file__).parent.parent, env), random.Random("sessions"), {}
    for id in source.git("rev-list", "--reverse", "HEAD").split()[:COMMITS]:
        commit = _commit(source, id)
        related = [name for name in list(found)[-12:] if {*found[name][-1].files} & {*commit.files}]
        name = related[-1] if related and pick.random() < 0.92 else f"commits-{len(found):03}"
        found.setdefault(name, []).append(commit)
    return found


def build(repo):
    """Write one Point for each commit, with the turns that led to it, into an empty repository."""
    named = [(name, commit) for name, commits in sessions(repo.env).items() for commit in commits]
    source, history = Repo(Path(__file__).parent.parent, repo.env), History(repo)
    order = source.git("rev-list", "--reverse", "HEAD").split()
    writer = _Writer(source)
    for name, commit in sorted(named, key=lambda pair: order.index(pair[1].id)):
        history.add(Script(name, [], True, []), (writer.events(commit), {}))


def _commit(source, id):
    message, _, diff = source.git("show", "--format=%B%x00", "--no-renames", id).partition("\0")
    title, _, body = message.partition("\n")
    hunks = []
    for file in diff.split("\ndiff --git a/")[1:]:
        for hunk in re.split(r"\n@@ .*", file)[1:]:
            lines = hunk.split("\n")[1:]
            sides = (
                "\n".join(line[1:] for line in lines if line[:1] in marks) for marks in (" -", " +", "+")
            )
            hunks.append(Hunk(file.partition(" ")[0], *sides))
    return Commit(id, title, " ".join(body.split()), hunks)


def _prose(code):
    """List the sentences in some code: docstrings, comments, test names and lines of a manual."""
    return ["".join(found).replace("_", " ") for found in re.findall(_PROSE, code)]


def _with_own_words(text, title):
    """Scatter a few of a title's words in a request, since one person writes both."""
    pick, words = random.Random(title), text.split(" ")
    for word in title.split():
        chance, place = pick.random(), pick.randint(0, len(words))
        words[place:place] = [word] if chance < _OWN_WORDS else []
    return " ".join(words)


class _Writer(Speaker):
    def __init__(self, source):
        super().__init__("commits")
        self._source, self._log, self._top = source, [], _TOPS[0]

    def events(self, commit):
        pick, self._top = self.random, self.random.choice(_TOPS)
        hunks = self._some(commit.hunks)
        texts = {hunk.path: self._before(commit, hunk) for hunk in hunks[:6]}
        changed = [line for hunk in hunks for line in _prose(hunk.added)]
        around = [line for text in texts.values() for line in _prose(text)]
        events = self._opening(commit, hunks, changed, around) + self._looking(texts, around)
        # The work is often done in two goes, and the talk often strays to the code around it.
        cut = pick.randint(1, len(hunks)) if hunks else 0
        for part in filter(None, (hunks[:cut], hunks[cut:])):
            events += [] if part[0] is hunks[0] else [self.said("user", pick.choice(["continue", "go on"]))]
            events += self._editing(part)
        for _ in range(pick.choice([0, 0, 1, 2]) if around else 0):
            events += [self.said("user", f"what about this: {pick.choice(around)}")]
            events += [*self._looking(texts, around), self.said("assistant", self._listed(around, 6))]
        self._log.append(f"{commit.id[:7]} {commit.title}")
        return events

    def _some(self, hunks):
        """Keep a sample of a large commit's hunks, since real commits are smaller."""
        kept, room = [], _CALL_BYTES
        for hunk in self.random.sample(hunks, len(hunks)):
            if room > 0:
                kept.append(hunk._replace(old=hunk.old[:4000], new=hunk.new[:4000], added=hunk.added[:4000]))
                room -= len(kept[-1].old + kept[-1].new)
        return sorted(kept)

    def _before(self, commit, hunk):
        listed = hunk.old and self._source.git("ls-tree", "--full-tree", f"{commit.id}^", hunk.path)
        return self._source.git("cat-file", "blob", listed.split()[2]) if listed else hunk.new

    def _opening(self, commit, hunks, changed, around):
        pick, files = self.random, "\n".join(f"- `{path}`" for path in commit.files[:12])
        reason = commit.body or " ".join(changed[:2]) or f"have a look at\n{files}"
        reason = _with_own_words(reason, commit.title)
        kind = pick.choice(["request", "request", "plan", "review", "proposal"]) if hunks else "request"
        if kind == "plan":
            plan = f"## Context\n{reason}\n{self._listed(around, 6)}\n## Steps\n{self._listed(changed, 20)}"
            return [self.said("user", f"Implement the following plan:\n{plan}\n## Files\n{files}")]
        if kind == "review":
            quoted = f"In {hunks[0].path}:\n```\n{hunks[0].old[:600]}\n```"
            return [self.said("user", f"Address this review comment.\n{quoted}\n{reason}")]
        if kind == "proposal":
            options = f"{reason}\n\n{self._listed(around, 4)}\n\nShall I change it?"
            asked = self.said("user", f"review these and tell me what is wrong\n{files}")
            return [asked, self.said("assistant", options), self.said("user", pick.choice(_AGREEING))]
        return [self.said("user", reason)]

    def _looking(self, texts, around):
        events = [self.said("assistant", f"Let me read the code first. {self._listed(around, 2)}")]
        for path, text in texts.items():
            events += self.call("Read", {"file_path": f"{self._top}/{path}"}, text[:20_000])
            name = self.random.choice(re.findall(r"def (\w+)", text) or ["TODO"])
            events += self.call("Grep", {"pattern": name, "path": self._top}, f"{path}: def {name}")
        if self.random.random() < 0.3:  # later Sessions see the titles that searches ask for
            events += self.call("Bash", {"command": "git log --oneline -10"}, "\n".join(self._log[-10:]))
        return events

    def _editing(self, hunks):
        events = []
        for hunk in hunks:
            edit = {"file_path": f"{self._top}/{hunk.path}", "old_string": hunk.old, "new_string": hunk.new}
            events += self.call("Edit", edit, f"The file has been updated:\n{hunk.new}")
        events += self.call("Bash", {"command": "ruff format . && pytest -q"}, self.code(2000))
        done = self._listed([line for hunk in hunks for line in _prose(hunk.added)], 40)
        files = ", ".join(dict.fromkeys(f"`{hunk.path}`" for hunk in hunks))
        return [*events, self.said("assistant", f"All tests pass. I changed {files}.\n\n{done}")]

    def _listed(self, lines, most):
        return "\n".join(f"- {line}" for line in self.random.sample(lines, min(most, len(lines))))
