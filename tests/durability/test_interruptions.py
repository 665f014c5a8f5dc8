"""Each command is cut off at its write steps and run again. The end must be as if it had run once.

A seeded sample of the steps is tried. For all of them, each followed by a second kill in the repeat:

    POINT_TEST_STEPS=all scripts/test tests/durability/test_interruptions.py -rP
"""

import errno
import itertools
import json
import os
import random
import re
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

import pointgit
from claude_sessions import Claude
from hooked import Hooked
from support import OUTER_ENV, Repo, jsonl, message

EVERY_STEP = OUTER_ENV.get("POINT_TEST_STEPS") == "all"
SCENES = {}


def scene(function):
    """`function(stage)` sets the stage, and returns the command to cut off."""
    SCENES[function.__name__] = function
    return function


class Stage:
    def __init__(self, root, forked):
        self.root, self.forked = root, forked
        self.repo = Repo.init(root / "repo", "--template=")
        self.repo.commit("First", {"README.md": "hello\n"})
        self.repo.write("../new.jsonl", jsonl("one", "two", "two"))
        self.input = ""
        self.repeat = None
        """What is run after the cut, if that is not the same command."""
        self.replaces = False
        """A command to run after the last save, by which time nothing may be left locked."""
        self.root_point = self.save("root")

    def save(self, text, repo=None, session="other"):
        with pointgit.open((repo or self.repo).path) as api:
            return api.session(session).stash([message(text)]).point

    def run(self, *args, **options):
        return self.forked(self.repo, *args, input=self.input, **options)

    def must(self, *args, **options):
        done = self.run(*args, **options)
        assert done.status == 0, done.stderr

    def diverge(self):
        self.must("resume", session="side")
        self.save("moved")
        self.save("aside", session="side")

    def remote(self):
        remote = Repo.init(self.root / "remote.git", "--bare", "--template=")
        self.repo.git("remote", "add", "origin", "../remote.git")
        self.must("push")
        return remote

    def prepare_and_commit(self, *source):
        self.repo.write("a.py", "a\n")
        self.repo.git("add", "a.py")
        self.must("capture", "prepare", *source)
        self.repo.git("commit", "-qm", "Add a")

    @property
    def repos(self):
        return [Repo(path) for path in sorted(self.root.iterdir()) if path.is_dir()]


@scene
def stash_file(stage):
    return "stash", "../new.jsonl"


@scene
def stash_stdin_resumed(stage):
    stage.must("resume")
    stage.input = jsonl("one", "two")
    return "stash", "-"


@scene
def stash_transcript(stage):
    stage.must("stash", "--transcript", "../new.jsonl")
    stage.repo.write("../new.jsonl", jsonl("one", "two", "two", "two", "three"))
    return "stash", "--transcript", "../new.jsonl"


@scene
def stash_native_transcript(stage):
    (log,) = (Path(__file__).parent.parent / "fixtures/claude/basic").glob("*.jsonl")
    return "stash", "--transcript", log


@scene
def stash_chain(stage):
    stage.patch.setattr("pointgit.model.segment.batches.__defaults__", (120,))
    stage.patch.setattr("pointgit.sessions.state._IN_MEMORY", 1)
    return "stash", "--transcript", "../new.jsonl"


@scene
def stash_detached(stage):
    stage.must("resume", stage.root_point)
    stage.save("pinned", session="s")
    stage.repo.git("pack-refs", "--all")
    return "stash", "../new.jsonl"


@scene
def stash_diverging(stage):
    stage.must("resume")
    stage.save("moved")
    return "stash", "../new.jsonl"


@scene
def stash_joining(stage):
    stage.diverge()
    stage.must("resume", "--join")
    stage.repo.git("pack-refs", "--all")
    return "stash", "../new.jsonl"


@scene
def stash_beside_gc(stage):
    stage.repo.write(".git/gc.pid", "1 elsewhere")
    return "stash", "../new.jsonl"


@scene
def stash_absorbing_a_capture(stage):
    stage.repo.write("../held.jsonl", jsonl("held"))
    stage.must("capture", "prepare", "../held.jsonl")
    return "stash", "../new.jsonl"


