"""People who run `point init` once, and never say "save" or "resume"."""

import json
import random

import pointgit
from hooked import Hooked, linked, messages
from transcripts import claude_row


def source(name):
    return f"def {name}(attempts):\n    return bounded_{name}(attempts, limit=len('{name}'))\n"


def test_a_day_publishes_the_context_of_published_code_and_nothing_else(repo, remote, api, tmp_path):
    api.init(runtimes=["claude-code"])
    chat, abandoned, edited, one, two, killed, last = sessions = [Hooked(repo, f"s{n}") for n in range(7)]
    chat.start().hear("PRIVATE: how do I ask for a raise?").answer("PRIVATE: politely.")

    abandoned.start().hear("ABANDONED: try a queue").call("git checkout -qb queue")
    abandoned.edit("queue.py", source("queue")).call(
        "git add queue.py; git commit -m 'ABANDONED queue'"
    ).answer()
    repo.git("checkout", "-q", "main")

    edited.start().hear("Bound the retries").edit("retry.py", source("retry")).answer("Bounded.")
    edited.hear("PRIVATE: my manager is wrong about this").answer("PRIVATE: perhaps.")
    repo.commit("My own words", {"retry.py": source("retry")})

    one.start().hear("Add a deadline"), two.start().hear("Add jitter")
    one.edit("deadline.py", source("deadline")), two.edit("jitter.py", source("jitter"))
    one.call("git add deadline.py && git commit -m Deadline").answer("It has a deadline.")
    two.write({"type": "system", "subtype": "compact_boundary", "uuid": "boundary"})
    two.write(claude_row("summary", "user", "A summary of it all", isCompactSummary=True))
    two.start().call("git add jitter.py && git commit -qm Jitter").answer("It has jitter.")

    killed.start().hear("Log each attempt").edit("log.py", source("log"))
    last.start().hear("PRIVATE: what was I doing?").answer("PRIVATE: logging.")
    repo.commit("Logging", {"log.py": source("log")})

    assert sorted(messages(repo)) == sorted(text for session in sessions for text in session.said)
    assert sorted(linked(repo).values()) == ["s1", "s3", "s4"]
    assert "point push" in repo.run_git("push", "origin", "main").stderr and not remote.refs()
    api.push()
    everything = remote.run_git("cat-file", "--batch-all-objects", "--batch").raw
    assert b"PRIVATE" not in everything and b"ABANDONED" not in everything

    teammate = remote.clone(tmp_path / "teammate")
    teammate.point("fetch")
    prompts = {
        "retry": "Bound the retries",
        "deadline": "Add a deadline",
        "jitter": "Add jitter",
        "log": "Log each",
    }
    for name, prompt in prompts.items():
        assert prompt in json.dumps(teammate.json("why", f"{name}.py:2"))


def test_over_a_month_master_keeps_advancing_and_diverged_refs_stay_few(repo, remote, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # waiting for the disk would only slow this
    chance, people = random.Random(1), [remote.clone(tmp_path / name) for name in ("a", "b", "c")]
    for person in people:
        with pointgit.open(person.path) as api:
            api.init(runtimes=["claude-code"])
    masters, diverged, prompts = [], [], []
    for day in range(20):
        working = chance.sample(people, chance.choice([1, 2, 2, 3]))
        for person in working:  # They all start before any of them has pushed.
            name = f"{person.path.name}{day}"
            agent = Hooked(person, name).start().hear(f"Write {name}").edit(f"{name}.py", source(name))
            prompts.append(f"Write {name}")
            if chance.random() < 0.5:
                agent.call(f"git add {name}.py && git commit -m {name}").answer()
            else:
                agent.answer(), person.commit("Mine", {f"{name}.py": source(name)})
        for person in working:
            person.git("pull", "-q", "--rebase")
            person.git("push", "-q", "--no-verify")
            with pointgit.open(person.path) as api:
                api.push()
        masters.append((refs := remote.refs("refs/points/heads/")).pop("master"))
        diverged.append(len(refs))
    assert all(len(set(masters[week : week + 5])) > 2 for week in range(0, 20, 5)) and max(diverged) <= 2
    stored = remote.git("log", "--glob=refs/points/*", "-p", "--cc", "--format=", "--", "session.jsonl")
    assert all(f'"{prompt}"' in stored for prompt in prompts)
