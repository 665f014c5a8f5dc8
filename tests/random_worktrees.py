"""Seeded worktrees with awkward settings, and changes to them."""

import os

from support import Repo

PATHS = ["a", "b.txt", "U.TXT", "c.log", "d/a", "d/b.txt", "d/e/c.log", "d/e/f.bin", "g/h.txt", "é x"]
CONTENTS = [
    "",
    "one\n",
    "two\n",
    "one\r\n",
    "a\r\nb\n",
    "a\nb\r\n",
    "a\r\n\0",
    "a\rb\r\n",
    "$Id: x $\n",
    "$Id: y $\n",
]
ATTRIBUTES = [
    "* text=auto",
    "*.txt text",
    "*.txt eol=crlf",
    "d/** -text",
    "a ident",
    "*.bin binary",
    "* crlf",
]
IGNORES = ["*.log", "!c.log", "d/", "/a", "e", "*.txt", "!d/e/", "**/e/*", "g/**", "*"]
SETTINGS = [
    *("core.autocrlf=true", "core.autocrlf=input", "core.fileMode=false", "core.symlinks=false"),
    *("core.ignoreCase=true", "status.showUntrackedFiles=no", "index.version=4", "core.splitIndex=true"),
]


def populate(path, rng):
    repo = Repo.init(path, f"--object-format={rng.choice(['sha1', 'sha256'])}")
    for name in rng.sample(PATHS, 6):
        repo.write(name, rng.choice(CONTENTS))
    repo.git("add", "-A")
    for setting in rng.sample(SETTINGS, 2):
        repo.git("config", *setting.split("="))
    for place in (".gitattributes", "d/.gitattributes", ".git/info/attributes"):
        repo.write(place, "\n".join(rng.sample(ATTRIBUTES, rng.randrange(3))))
    for place in (".gitignore", "d/.gitignore", ".git/info/exclude"):
        repo.write(place, "\r\n".join(rng.sample(IGNORES, rng.randrange(3))))
    return repo


def disturb(repo, rng):
    name = rng.choice(PATHS)
    path = repo.path / name
    action = rng.choice(["write"] * 4 + ["remove", "chmod", "link", "touch", "empty", "flag", "uncache"])
    if action in ("write", "remove", "link"):
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
    if action == "write":
        repo.write(name, rng.choice(CONTENTS))
    elif action == "link":
        path.symlink_to(rng.choice(["one\n", "nowhere"]))
    elif action == "chmod" and path.exists():
        path.chmod(path.stat().st_mode ^ rng.choice([0o100, 0o010]))
    elif action == "touch" and path.exists():
        os.utime(path, (1, rng.randrange(10**9)))
    elif action == "empty":
        (repo.path / "empty/inside").mkdir(parents=True, exist_ok=True)
    elif action == "flag":
        repo.git("update-index", rng.choice(["--assume-unchanged", "--skip-worktree"]), name, check=False)
    elif action == "uncache":
        repo.git(*rng.choice([("rm", "--cached"), ("add", "-N"), ("add", "-f")]), name, check=False)