@scene
def resume(stage):
    stage.diverge()
    return "resume", "master", "--join", "--branch", "idea", "--transcript", "../new.jsonl", "--discard"


def claude(stage):
    """A Session whose transcript is outside the stage, and so stays as it is."""
    return Claude(Path(os.environ["HOME"]), stage.repo, "s")


@scene
def resume_keeping_a_draft(stage):
    return "resume", "--transcript", claude(stage).turn("a").turn("b").path


@scene
def import_going_on(stage):
    agent = claude(stage).turn("a")
    stage.must("import")
    agent.turn("b").turn("c", at="2026-03-02T10:00")
    return ("import",)


@scene
def import_a_fork(stage):
    claude(stage).turn("shared")
    Claude(Path(os.environ["HOME"]), stage.repo, "t").turn("shared").turn("own")
    return ("import",)


@scene
def stash_taking_over_drafts(stage):
    agent = Claude(Path(os.environ["HOME"]), stage.repo, "native").turn("a")
    stage.must("import")
    return "stash", "--transcript", agent.turn("b").path


@scene
def accept(stage):
    claude(stage).turn("a")
    stage.must("import")
    return "accept", "s"


@scene
def drop_a_session(stage):
    agent = claude(stage).turn("a")
    stage.must("stash", "--transcript", agent.path)
    agent.turn("b")
    stage.must("import")
    agent.turn("c")
    stage.must("resume", *stage.repo.refs("refs/points/sessions/").values(), session="reader")
    stage.replaces = True
    return "drop", "s"


@scene
def drop_a_save_on_drafts(stage):
    agent = claude(stage).turn("a")
    stage.must("import")
    stage.must("stash", "--transcript", agent.turn("b").path)
    stage.replaces = True
    return "drop", stage.repo.refs()["heads/master"]


@scene
def prepare(stage):
    stage.repo.write("../held.jsonl", jsonl("held"))
    stage.must("capture", "prepare", "../held.jsonl")
    return "capture", "prepare", "../new.jsonl"


@scene
def hook(stage):
    stage.prepare_and_commit("../new.jsonl")
    stage.repeat = "capture", "finish"
    return ("hook",)


@scene
def finish(stage):
    stage.prepare_and_commit("--transcript", "../new.jsonl")
    return "capture", "finish"


@scene
def commit_events(stage):
    stage.repo.write("src/a.py", "a\n")
    return "commit", "-m", "Add a", "src/a.py", "--events", "../new.jsonl"


@scene
def commit_transcript(stage):
    stage.repo.write("README.md", "changed\n")
    return "commit", "-am", "Change", "--transcript", "../new.jsonl"


@scene
def fetch(stage):
    remote = stage.remote()
    stage.diverge()
    stage.must("push")
    stage.repo.git("pack-refs", "--all")
    with pointgit.open(remote.path) as api:
        api.session("far").resume(join=True)
    stage.save("joined", remote, "far")
    return ("fetch",)


@scene
def push(stage):
    stage.remote()
    stage.diverge()
    stage.must("push")
    stage.must("resume", "--join")
    stage.save("joined", session="s")
    return ("push",)


@scene
def redact(stage):
    stage.diverge()
    stage.save("the word is marmalade")
    stage.must("resume", stage.save("above it"))
    stage.save("more marmalade", session="s")
    stage.repo.write("../held.jsonl", jsonl("held marmalade"))
    stage.must("capture", "prepare", "../held.jsonl")
    stage.input, stage.replaces = "marmalade", True
    return "redact", "--stdin"


@scene
def stash_and_pack(stage):
    """The save starts by packing, and by merging the new pack with two earlier ones."""
    for text in ("packed", "packed too"):
        with pointgit.open(stage.repo.path) as api, api._project.git.objects.in_bulk():
            api.session("other").stash([message(text)])
    stage.patch.setattr("pointgit.git.objects.packer._DUE_FILES", -1000)
    return "stash", "../new.jsonl"


def unsaved_turns(stage):
    """Make a briefed Session with a draft, and after it a turn of talk and one with a commit."""
    stage.remote()
    agent = Hooked(stage.repo, "s1")
    agent.transcript = stage.root / "s1.jsonl"
    agent.start().hear("one").answer().hear("two").hear("three").call("git commit --allow-empty -m Work")
    stage.input = agent.payload()


