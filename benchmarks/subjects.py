"""The work that is timed. Each function sets up, and returns a subject that checks every run's result."""

import itertools
import json
import re
import sys
import tarfile
from pathlib import Path

from conversations import BULK, SEGMENT, Conversation, Transcript, jsonl
from repositories import HOT_FILE, MASTER, NEEDLE
from scratch import PEER, Failed, expect
from timing import POINT, timed

TRACKING = "refs/points/remotes/origin/master"
BUDGET = 24_000
EDITED = "edited.py"
QUESTION = "why did we change the default value returned for a missing file name"

BY_GIT = {
    "push": ["git", "push", "origin", MASTER],
    "fetch": ["git", "fetch", "origin", "+refs/points/heads/*:refs/points/remotes/origin/*"],
}
_numbers = itertools.count()


def plain(repo, *command, shows=""):
    def subject():
        seconds, output = timed(repo, *command)
        expect(shows.encode() in output, f"the output lacks {shows}")
        return seconds

    return subject


def floor(repo):
    return plain(repo, sys.executable, "-c", "import dulwich.repo")


def tip(repo, ref=MASTER):
    return repo.git("for-each-ref", "--format=%(objectname)", ref)


def count_points(repo):
    return int(repo.git("rev-list", "--count", MASTER))


def expect_point(repo, before, events, commit=None):
    """The branch has gained one Point, which holds that many events."""
    manifest = json.loads(repo.git("cat-file", "blob", f"{MASTER}:manifest.json"))
    expect(manifest["parents"] == before.split(), "no Point was added to master")
    expect(manifest["events"] == events, f"the Point holds {manifest['events']} events, not {events}")
    expect(manifest["git"]["commit"] == commit, "the Point is not linked to the commit")


def new_events():
    return Conversation(next(_numbers)).events(SEGMENT)


def events_file(repo, events):
    path = repo.path.with_name("events.jsonl")
    path.write_bytes(jsonl(events))
    return path


def stage_edit(repo):
    with (repo.path / EDITED).open("a") as file:
        file.write(Conversation(next(_numbers)).code(600) + "\n")
    repo.git("add", EDITED)


def transcripts(repo, size, store):
    """Transcripts that have been given to `store`, and are within a tenth of `size` once they have grown."""
    growth = SEGMENT * BULK
    for seed in itertools.count():
        transcript = Transcript(repo, seed, min(0.9 * size, size - growth))
        store(transcript)
        yield transcript
        while transcript.size + growth < 1.1 * size:
            yield transcript
        transcript.path.unlink()  # or the peer would read it again on each commit


def _saved_transcripts(repo, size):
    def store(transcript):
        transcript.start("point stash")
        timed(repo, POINT, "stash", env=transcript.env)

    return transcripts(repo, size, store)


def stash_native(repo, size=1e6):
    """As an agent runs it: Point finds the transcript by itself."""
    source = _saved_transcripts(repo, size)

    def subject():
        transcript = next(source)
        before, events = tip(repo), transcript.grow() + transcript.start("point stash")
        seconds, _ = timed(repo, POINT, "stash", env=transcript.env)
        expect_point(repo, before, events)
        return seconds

    return subject


def stash_jsonl(repo):
    def subject():
        before, events = tip(repo), new_events()
        seconds, _ = timed(repo, POINT, "stash", events_file(repo, events))
        expect_point(repo, before, len(events))
        return seconds

    return subject


def git_commit(repo):
    def subject():
        stage_edit(repo)
        seconds, _ = timed(repo, "git", "commit", "-m", "Edit")
        expect(not tip(repo), "a Point was made with nothing pending")
        return seconds

    return subject


def point_commit(repo, size, how):
    """`how` is `direct` for `point commit`, `handshake` for all three steps, or `hook` for the middle one."""
    repo.run(POINT, "init")
    source = _saved_transcripts(repo, size)
    line = "point commit -m Edit" if how == "direct" else "point capture prepare && git commit -m Edit"

    def subject():
        transcript = next(source)
        before, events = tip(repo), transcript.grow() + transcript.start(line)
        stage_edit(repo)

        def step(*command):
            return timed(repo, *command, env=transcript.env)[0]

        prepare = 0 if how == "direct" else step(POINT, "capture", "prepare")
        commit = step(POINT if how == "direct" else "git", "commit", "-m", "Edit")
        expect_point(repo, before, events, repo.git("rev-parse", "HEAD"))
        finish = 0 if how == "direct" else step(POINT, "capture", "finish")
        return commit if how == "hook" else prepare + commit + finish

    return subject


