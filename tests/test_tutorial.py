"""The tutorial's commands print what it shows."""

import os
import re

from hooked import Hooked
from support import ROOT, run

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
CODE = "def send(request):\n    for attempt in range(3):\n        request.post()\n"


def agent_works(repo):
    session = Hooked(repo, "5e1c07aa-31b2-4c6e-9d0a-7f4b2c81e953", shell=True).start()
    session.hear("Bound the retries. Three attempts are enough.")
    session.say("assistant", "A fourth attempt never succeeds in the logs, so I will stop at three.")
    session.edit("retry.py", CODE).answer("send() now gives up after three attempts.")
    chat = Hooked(repo, "9b41f6d2-0c5e-47aa-b1d3-52e8a6f0c714", shell=True).start()
    chat.hear("How do I ask for a raise?").answer("Start from what you shipped.")


def steady(text):
    text = re.sub(r"\b[0-9a-f]{7,12}\b", "ID", text)
    return re.sub(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\dZ)?)?", "DATE", text).strip()


def test_the_first_day(repo, remote, home, tmp_path):
    (home / ".claude").mkdir()
    repo.commit("Send", {"retry.py": "def send(request):\n    while True:\n        request.post()\n"})
    steps = re.findall(r"(?m)^<!-- (.*) -->|^\$ (.*)\n((?:(?!\$ |```).*\n)*)", TUTORIAL)
    assert len(steps) > 10
    for remark, command, shown in steps:
        if remark == "the agent works":
            agent_works(repo)
        elif remark == "in another clone":
            repo = remote.clone(tmp_path / "clone")
        else:
            path = f"{os.environ['PATH']}:{os.defpath}"
            printed = run(["sh", "-c", f"{command} 2>&1"], repo.path, {"PATH": path}).stdout
            printed = printed.replace(str(tmp_path), "/home/dev")
            assert steady(printed) == steady(shown), command
