"""Two workers save in parallel and publish, and a third continues from both. No git binary is used.

It works in a scratch directory, and removes it afterwards.
"""

import tempfile
from pathlib import Path

from dulwich.repo import Repo

import pointgit


def work(root: Path, name: str, request: str, answer: str, *, fetch: bool) -> None:
    remote = str(root / "remote.git")
    Repo.init(root / name, mkdir=True).close()
    with pointgit.open(root / name, env={"HOME": str(root)}) as repo:
        if fetch:
            repo.fetch(remote)
        session = repo.session(name, agent="example-loop", author=f"{name} <{name}@example.com>")
        for point in session.resume(join=True):
            print(f"{name} reads: {point.events[-1]['content']}")
        saved = session.stash(
            [
                {"type": "message", "role": "user", "content": request},
                {"type": "message", "role": "assistant", "content": answer},
            ]
        )
        pushed = repo.push(remote)
        print(f"{name} published {saved.point[:12]} to {pushed.branches['master']}")


with tempfile.TemporaryDirectory() as directory:
    root = Path(directory)
    Repo.init_bare(root / "remote.git", mkdir=True).close()
    work(root, "worker-1", "How many retries?", "Three: a fourth never succeeds in the logs.", fetch=False)
    work(root, "worker-2", "Which backoff?", "Exponential, with jitter.", fetch=False)
    work(root, "worker-3", "Write it.", "Done: three tries, exponential backoff.", fetch=True)
