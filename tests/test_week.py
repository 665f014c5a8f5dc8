"""A team's week, through the command and real git, over HTTP."""

import shutil

from servers import serve
from support import Repo, jsonl, message

FORMATTER = "#!/bin/sh\nfor file in *.py; do sed -i 's/ *$//' $file; done\ngit add -u\n"
LEAK = "ACME-4711-XYZZY"


class Agent:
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


def test_a_week(repo, tmp_path):
    forge = repo.clone(tmp_path / "forge.git", "--bare")
    with serve("http", forge) as server:

        def clone(name):
            repo.git("clone", "-q", server.url, tmp_path / name)
            made = Repo(tmp_path / name)
            made.point("init")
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

        # Wednesday: one branch is rebased, and the other is squashed where no hook runs.
        retry.repo.git("pull", "-q", "--rebase", "origin", "main")
        retry.repo.git("push", "-q", "origin", "HEAD:main")
        repo.git("pull", "-q", "--ff-only", forge.path, "main")
        repo.git("fetch", "-q", forge.path, "queue")
        repo.git("merge", "-q", "--squash", "FETCH_HEAD")
        repo.git("commit", "-q", "-m", "Queue jobs (#2)", "--author=Forge <forge@example.com>")
        repo.git("push", "-q", forge.path, "main", ":queue", ":retry")

        # Thursday: a key that no rule knew is saved. A new rule stops the push, and redact is the way on.
        second.record(f"Try it with {LEAK}.", message("It works.", "assistant"))
        second.point("stash", "--transcript", second.log)
        second.repo.git("config", "point.secretPattern", r"ACME-\d+-[A-Z]+")
        assert second.point("push", check=False)["error"]["kind"] == "secret"
        second.point("redact")
        second.record("Carry on.")
        second.point("stash", "--transcript", second.log)
        second.point("push")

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
    ]:
        assert sum(request in text for text in said) == 1
    assert why(newcomer.repo, "retry.py:1") == ("rewritten", "Bound the retries.")
    assert why(newcomer.repo, "jobs.py:2") == ("squashed", "Add a queue.")
    assert why(newcomer.repo, "metrics.py:1") == ("exact", "Add metrics.")
    assert newcomer.point("search", "METRICS_PORT")["hits"]
    assert LEAK not in forge.run_git("cat-file", "--batch-all-objects", "--batch").stdout
    for each in (first, second.repo, newcomer.repo):
        each.point("doctor")
        each.fsck()
    forge.fsck()
