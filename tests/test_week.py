"""A team's week, through the command and real git, over HTTP.

Some agents save and resume as the Skill tells them to. Dana and Eli run `point init` once, and from then on
their agents are recorded by the runtime's hooks.
"""

import shutil

import pointgit
from hooked import Hooked, linked, messages, source
from servers import serve
from support import Repo, jsonl, message
from transcripts import claude_row

FORMATTER = "#!/bin/sh\nfor file in *.py; do sed -i 's/ *$//' $file; done\ngit add -u\n"
LEAK = "ACME-4711-XYZZY"
UNASKED = [
    ("timeout.py", "s2", "edited", "Add a timeout."),
    ("deadline.py", "s3", "rewritten", "Add a deadline."),
    ("jitter.py", "s4", "rewritten", "Add jitter."),
    ("trace.py", "s5", "edited", "Trace each attempt."),
    ("pool.py", "pool", "exact", "Pool the workers."),
]
"""Each file that the hooks recorded, with its Session, its kind of link and its request."""


class Agent:
    """An agent that uses the Skill."""

    def __init__(self, repo, name):
        self.repo, self.name, self.log = repo, name, repo.path.parent / f"{name}.jsonl"

    def record(self, *events):
        with self.log.open("a") as file:
            file.write(jsonl(*events))

    def point(self, *args, **options):
        return self.repo.json(*args, session=self.name, **options)

    def resume(self):
        self.record("Resume the project context.")
        self.point("fetch")
        output = self.repo.point("resume", "--join", "--transcript", self.log, session=self.name).stdout
        self.record({"type": "tool_result", "content": output})
        return output

    def write(self, request, path, content):
        edit = {"type": "tool_call", "name": "Write", "arguments": {"file_path": path, "content": content}}
        self.record(request, edit, message(f"Wrote {path}.", "assistant"))
        self.repo.write(path, content)

    def commit(self, title):
        """As the Skill does it."""
        self.repo.git("add", "*.py")
        self.point("capture", "prepare", "--transcript", self.log)
        self.repo.commit(title, env={"POINT_SESSION": self.name})
        finished = self.point("capture", "finish", check=False)
        if "error" not in finished:
            return finished
        assert "--commit HEAD" in finished["error"]["hint"]
        return self.point("stash", "--transcript", self.log, "--commit", "HEAD", "-m", title)


def why(repo, target):
    (point,) = [point for point in repo.json("why", target)["points"] if point["edit"]]
    return point["link"], point["requests"][-1]["text"]


def work_unasked(repo):
    """Work in every way that the hooks have to cope with, and never say "save"."""
    chat, abandoned, edited, one, two, killed, last = sessions = [Hooked(repo, f"s{n}") for n in range(7)]
    chat.start().hear("PRIVATE: how do I ask for a raise?").answer("PRIVATE: politely.")

    abandoned.start().hear("ABANDONED: try a cache").call("git checkout -qb cache")
    abandoned.edit("cache.py", source("cache")).call("git add cache.py; git commit -m 'ABANDONED'").answer()
    repo.git("checkout", "-q", "main")

    edited.start().hear("Add a timeout.").edit("timeout.py", source("timeout")).answer("It times out.")
    edited.hear("PRIVATE: my manager is wrong about this").answer("PRIVATE: perhaps.")
    repo.commit("My own words", {"timeout.py": source("timeout")})

    one.start().hear("Add a deadline."), two.start().hear("Add jitter.")
    one.edit("deadline.py", source("deadline")), two.edit("jitter.py", source("jitter"))
    one.call("git add deadline.py && git commit -m Deadline").answer("It has a deadline.")
    two.write({"type": "system", "subtype": "compact_boundary", "uuid": "boundary"})
    two.write(claude_row("summary", "user", "A summary of it all", isCompactSummary=True))
    two.start().call("git add jitter.py && git commit -qm Jitter").answer("It has jitter.")

    killed.start().hear("Trace each attempt.").edit("trace.py", source("trace"))
    last.start().hear("PRIVATE: what was I doing?").answer("PRIVATE: tracing.")
    repo.commit("Tracing", {"trace.py": source("trace")})

    assert sorted(messages(repo)) == sorted(text for session in sessions for text in session.said)
    assert sorted(linked(repo).values()) == ["s1", "s3", "s4"]


