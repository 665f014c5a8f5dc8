"""Seeded conversations, made of the standard library's source in the proportions of real ones."""

import base64
import functools
import json
import random
import re
import sysconfig
import uuid
from pathlib import Path

from pointgit.model.secrets.redactor import Redactor

SEGMENT = 90_000
"""The bytes of visible events that a typical commit adds."""
BULK = 5
"""The bytes of a transcript for each byte of visible events."""
TIMESTAMP = "2026-01-01T00:00:00.000Z"

_TURN = 30_000
_CALLS = 8
_FRAMING = 150
_SKIPPED = {"test", "tests", "idle_test", "site-packages", "encodings"}


@functools.cache
def _corpus():
    """All the source, as a save would have stored it, and its comments, which stand for talk."""
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for top in sorted(root.iterdir()) if top.name not in _SKIPPED for path in _sources(top)]
    code, _ = Redactor().text("".join(path.read_text("ascii", "ignore") for path in paths))
    return code, "\n".join(re.findall(r"^ *# ([A-Za-z].{30,})$", code, re.MULTILINE))


def _sources(top):
    found = sorted(top.rglob("*.py")) if top.is_dir() else [top] * (top.suffix == ".py")
    return [path for path in found if path.parent.name not in _SKIPPED]


def jsonl(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


class Conversation:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def code(self, size):
        return self._excerpt(_corpus()[0], size)

    def talk(self, size):
        return self._excerpt(_corpus()[1], size).replace("\n", " ")

    def id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def event(self, kind, **fields):
        return {"type": kind, "id": self.id(), "timestamp": TIMESTAMP, **fields}

    def events(self, size, turns=None):
        """About `size` bytes as JSONL: 75% tool results, 17% tool calls, 4% replies and 3% requests."""
        turns = turns or max(1, round(size / _TURN))
        return [event for _ in range(turns) for event in self._turn(size / turns)]

    def _turn(self, size):
        def room(share):
            return max(40, (share * size - _FRAMING) * 0.97)  # escapes take the rest

        yield self.event("message", role="user", content=self.talk(room(0.03)))
        weights = [self.random.uniform(0.2, 1.8) for _ in range(max(1, round(_CALLS * size / _TURN)))]
        for weight in weights:
            share = weight / sum(weights)
            call = {"call_id": f"toolu_{self.random.getrandbits(96):024x}", "name": "Bash"}
            yield self.event("tool_call", **call, arguments={"command": self.code(room(0.17 * share))})
            yield self.event("tool_result", **call, content=self.code(room(0.76 * share)))
        yield self.event("message", role="assistant", content=self.talk(room(0.04)))

    def _excerpt(self, text, size):
        start = text.index("\n", self.random.randrange(len(text) - int(size) - 10_000)) + 1
        return text[start : start + int(size)].strip()


class Transcript:
    """A Claude Code Session in `repo`, kept where Claude Code keeps it. `env` is what its commands see."""

    def __init__(self, repo, seed, size=0):
        self._conversation = Conversation(seed)
        self._cwd = str(repo.path.resolve())
        self._last = self._running = None
        self.session = self._conversation.id()
        self.env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": self.session}
        self.path = self.directory(repo) / f"{self.session}.jsonl"
        self.path.write_bytes(b"")
        if size:
            self.grow(size / BULK)

    @staticmethod
    def directory(repo):
        name = re.sub("[^A-Za-z0-9]", "-", str(repo.path.resolve()))
        path = Path(repo.env["HOME"], ".claude", "projects", name)
        path.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def size(self):
        return self.path.stat().st_size

    def grow(self, visible=SEGMENT, turns=None):
        """Add `visible` bytes of events, among the hidden and repeated bulk. Returns how many events."""
        events = self._conversation.events(visible, turns)
        content = jsonl(row for event in events for row in self._rows(event))
        return len(events) + self._append(content)

    def start(self, command):
        """Record that the agent is running `command`. Returns how many events that adds."""
        call = {"call_id": f"toolu_{self._conversation.id()}", "name": "Bash"}
        ended = self._append(b"")
        self._append(
            jsonl(self._rows(self._conversation.event("tool_call", **call, arguments={"command": command})))
        )
        self._running = call
        return 1 + ended

    def end(self, output, answer):
        """Record the running command's output, and the answer that ends the turn."""
        result = self._conversation.event("tool_result", **self._running, content=output)
        reply = self._conversation.event("message", role="assistant", content=answer)
        self._running = None
        self._append(jsonl([*self._rows(result), *self._rows(reply)]))

    def _append(self, content):
        """The running command, if there is one, ends first."""
        ended = (
            [self._conversation.event("tool_result", **self._running, content="ok")] if self._running else []
        )
        self._running = None
        with self.path.open("ab") as file:
            file.write(jsonl(row for event in ended for row in self._rows(event)) + content)
        return len(ended)

    def _rows(self, event):
        text = event.get("content")
        if event["type"] == "tool_call":
            signature = base64.b64encode(self._conversation.random.randbytes(900)).decode()
            thought = {"type": "thinking", "thinking": self._conversation.talk(800), "signature": signature}
            use = {"type": "tool_use", "id": event["call_id"], "name": "Bash", "input": event["arguments"]}
            yield self._reply(thought, event["call_id"])
            yield self._reply(use, event["call_id"])
        elif event["type"] == "tool_result":
            result = {"type": "tool_result", "tool_use_id": event["call_id"], "content": text}
            repeated = {"stdout": text, "stderr": "", "interrupted": False}
            progress = {"type": "bash_progress", "output": text[-len(text) // 2 :], "fullOutput": text}
            yield self._row("progress", data=progress, toolUseID=event["call_id"])
            yield self._row("user", message={"role": "user", "content": [result]}, toolUseResult=repeated)
            reminder = {"type": "edited_text_file", "snippet": self._conversation.code(len(text) * 1.35)}
            yield self._row("attachment", attachment=reminder)
        elif event["role"] == "user":
            yield self._row("user", message={"role": "user", "content": text})
        else:
            yield self._reply({"type": "text", "text": text}, event["id"])

    def _reply(self, block, id):
        usage = {"input_tokens": 3, "cache_read_input_tokens": 81_000, "output_tokens": 210}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "content": [block]}
        return self._row("assistant", message={**message, "model": "claude", "usage": usage})

    def _row(self, kind, **fields):
        parent, self._last = self._last, self._conversation.id()
        place = {"cwd": self._cwd, "sessionId": self.session, "version": "2.1.0", "gitBranch": "main"}
        stamp = {"uuid": self._last, "timestamp": TIMESTAMP, "userType": "external"}
        return {"parentUuid": parent, "isSidechain": False, "type": kind, **fields, **stamp, **place}
