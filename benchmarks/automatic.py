"""The subjects of automatic capture. Each hook is the command that `point init` gave Claude Code."""

import itertools
import json
import os
import shlex
from contextlib import closing
from functools import partial

import pointgit
from conversations import Transcript
from pointgit.operations import automatic
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import newest_point
from scratch import expect
from subjects import stage_edit, transcripts
from timing import POINT, timed


def set_up(repo):
    repo.run(POINT, "init", "--runtime", "claude-code")


def hook(repo, event, transcript, **fields):
    """Run a hook, and return its seconds and its output."""
    settings = json.loads((repo.path / ".claude/settings.local.json").read_text())
    where = {"session_id": transcript.session, "transcript_path": str(transcript.path), "cwd": str(repo.path)}
    payload = repo.path.with_name("payload.json")
    payload.write_text(json.dumps({**where, "hook_event_name": event, **fields}))
    command = settings["hooks"][event][0]["hooks"][0]["command"]
    return timed(repo, "sh", "-c", f"{command} <{shlex.quote(str(payload))}", env=transcript.env)


def newest_draft(repo, transcript):
    """Return the manifest of a Session's last Point, which must end with the transcript's last row."""
    with closing(Project(repo.path, repo.env)) as project:
        manifest = newest_point(project, transcript.session).manifest
    with transcript.path.open("rb") as file:
        file.seek(-400, os.SEEK_END)
        expect(manifest["source"]["range"][1].encode() in file.read(), "the turn was not saved")
    return manifest


def recorded(repo, size):
    """Give transcripts of about `size` whose hooks have run so far."""
    set_up(repo)
    return transcripts(repo, size, partial(record, repo))


def record(repo, *transcripts):
    """Do what the end-of-turn hook does, in this process, which waits however long that takes."""
    with closing(Project(repo.path, repo.env)) as project:
        for transcript in transcripts:
            payload = json.dumps({"session_id": transcript.session, "transcript_path": str(transcript.path)})
            automatic.turn_ended(project, "claude-code", payload.encode())


def commit(repo, size, with_hook=False):
    source = recorded(repo, size)

    def subject():
        transcript = next(source)
        transcript.grow(turns=1)
        transcript.start("git commit -m Edit")
        stage_edit(repo)
        committing, output = timed(repo, "git", "commit", "-m", "Edit", env=transcript.env)
        transcript.end(output.decode(), "Committed.")
        saving, _ = hook(repo, "Stop", transcript, last_assistant_message="Committed.")
        expect(
            newest_draft(repo, transcript)["git"]["commit"] == repo.git("rev-parse", "HEAD"),
            "no Commit Point",
        )
        return committing + saving * with_hook

    return subject


def turn(repo, size=1e6):
    source = recorded(repo, size)

    def subject():
        transcript = next(source)
        transcript.grow(turns=1)
        seconds, _ = hook(repo, "Stop", transcript)
        newest_draft(repo, transcript)
        return seconds

    return subject


def start(repo):
    """Start new Sessions, after one that left a draft."""
    turn(repo)()
    seeds = itertools.count(10**6)

    def subject():
        seconds, output = hook(repo, "SessionStart", Transcript(repo, next(seeds)), source="startup")
        expect(b"The last Session" in output, "there is no brief")
        return seconds

    return subject


def after_sessions(make, repo, number=2000):
    """Give the repository this many recorded Sessions first."""
    record(repo, *(Transcript(repo, seed, 3000) for seed in range(10**5, 10**5 + number)))
    return make(repo)


def turned_off(repo):
    set_up(repo)
    repo.run(POINT, "init", "--manual")
    transcript = Transcript(repo, 0, 3000)

    def subject():
        seconds, _ = hook(repo, "Stop", transcript)
        expect(not repo.git("for-each-ref", "refs/points"), "a Point was made")
        return seconds

    return subject


def abandoned(repo, number):
    """Commit by hand, with this many captures that no commit will match."""
    repo.run(POINT, "init", "--manual")
    with pointgit.open(repo.path, env=repo.env) as api:
        for session in range(number):
            api.session(str(session)).prepare([{"type": "message", "role": "user", "content": "Never mind"}])

    def subject():
        stage_edit(repo)
        return timed(repo, "git", "commit", "-m", "Edit")[0]

    return subject