@scene
def end_of_turn(stage):
    unsaved_turns(stage)
    stage.repeat = "hook", "start"
    return "hook", "turn"


@scene
def start_of_session(stage):
    unsaved_turns(stage)
    stage.input = Hooked(stage.repo, "s2").payload()
    stage.repeat = "hook", "start"
    return "hook", "start"


def at(number, act):
    steps = itertools.count(1)
    return lambda step, path: next(steps) == number and act()


def kill_at(number):
    return at(number, lambda: os.kill(os.getpid(), signal.SIGKILL))


def fill_at(number):
    """From that step on, nothing that needs room succeeds."""
    steps = itertools.count(1)

    def before(step, path):
        full = next(steps) >= number
        if full and (step == "fsync" or (step in ("open", "mkdir", "link") and not os.path.lexists(path))):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    return before


def history(repo):
    """Each Point's events, type and number of parents."""
    names = [f"{id}:{name}\n" for id in repo.points() for name in ("manifest.json", "session.jsonl")]
    files = repo.git("cat-file", "--batch=>>>", input="".join(names)).split(">>>\n")[1:]
    pairs = zip(map(json.loads, files[::2]), files[1::2], strict=True)
    return sorted((events.strip(), manifest["type"], len(manifest["parents"])) for manifest, events in pairs)


def locks(stage):
    """An empty `.keep` file has no pack to keep."""
    return [
        *stage.root.rglob("*.lock"),
        *(path for path in stage.root.rglob("*.keep") if path.stat().st_size),
    ]


def ending(stage):
    """What the repositories hold once the Session has saved again, which shows where it stood."""
    held = locks(stage)
    stage.repo.write("../last.jsonl", jsonl("last"))
    stage.must("stash", "../last.jsonl")
    refs = [re.sub("[0-9a-f]{12,}", "ID", name) for repo in stage.repos for name in repo.refs("refs/")]
    code = stage.repo.git("log", "--format=%T %s"), stage.repo.git("status", "--porcelain")
    return held, refs, code, list(map(history, stage.repos))


def repeat(stage, command):
    """A command that got through to its end may say that there is nothing left to do."""
    done = stage.run(*stage.repeat or command)
    assert done.status == 0 or (command[0] == "commit" and "nothing to commit" in done.stderr), done.stderr


@pytest.mark.parametrize(("fault", "sample"), [(kill_at, 7), (fill_at, 2)], ids=["killed", "disk full"])
@pytest.mark.parametrize("name", SCENES)
def test_a_command_that_is_cut_off_can_be_run_again(tmp_path, forked, monkeypatch, name, fault, sample):
    stage, copy = Stage(tmp_path / "stage", forked), partial(shutil.copytree, symlinks=True)
    stage.patch = monkeypatch
    command = SCENES[name](stage)
    saved = set(stage.repo.points())
    copy(stage.root, tmp_path / "start")
    with open(tmp_path / "steps", "w", buffering=1) as log:
        stage.must(*command, before=lambda step, path: print(step, path, file=log))
    steps = (tmp_path / "steps").read_text().splitlines()
    if stage.repeat:
        repeat(stage, command)
    expected, chance, cuts = ending(stage), random.Random(name), 0
    numbers = range(1, len(steps) + 1)
    for number in numbers if EVERY_STEP else chance.sample(numbers, min(sample, len(steps))):
        where = f"step {number}: {steps[number - 1]}"
        shutil.rmtree(stage.root)
        copy(tmp_path / "start", stage.root)
        done = stage.run(*command, before=fault(number))
        assert "Traceback" not in done.stderr, where
        assert fault is kill_at or done.status == 0 or "No space left" in done.stderr, where
        cuts += done.status != 0
        if done.status and EVERY_STEP:
            done = stage.run(*stage.repeat or command, before=kill_at(chance.choice(numbers)))
            cuts += done.status < 0
        for repo in stage.repos:
            repo.fsck()
        assert stage.replaces or saved <= set(stage.repo.points()), where
        if done.status or stage.repeat:
            repeat(stage, command)
        assert ending(stage) == expected, where
    assert cuts or fault is fill_at
    print(f"{name}: {len(steps)} steps, cut off {cuts} times")
