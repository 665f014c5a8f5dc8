"""Claude Code Sessions, written turn by turn."""

from pointgit.adapters.interface import Transcript
from transcripts import append, claude_row


class Claude:
    """A Claude Code Session that ran in a repository."""

    def __init__(self, home, repo, name="s1"):
        self.name, self.repo = name, repo
        self.path = home / f".claude/projects/p/{name}.jsonl"
        self.env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": name}
        self.transcript = Transcript("claude-code", name, self.path)

    def add(self, *rows, at="2026-03-01T10:00"):
        facts = {"sessionId": self.name, "cwd": str(self.repo.path), "timestamp": f"{at}:00.000Z"}
        append(self.path, *({**row, **facts} for row in rows))
        return self

    def turn(self, text, reply=None, **when):
        answer = claude_row(f"re-{text}", "assistant", reply or f"re-{text}")
        return self.add(claude_row(text, "user", text), answer, **when)

    def point(self, *args):
        return self.repo.json(*args, "--transcript", self.path)