def test_a_week(repo, tmp_path):
    forge = repo.clone(tmp_path / "forge.git", "--bare")
    with serve("http", forge) as server:

        def clone(name, *options):
            repo.git("clone", "-q", server.url, tmp_path / name)
            made = Repo(tmp_path / name)
            made.point("init", *options)
            return made

        # Monday: two agents work side by side in one clone's worktrees, one of them under a formatter.
        first = clone("first")
        first.write(".git/hooks/pre-commit", FORMATTER).chmod(0o755)
        retry = Agent(first.worktree(tmp_path / "retry"), "retry-agent")
        queue = Agent(first.worktree(tmp_path / "queue"), "queue-agent")
        for agent in (retry, queue):
            agent.resume()
        retry.write(
            "Bound the retries.", "retry.py", "RETRIES = 3   \nDELAY_SECONDS = 0.25\nBACKOFF_FACTOR = 2\n"
        )
        queue.write("Add a queue.", "jobs.py", "QUEUE_LENGTH = 100\nWORKER_COUNT = 4\nDROP_OLDEST = True\n")
        assert not retry.commit("Bound retries")["diverged"]
        assert queue.commit("Add a queue")["diverged"]
        for agent in (retry, queue):
            agent.point("push", "--code")

        # Tuesday: a teammate's agent reads both, and its save is the join.
        second = Agent(clone("second"), "review-agent")
        context = second.resume()
        assert "Bound the retries." in context and "Add a queue." in context
        second.write("Log each job.", "log.py", "LOG_LEVEL = 'info'\nLOG_FORMAT = 'json'\n")
        assert len(second.commit("Log jobs")["parents"]) == 2
        second.point("push", "--code")
        assert list(forge.refs()) == ["heads/master"]
        dana = clone("dana", "--runtime", "claude-code")
        work_unasked(dana)

        # Wednesday: one branch is rebased, and the other is squashed where no hook runs.
        retry.repo.git("pull", "-q", "--rebase", "origin", "main")
        retry.repo.git("push", "-q", "origin", "HEAD:main")
        repo.git("pull", "-q", "--ff-only", forge.path, "main")
        repo.git("fetch", "-q", forge.path, "queue")
        repo.git("merge", "-q", "--squash", "FETCH_HEAD")
        repo.git("commit", "-q", "-m", "Queue jobs (#2)", "--author=Forge <forge@example.com>")
        repo.git("push", "-q", forge.path, "main", ":queue", ":retry")

        # Dana rebases too. Plain git sends none of her drafts, and `point push` only those behind her code.
        dana.git("pull", "-q", "--rebase")
        before = forge.refs()
        assert "point push" in dana.run_git("push").stderr and forge.refs() == before
        assert {each["session"] for each in dana.json("push")["accepted"]} == {"s2", "s3", "s4", "s5"}

        # Thursday: a key that no rule knew is saved. A new rule stops the push, and redact is the way on.
        second.record(f"Try it with {LEAK}.", message("It works.", "assistant"))
        second.point("stash", "--transcript", second.log)
        second.repo.git("config", "point.secretPattern", r"ACME-\d+-[A-Z]+")
        assert second.point("push", check=False)["error"]["kind"] == "secret"
        second.point("redact")
        second.record("Carry on.")
        second.point("stash", "--transcript", second.log)
        second.point("push")

        # Eli's context goes with each `git push`. He shares a talk that has no code, and drops one that has.
        eli = clone("eli", "--runtime", "claude-code")
        eli.git("config", "point.autoPush", "true")
        Hooked(eli, "plan").start().hear("Should we shard?").answer("Not before a million jobs.")
        Hooked(eli, "rant").start().hear("DROPPED: this is awful").edit("tidy.py", source("tidy")).answer()
        eli.commit("Tidy", {"tidy.py": source("tidy")})
        agent = Hooked(eli, "pool", shell=True).start().hear("Pool the workers.")
        agent.edit("pool.py", source("pool")).call("git add pool.py && git commit -m Pool").answer()
        eli.point("accept", "plan"), eli.point("drop", "rant")
        eli.git("push", "-q")
        states = {each["id"]: each["state"] for each in eli.json("sessions")["sessions"]}
        assert states["plan"] == states["pool"] == "published"
        assert "Should we shard?" in Hooked(eli, "next").start().brief

        # Friday: a container that began before the last push publishes, and is gone.
        box = Agent(clone("box"), "box-agent")
        box.resume()
        second.record("One more thought.")
        second.point("stash", "--transcript", second.log), second.point("push")
        box.write("Add metrics.", "metrics.py", "METRICS_PORT = 9100\n")
        box.point("commit", "-m", "Add metrics", "metrics.py", "--transcript", box.log)
        assert box.point("push", "--code")["diverged"]
        shutil.rmtree(box.repo.path)

        # A newcomer finds all of it, once each.
        newcomer = Agent(clone("third"), "new-agent")
        newcomer.resume()

    said = newcomer.repo.contents()
    for request in [
        "Bound the retries.",
        "Add a queue.",
        "Log each job.",
        "One more thought.",
        "Add metrics.",
        "Should we shard?",
        *(request for *_, request in UNASKED),
    ]:
        assert sum(request in text for text in said) == 1
    assert why(newcomer.repo, "retry.py:1") == ("rewritten", "Bound the retries.")
    assert why(newcomer.repo, "jobs.py:2") == ("squashed", "Add a queue.")
    assert why(newcomer.repo, "metrics.py:1") == ("exact", "Add metrics.")
    assert newcomer.point("search", "METRICS_PORT")["hits"]
    with pointgit.open(newcomer.repo.path) as api:
        for path, session, link, request in UNASKED:
            assert why(newcomer.repo, f"{path}:2") == (link, request)
            assert {line.session for line in api.blame(path).lines} == {session}
        assert not api.blame("tidy.py").by_agents
    everything = forge.run_git("cat-file", "--batch-all-objects", "--batch").stdout
    assert not [word for word in (LEAK, "PRIVATE", "ABANDONED", "DROPPED") if word in everything]
    assert sum("PRIVATE" in text for text in messages(dana)) == 6
    for each in (first, second.repo, dana, eli, newcomer.repo):
        each.point("doctor")
        each.fsck()
    forge.fsck()
