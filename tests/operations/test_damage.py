"""One damaged Point stops no work on history that does not include it."""

from support import forge, jsonl

COMMANDS = [
    "status",
    "log",
    "show",
    "branch",
    "branch new master",
    "branch -d new",
    "resume",
    "resume --join",
    "resume --new --budget 2000 --focus good",
    "stash events.jsonl",
    "commit -a -m Change --events events.jsonl",
    "search good",
    "why HEAD",
    "why README.md:1",
    "view",
    "import",
    "push",
    "fetch",
    "branch -D bad",
    "doctor",
]


def test_commands_work_beside_a_branch_with_a_missing_point(repo, tmp_path):
    repo.git("remote", "add", "origin", repo.clone(tmp_path / "remote.git", "--bare").path)
    forge(repo, {"root": [], "good": ["root"]})
    ids = forge(repo, {"root": [], "bad": ["root"], "after": ["bad"]}, "refs/points/heads/bad")
    (repo.path / ".git/objects" / ids["bad"][:2] / ids["bad"][2:]).unlink()
    repo.write("events.jsonl", jsonl("more"))
    repo.write("README.md", "changed\n")
    outcomes = {command: repo.point(*command.split(), check=False) for command in COMMANDS}
    assert {command: done.stderr for command, done in outcomes.items() if done.returncode} == {}