def peer_commit(repo, size, work):
    """With its native hooks, the quicker of the two ways to install it."""
    program = Path(work, "peer", "bin", PEER.partition("==")[0])
    repo.run(program, "install", "--agent", "claude", "--source", Transcript.directory(repo))

    def commit(transcript):
        stage_edit(repo)
        seconds, _ = timed(repo, "git", "commit", "-m", "Edit")
        bundle = repo.git("diff", "--name-only", "HEAD~", "HEAD", "--", ".agent-sessions")
        expect(bundle, "the peer committed no transcript")
        with tarfile.open(repo.path / bundle) as archive:
            [stored] = json.load(archive.extractfile("manifest.json"))["files"]
        expect(stored["result_size"] == transcript.size, "the peer did not store the whole transcript")
        return seconds

    source = transcripts(repo, size, commit)

    def subject():
        transcript = next(source)
        transcript.grow()
        transcript.start("git commit -m Edit")
        return commit(transcript)

    return subject


def resume(repo):
    points = count_points(repo)

    def subject():
        seconds, output = timed(repo, POINT, "resume", "--format", "jsonl")
        heads = re.findall(rb'\n(\{"type":"point".*)', b"\n" + output)
        lines = sum(1 + json.loads(head)["manifest"]["events"] for head in heads)
        expect((len(heads), output.count(b"\n")) == (points, lines), "the history is not whole")
        return seconds

    return subject


def git_read(repo):
    points = count_points(repo)
    pipeline = f"git rev-list --objects --no-object-names {MASTER} | git cat-file --batch"

    def subject():
        seconds, output = timed(repo, "sh", "-c", pipeline)
        expect(output.count(b'\n{"version":') == points, "Git did not read every Point")
        return seconds

    return subject


def resume_budget(repo):
    def subject():
        seconds, output = timed(repo, POINT, "resume", "--budget", BUDGET)
        expect(tip(repo)[:7].encode() in output, "the output lacks the newest Point")
        expect(len(output) < 6 * BUDGET, f"{len(output):,} bytes are over the budget")
        return seconds

    return subject


def status(repo):
    return plain(repo, POINT, "status", shows="master")


def log(repo, limit=20):
    options = ["-n", limit] if limit else []
    oldest = repo.git("rev-list", *options, MASTER).split()[-1]
    return plain(repo, POINT, "log", *options, shows=oldest[:7])


def search(repo):
    points = repo.git("rev-list", "--reverse", MASTER).split()
    return plain(repo, POINT, "search", NEEDLE, shows=points[len(points) // 2][:7])


def search_sentence(repo):
    return plain(repo, POINT, "search", QUESTION, shows="lacks some terms")


def search_common(repo):
    return plain(repo, POINT, "search", "return", shows="return")


def oldest_change(repo):
    """The commit that wrote the first line of HOT_FILE, which lies at the far end of both histories."""
    return repo.git("rev-list", "main", "--", HOT_FILE).split()[-1]


def why(repo, line=False):
    commit = oldest_change(repo)
    first = repo.git("rev-list", "--reverse", MASTER).split()[:2000]
    point = repo.git("grep", "-l", f'"commit":"{commit}"', *first, "--", "manifest.json")
    return plain(repo, POINT, "why", f"{HOT_FILE}:1" if line else commit, shows=point[:7])


def why_edited(repo):
    """Ask about a late commit of several files, one of them the file that the most Sessions have edited."""
    for commit in repo.git("rev-list", "main", "--", HOT_FILE).split():
        files = repo.git("show", "--name-only", "--format=", commit).split()
        if len(files) > 3 and "edited link" in repo.run(POINT, "why", commit):
            return point(repo, ("why", commit), "edited link")
    raise Failed("no commit has an edited link")


def point(repo, command, shows):
    return plain(repo, POINT, *command, shows=shows)


def transfer(repo, remote, direction, with_git=False):
    """Push or fetch one new Point. `origin` has to lead to `remote`."""
    sender, receiver, ref = (repo, remote, MASTER) if direction == "push" else (remote, repo, TRACKING)
    conversation = Conversation(direction)

    def subject():
        sender.run(POINT, "stash", "-", input=jsonl(conversation.events(SEGMENT)))
        seconds, _ = timed(repo, *(BY_GIT[direction] if with_git else [POINT, direction]))
        expect(tip(receiver, ref) == tip(sender), "the Point did not arrive")
        receiver.git("cat-file", "-e", f"{ref}:session.jsonl")
        return seconds

    return subject


def first_fetch(remote, url, new_path, with_git=False):
    def subject():
        clone = remote.clone(url, new_path())
        seconds, _ = timed(clone, *(BY_GIT["fetch"] if with_git else [POINT, "fetch"]))
        expect(tip(clone, TRACKING) == tip(remote), "the Points did not arrive")
        clone.git("rev-list", "--objects", "--quiet", TRACKING)
        return seconds

    return subject
