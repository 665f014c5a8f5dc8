"""The transcripts in `fixtures/`, put where their runtimes keep them."""

import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark

FIXTURES = Path(__file__).parent / "fixtures"
RUNTIMES = ["claude", "codex", "gemini", "opencode"]
"""Those whose every scenario is recorded. The others have the scenarios that apply to them."""
AGENTS = {
    "claude": "claude-code", "codex": "codex", "gemini": "gemini-cli", "opencode": "opencode",
    "opencode2": "opencode", "kilo": "kilo", "copilot": "copilot-cli", "pi": "pi", "qwen": "qwen-code",
    "droid": "droid", "cline": "cline", "kimi": "kimi-code", "cursor": "cursor",
}  # fmt: skip
DATABASES = {"opencode": "opencode.db", "opencode2": "opencode.db", "kilo": "kilo.db"}


def having(scenario):
    return [runtime for runtime in AGENTS if (FIXTURES / runtime / scenario).is_dir()]


def install(runtime, scenario, home, project):
    """Give `home` a scenario's Sessions as if they had run in `project`. Returns the transcripts' paths."""
    folder = home / {
        "claude": ".claude/projects/" + re.sub("[^A-Za-z0-9]", "-", str(project)),
        "codex": ".codex/sessions/2027/01/02",
        "gemini": f".gemini/tmp/{project.name}",
        "opencode": ".local/share/opencode",
        "opencode2": ".local/share/opencode",
        "kilo": ".local/share/kilo",
        "copilot": ".copilot/session-state",
        "pi": ".pi/agent/sessions",
        "qwen": ".qwen/projects",
        "droid": ".factory/sessions",
        "cline": ".cline/data/sessions",
        "kimi": ".kimi-code/sessions",
        "cursor": f".cursor/projects/{re.sub('[^A-Za-z0-9]', '-', str(project))[1:]}/agent-transcripts",
    }[runtime]  # fmt: skip
    source = FIXTURES / runtime / scenario
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    paths = sorted(folder / path.relative_to(source) for path in source.rglob("*") if path.is_file())
    for path in paths:
        text = path.read_text("utf-8").replace("/home/dev/project", str(project))
        path.write_text(text.replace("/home/dev/", f"{home}/"), "utf-8")
    if runtime == "gemini":
        (folder / ".project_root").write_text(str(project))
    if runtime in DATABASES:
        database = folder / DATABASES[runtime]
        versions = (
            ["opencode"] if runtime != "opencode2" else [runtime, *["opencode"] * (scenario == "upgraded")]
        )
        schema = "".join((FIXTURES / version / "schema.sql").read_text() for version in versions)
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(
                f"BEGIN; {schema} {(folder / 'opencode.sql').read_text('utf-8')} COMMIT;"
            )
        return [database]
    return [path for path in paths if path.name.endswith((".jsonl", ".messages.json"))]


def append(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    return path


class Follower:
    """Reads a transcript as saves do: from a stored cursor, dropping the keys that it has seen."""

    def __init__(self, source):
        self.transcript = detect.named(source, {}, source.parent) if isinstance(source, Path) else source
        self.bookmark = Bookmark()
        self.seen = {}
        self.usage, self.models = Counter(), set()

    def new(self):
        self.bookmark = Bookmark(json.loads(json.dumps(self.bookmark.cursor)))
        before = len(self.seen)
        for entry in detect.read(self.transcript, self.bookmark):
            if entry.key not in self.seen:
                self.seen[entry.key] = entry.event
                self.usage.update(entry.usage or {})
                self.models |= {entry.model} - {""}
        return list(self.seen.values())[before:]


def events(source):
    return Follower(source).new()


def outline(events):
    """Each event as its role or type, and its text or its tool."""
    return [(event.get("role", event["type"]), event.get("content", event.get("name"))) for event in events]


def claude_row(uuid, role, content, **more):
    message = {"role": role, "content": content, **({"id": f"msg-{uuid}"} if role == "assistant" else {})}
    when = "2027-01-02T10:00:00.000Z"
    row = {"parentUuid": None, "sessionId": "s1", "type": role, "message": message}
    return {**row, "uuid": uuid, "timestamp": when, **more}


def claude_call(uuid, command, **more):
    use = {"type": "tool_use", "id": f"toolu-{uuid}", "name": "Bash", "input": {"command": command}}
    return claude_row(uuid, "assistant", [use], **more)


def claude_result(call, content):
    result = {"type": "tool_result", "tool_use_id": f"toolu-{call}", "content": content}
    return claude_row(f"{call}-result", "user", [result])
