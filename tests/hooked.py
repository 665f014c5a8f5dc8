"""A stand-in for Claude Code, which writes a transcript, runs real commands and calls the installed hooks."""

import json
import os
import re
import time
from contextlib import closing
from pathlib import Path

from pointgit.adapters.dialects import iso
from pointgit.operations import automatic
from pointgit.operations.project import Project
from pointgit.render import frames
from support import GIT_PATH, run
from transcripts import append, claude_call, claude_result, claude_row


class Hooked:
    """One Session. With `shell`, its hooks are the commands in the settings, and otherwise run in process."""

    def __init__(self, repo, id, shell=False):
        self.repo, self.id, self.shell, self.rows = repo, id, shell, 0
        folder = re.sub("[^A-Za-z0-9]", "-", str(repo.path))
        self.transcript = Path.home() / ".claude/projects" / folder / f"{id}.jsonl"
        self.env = {
            "CLAUDECODE": 1,
            "CLAUDE_CODE_SESSION_ID": id,
            "PATH": f"{os.environ['PATH']}:{GIT_PATH}",
        }
        self.said = []

    def payload(self, **fields):
        where = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.repo.path)}
        return json.dumps({**where, **fields})

    def command(self, event):
        settings = json.loads((self.repo.path / ".claude/settings.local.json").read_text())
        return settings["hooks"][event][-1]["hooks"][0]["command"]

    def hook(self, event, **fields):
        """Return what the model is told."""
        payload, briefs = self.payload(hook_event_name=event, **fields), []
        if self.shell:
            done = run(["sh", "-c", self.command(event)], self.repo.path, input=payload)
            assert not done.stderr
            return done.stdout and json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
        with closing(Project(self.repo.path, dict(os.environ))) as project:
            if event == "SessionStart":
                automatic.session_started(project, "claude-code", payload, lambda b: not briefs.append(b))
            else:
                automatic.turn_ended(project, "claude-code", payload, may_be_empty=event == "SessionEnd")
        return "".join(map(frames.brief, briefs))

    def start(self):
        self.brief = self.hook("SessionStart", source="startup")
        return self

    def write(self, row):
        self.rows += 1
        when = iso(time.time() * 1000)
        append(self.transcript, {**row, "sessionId": self.id, "cwd": str(self.repo.path), "timestamp": when})

    def say(self, role, text):
        self.said.append(text)
        self.write(claude_row(f"{self.id}-{self.rows}", role, text))

    def hear(self, prompt):
        self.say("user", prompt)
        return self

    def answer(self, text="Done."):
        self.say("assistant", text)
        self.hook("Stop", last_assistant_message=text)
        return self

    def call(self, command, does=None, tool=None):
        """Run a command. `does` is what really happens meanwhile, if that is something else."""
        uuid = f"{self.id}-{self.rows}"
        row = claude_call(uuid, command)
        row["message"]["content"][0].update(tool or {})
        self.write(row)
        done = run(["sh", "-c", does or command], self.repo.path, self.env, check=False)
        result = claude_result(uuid, done.stdout + done.stderr)
        result["message"]["content"][0]["is_error"] = bool(done.returncode)
        self.write(result)
        return self

    def edit(self, name, text):
        path = self.repo.write(name, text)
        return self.call("", ":", {"name": "Write", "input": {"file_path": str(path), "content": text}})


def source(name):
    """A file that no other name's could be taken for."""
    return f"def {name}(attempts):\n    return bounded_{name}(attempts, limit=len('{name}'))\n"


def messages(repo, *revisions):
    """The text of each stored message."""
    events = (event for point in repo.points(*revisions) for event in repo.events(point))
    return [event["content"] for event in events if event["type"] == "message"]


def linked(repo):
    """The Session of each commit that has a Commit Point."""
    manifests = [manifest for manifest in map(repo.manifest, repo.points()) if manifest["git"]["commit"]]
    found = {manifest["git"]["commit"]: manifest["source"]["session"] for manifest in manifests}
    assert len(found) == len(manifests)
    return found
